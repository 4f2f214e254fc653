"""A take keeps an app's layers and sound, a render follows its corrections, and damage to them is named."""

import math
from contextlib import closing
from fractions import Fraction

import numpy as np
import pytest

from nreal_observer.bridge.take.app_streams import AppStreamWriter, LayerReplay, read_app_sounds
from nreal_observer.bridge.take.reader import Take
from nreal_observer.bridge.take.writer import TakeWriter
from nreal_observer.calibration.geometry.axes import camera_from_opencv
from nreal_observer.calibration.geometry.pose import Pose, from_degrees
from nreal_observer.devices.app_view.layers import EncodedPicture, Frustum, LayerHeader, LayerHistory
from nreal_observer.devices.media.frames import Sound
from nreal_observer.devices.simulator.app_picture import Ball, draw_packed
from support.footage import small_camera, walk
from support.packed_frames import as_h264, as_jpeg, packed
from support.takes import MAGENTA, START_NS, make_take, samples
from support.video import centre_of, frames_of, probe

BALL, FRUSTUM, (VIEW,) = Ball((0.1, 0.3, -0.1), 0.04, MAGENTA), Frustum(0.75, 0.75, 0.45, 0.45), walk(1)
FRAMES, PERIOD_NS = 6, round(10**9 * Fraction(1, 30))


@pytest.fixture
def take(tmp_path, monkeypatch):
    """A take of a still camera, whose app sent a layer and a piece of sound for each frame."""
    pose, source, close = (
        camera_from_opencv(VIEW[0].ravel().tolist(), VIEW[1].tolist()),
        LayerHistory(1, "glasses", "app view"),
        TakeWriter.close,
    )
    pictures = as_h264(
        [draw_packed(n, [BALL], pose, FRUSTUM.lens(640, 384)).to_rgb() for n in range(FRAMES)], key_every=3
    )

    def add_layers_and_close(writer):
        for number, data in enumerate(pictures):
            t_ns = START_NS + number * PERIOD_NS
            header, sound = (
                LayerHeader(number, 0, t_ns, pose, FRUSTUM, 0, t_ns),
                Sound(np.full(1600, 99, np.int16), 48_000, t_ns),
            )
            for item in (header, EncodedPicture(t_ns, "h264", data, number % 3 == 0), sound):
                writer.add_app_item(source, item, START_NS - 10**9)
        close(writer)

    monkeypatch.setattr(TakeWriter, "close", add_layers_and_close)
    return make_take(
        tmp_path / "a.take", [[VIEW] * FRAMES], samples(0.2, key="head", motion=lambda t: (0, 1.5, 5)), scene=""
    )


def store_layers(take, times_ms, view_at=lambda t_ms: (Pose(), FRUSTUM)):
    (stream,) = Take(take).app_streams
    (take / "app-1-layers.msgpack").unlink()
    with closing(AppStreamWriter(take, stream)) as writer:
        for number, t_ms in enumerate(times_ms):
            t_ns = START_NS + t_ms * 10**6
            writer.add(LayerHeader(number, 0, t_ns, *view_at(t_ms), 0, t_ns))
            writer.add(EncodedPicture(t_ns, "mjpeg", as_jpeg(packed(number, np.zeros((64, 64, 4), np.uint8))), True))


def layer_numbers(folder, at_ms=0):
    replay = LayerReplay(folder, *Take(folder).app_streams)
    replay.advance_to(START_NS + at_ms * 10**6)
    return [layer.header.number for layer in replay.history.layers]


def test_a_render_moves_the_layers_by_a_nudge_and_leaves_out_a_headsets_pictures_and_sound(take, start, tmp_path):
    output = start("render", take, "--nudge", "0.1,0.0,0.05", "--out", "nudged.mp4").finish()
    seen = centre_of(frames_of(tmp_path / "nudged.mp4")[-1], MAGENTA)
    assert math.dist(seen, small_camera().project((0.2, 0.3, -0.05), VIEW)[0]) < 2 and "Warning" not in output
    start("render", take, "--without-headset", "glasses", "--out", "empty.mp4").finish()
    assert centre_of(frames_of(tmp_path / "empty.mp4")[-1], MAGENTA) is None
    assert [len(probe(tmp_path / name)["streams"]) for name in ("nudged.mp4", "empty.mp4")] == [2, 1]


def test_the_sound_comes_back_at_its_times(take):
    sounds = list(read_app_sounds(take, *Take(take).app_streams))
    assert [sound.t_ns - START_NS for sound in sounds] == pytest.approx(np.arange(FRAMES) * PERIOD_NS, abs=10**6)
    assert {tuple(row) for sound in sounds for row in sound.samples} == {(99, 99)}


def test_damage_costs_the_layers_up_to_the_next_key_frame_and_is_named(take):
    assert (layer_numbers(take), Take(take).damage) == (list(range(FRAMES)), [])
    path = take / "app-1-layers.msgpack"
    data = bytearray(path.read_bytes())
    second = data.index(b"LayerPicture", data.index(b"LayerPicture") + 1)
    data[second + 40 : second + 50] = b"\xaa" * 10
    path.write_bytes(data)
    assert layer_numbers(take) == [0, 3, 4, 5]
    assert [(one.file, one.problem[:10]) for one in Take(take).damage] == [(path.name, "is damaged")]


@pytest.mark.parametrize("name", ["app-1-layers.msgpack", "app-1-sound.mka"])
def test_a_missing_or_shortened_file_is_named(take, name):
    (take / name).write_bytes(b"")
    assert [one.file for one in Take(take).damage] == [name]
    assert len(layer_numbers(take)) + len(list(read_app_sounds(take, *Take(take).app_streams))) == FRAMES
    (take / name).unlink()
    assert [(one.file, one.problem[:10]) for one in Take(take).damage] == [(name, "is missing")]


def test_a_replay_finds_the_layers_that_replaced_predicted_ones_when_a_camera_fell_behind(take):
    store_layers(take, [400, 500, 600, 700, 0, 33])
    assert layer_numbers(take) == [4, 5]


def test_a_replay_keeps_few_past_layers_but_always_the_last_one_before_a_gap(take):
    store_layers(take, [0, 100, 200, 300, 400, 1400])
    assert layer_numbers(take, at_ms=800) == [4, 5]


@pytest.mark.parametrize(
    "other_view",
    [(Pose((2, 0, 0)), FRUSTUM), (Pose(rotation=from_degrees(y=60)), FRUSTUM), (Pose(), Frustum(0.3, 0.3, 0.2, 0.2))],
)
def test_a_replay_keeps_a_cameras_last_layer_after_a_cut_for_a_render_that_stays_on_that_camera(take, other_view):
    store_layers(take, range(0, 1000, 100), lambda t_ms: (Pose(), FRUSTUM) if t_ms <= 100 else other_view)
    assert layer_numbers(take, at_ms=850) == [1, 6, 7, 8, 9]
