"""Does the view give way to the wearer? The app's frames are simulated, so nothing here is timed."""

from collections import namedtuple

import pytest

Second = namedtuple("Second", "width rate frames layers")


@pytest.fixture
def run(launch):
    app = launch()

    def run(seconds, app_ms, layer_ms, late_frames=0, is_congested=False):
        reply = app.do(f"RunBudget {seconds} {app_ms} {layer_ms} {late_frames} {is_congested}")
        return [Second(*map(int, one.split(","))) for one in reply.split()]

    return run


def share(seconds, **wanted):
    return sum(all(getattr(one, name) == value for name, value in wanted.items()) for one in seconds) / len(seconds)


def test_an_app_with_time_to_spare_gets_every_layer_at_full_size(run):
    assert {(one.width, round(one.layers / 3)) for one in run(60, 10, 6)} == {(1280, 10)}


@pytest.mark.parametrize("late_frames", [0, 1], ids=["main thread", "GPU"])
@pytest.mark.parametrize(("layer_ms", "width", "rate"), [(8, 960, 30), (16, 640, 30), (27, 640, 15), (80, 640, 0)])
def test_it_settles_where_the_wearer_keeps_their_frame_rate_and_comes_back_up(run, late_frames, layer_ms, width, rate):
    seconds = run(300, 13, layer_ms, late_frames)[10:]
    assert share(seconds, width=width, rate=rate) > 0.95
    assert sum(one.frames for one in seconds) / len(seconds) > 57
    assert run(120, 5, 4)[-1][:2] == (1280, 30)


def test_an_app_that_is_slow_by_itself_keeps_its_view(run):
    run(5, 10, 1)
    seconds = run(60, 30, 1)
    assert share(seconds, width=1280, rate=30) == 1
    assert sum(one.layers for one in seconds) > 0.45 * sum(one.frames for one in seconds)


def test_a_slow_start_does_not_excuse_a_costly_view_later(run):
    run(5, 40, 1)
    assert run(45, 13, 16, late_frames=1)[-1][:2] == (640, 30)


def test_a_slow_network_or_compressor_gets_a_smaller_picture(run):
    assert share(run(120, 10, 1, is_congested=True), width=960, rate=30) > 0.9
