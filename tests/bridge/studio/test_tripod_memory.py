"""A camera on a tripod starts without the anchor, if it has seen it in an earlier run."""

from dataclasses import replace

import pytest

from nreal_observer.bridge.storage.home import home
from nreal_observer.bridge.studio.tripod_memory import TripodMemory
from nreal_observer.calibration.markers.board import default_anchor, printed_anchor
from nreal_observer.calibration.markers.pnp import Located
from nreal_observer.calibration.tracking.online.tracker import Tracker
from support.room import SyntheticClip, laid_anchor, path, room
from support.trials import AIM, errors_px, true_lens

PLACE = (0.3, 1.3, 1.9)


def tripod(panels, place=PLACE, aim=AIM):
    return SyntheticClip(panels, path((0, place, aim), tremor=0), 1 / 30, (640, 360))


def run(clip, view="webcam 0", anchor=None, frames=3, gain=1.0, warn=print):
    anchor, rgb = anchor or default_anchor(), (gain * clip.picture(0)).astype("u1")[..., None].repeat(3, axis=2)
    tracker = Tracker(anchor, true_lens(clip), print)
    memory = TripodMemory(tracker, anchor, warn, lambda write: write())
    for t_ns in range(0, frames * 10**8, 10**8):
        memory.before_tracking(view)
        location = tracker.track(rgb, t_ns)
        memory.after_tracking(view, t_ns)
    return location


@pytest.fixture(autouse=True)
def yesterday(own_home):
    run(tripod([*room(), *laid_anchor()]), frames=35)


@pytest.mark.parametrize("aim", [AIM, (0.15, 0.5, 0)], ids=["untouched", "turned"])
def test_it_is_located_at_once_in_other_light(aim):
    clip = tripod(room(), aim=aim)
    assert errors_px(clip, [run(clip, gain=0.7)])[0] < 1.5


def test_a_tripod_that_was_carried_elsewhere_or_another_camera_or_anchor_must_see_the_anchor():
    assert not isinstance(run(tripod(room(), place=(0.9, 1.3, 1.7))), Located)
    assert not isinstance(run(tripod(room()), view="webcam 1"), Located)
    assert not isinstance(run(tripod(room()), anchor=printed_anchor(0.9)), Located)


def test_todays_anchor_wins():
    clip = tripod(
        [*(replace(one, shift=lambda t: (0.2, 0, 0)) for one in room()), *laid_anchor()],
        (0.5, 1.3, 1.9),
        (0.2, 0.45, 0),
    )
    assert errors_px(clip, [run(clip, frames=10)])[0] < 1.5


def test_a_damaged_file_is_named_and_the_anchor_still_works():
    (file,), warnings = (home() / "tripods").glob("*.room"), []
    file.write_bytes(b"\0" * 100)
    assert run(tripod([*room(), *laid_anchor()]), warn=warnings.append).markers == 4
    assert [file.name in warning for warning in warnings] == [True]
