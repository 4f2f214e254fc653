"""A phone's motion samples and WebXR poses, from its packets to the tracker, live and in a render."""

import json
import math
import time
from contextlib import closing

import cv2
import numpy as np
import pytest
import zmq

from nreal_observer.bridge.offline.options import RenderCallbacks, RenderOptions
from nreal_observer.bridge.offline.timeline import RenderTimeline
from nreal_observer.bridge.studio.camera_profile import CameraProfile
from nreal_observer.bridge.studio.live_locator import LiveLocator
from nreal_observer.bridge.studio.phone_source import PhoneSource
from nreal_observer.bridge.studio.tripod_memory import TripodMemory
from nreal_observer.bridge.take import records
from nreal_observer.bridge.take.reader import Take
from nreal_observer.bridge.world.state import WorldState
from nreal_observer.calibration.geometry.encoder_crop import NO_CROP, encoder_crop
from nreal_observer.calibration.geometry.lens import Lens, LensReading
from nreal_observer.calibration.markers.board_reader import read_anchor
from nreal_observer.calibration.markers.pnp import project
from nreal_observer.calibration.tracking.online.tracker import Tracker
from nreal_observer.devices.phone.packets import join_packet, split_packets
from nreal_observer.devices.phone.readings import MotionReader, read_xr
from support.footage import Camera, view_from
from support.phone import video
from support.takes import START_NS, make_take
from support.webxr import camera_matrix_of, numbers_of

RATE, DOWN, MS = (0.1, -0.2, 0.3), (0.0, -9.8, 0.0), 10**6
XR = {"world": 7, "pose": [1, 2, 3, 0, 0, 0, 1], "lens": [50, 50, 32, 24]}


def header_of(data):
    """Returns the header as the studio gets it, after the main process has passed it on."""
    return next(split_packets(join_packet(next(split_packets(data))))).header


@pytest.fixture
def given_to_tracker(monkeypatch):
    """The time and the samples of each call of `Tracker.track`."""
    calls, track = [], Tracker.track

    def spy(self, rgb, t_ns, sensors=(), heads=()):
        calls.append((t_ns, list(sensors)))
        return track(self, rgb, t_ns, sensors, heads)

    monkeypatch.setattr(Tracker, "track", spy)
    return calls


def test_only_the_nonsense_is_left_out():
    motion = [
        [-40, RATE, DOWN],
        [-45, RATE, DOWN],  # its time runs backward
        [-30, None, DOWN],
        [-25, [1e9, 0, 0], [0, 0, 0]],
        [-20, RATE, [None, 1, 2]],
        [1e12, RATE, DOWN],
        ["soon", RATE, DOWN],
        [-15],
        None,
        [-10, "fast", DOWN, "a later field"],
        *[[-5 + copy / 1000, RATE, DOWN] for copy in range(100)],
    ]
    reader = MotionReader()
    expected = [(960 * MS, RATE, DOWN), (970 * MS, None, DOWN), (980 * MS, RATE, None), (990 * MS, None, DOWN)]
    assert reader.read(header_of(video(1, t_ms=1000, motion=motion))) == [*expected, (995 * MS, RATE, DOWN)]
    assert reader.read(header_of(video(2, t_ms=1033, motion=[[-50, RATE, DOWN]]))) == []
    assert reader.read(header_of(video(3, t_ms=500, motion=[[0, RATE, DOWN]]))) == [(500 * MS, RATE, DOWN)]


@pytest.mark.parametrize(
    "text",
    [
        "null",
        "7",
        '"x"',
        "{}",
        "[[0, [1e999, 0, 0], null]]",
        json.dumps([[0, RATE, DOWN]] * 190)[:-1] + "," + " " * 5000 + "0]",
    ],
    ids=range(6),
)
def test_a_frame_with_unusable_readings_is_still_a_frame(text):
    fields = '"kind":"video","seq":1,"t_ms":9,"frame":1,"codec":"jpeg","key":true,"width":64,"height":48'
    raw = f'{{{fields},"motion":{text},"xr":{text if len(text) < 99 else 0}}}'.encode()
    header = header_of(len(raw).to_bytes(4, "little") + bytes(4) + raw)
    assert (MotionReader().read(header), read_xr(header, (64, 48), NO_CROP)) == ([], (None, None))


@pytest.mark.parametrize("pose", [None, [0] * 7, [None] * 7, [1e9, 0, 0, 0, 0, 0, 1], [1, 2, 3]])
def test_a_pose_that_is_nonsense_leaves_the_lens(pose):
    assert read_xr(header_of(video(1, xr=XR | {"pose": pose})), (64, 48), NO_CROP) == (
        None,
        Lens(64, 48, 50, 50, 32, 24),
    )


@pytest.mark.parametrize("lens", [[0, 0, 32, 24], [50, -50, 32, 24], [50, 90, 32, 24], [50, 50, 900, 24], None])
def test_a_pose_is_not_used_with_a_lens_that_is_nonsense(lens):
    assert read_xr(header_of(video(1, xr=XR | {"lens": lens})), (64, 48), NO_CROP) == (None, None)


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_the_pose_and_the_lens_are_cropped_and_turned_with_the_picture(rotation):
    camera, view = Camera((200, 120), np.array([[150.0, 0, 104], [0, 152, 55], [0, 0, 1]])), view_from((0.3, 0.9, 1.3))
    point, picture = (0.3, 0.3, -0.1), np.zeros((112, 192))
    x, y = camera.project(point, view)[0]
    cv2.circle(picture, (round(x), round(y)), 0, 1)
    row, column = np.argwhere(np.rot90(picture, -rotation // 90))[0]
    xr = XR | {"pose": numbers_of(camera_matrix_of(view)), "lens": [150, 152, 104, 55]}
    header = header_of(video(1, width=200, height=120, rotation=rotation, xr=xr))
    pose, lens = read_xr(header, (192, 112), encoder_crop((200, 120), (192, 112), rotation))
    assert math.dist(project(np.array([point]), pose.world_from_camera, lens)[0], (column, row)) < 0.71


def test_the_live_tracker_gets_the_samples_of_frames_that_were_skipped_or_could_not_be_decoded(given_to_tracker):
    tracker = Tracker(read_anchor(None), None, print)
    profile = CameraProfile(tracker, None, None, print, print, print)
    locator = LiveLocator(
        1, tracker, profile, TripodMemory(tracker, read_anchor(None), print, print), WorldState(), print
    )
    with zmq.Context.instance().socket(zmq.PUSH) as socket:
        port = socket.bind_to_random_port("tcp://127.0.0.1")
        with closing(PhoneSource(port, 1, print)) as source:
            source.start(lambda _: None)
            for seq in range(1, 21):
                motion = [[-20, RATE, DOWN], [0, RATE, DOWN]]
                socket.send(video(seq, b"" if seq == 5 else None, t_ms=40 * seq, motion=motion))
            time.sleep(0.5)  # the drawing is busy
            while not given_to_tracker or given_to_tracker[-1][0] < 800 * MS:
                locator.locate(source.next(30))
    assert len(given_to_tracker) < 19
    assert [one for _, samples in given_to_tracker for one in samples] == [
        (20 * n * MS, RATE, DOWN) for n in range(1, 41)
    ]
    assert all(samples[-1].t_ns == t_ns for t_ns, samples in given_to_tracker)


def test_a_render_gets_every_sample_with_the_frames_own_shift(tmp_path, given_to_tracker):
    view, stamps_ns = view_from((0, 0.9, 1.3)), [START_NS + round(index * 1e9 / 30) for index in range(5)]
    motion = [records.MotionSensed(t_ns, 1, [(-7 * MS, RATE, DOWN), (0, (math.nan, 0, 0), None)]) for t_ns in stamps_ns]
    take = make_take(tmp_path / "a.take", [[view, view, None, view, view]], [records.Delay(0, 1, 20 * MS), *motion])
    RenderTimeline(Take(take), RenderOptions(), RenderCallbacks(print, print, lambda *_: None)).locate()
    shifted = [(t_ns - 20 * MS, (t_ns - 27 * MS, RATE, DOWN)) for t_ns in stamps_ns]
    expected = [(shifted[own[-1]][0], [shifted[at][1] for at in own]) for own in ([0], [1], [2, 3], [4])]
    assert given_to_tracker == expected


def test_a_reported_lens_does_not_use_up_the_lens_file():
    given, reported = LensReading.of(Lens.centred(64, 48, 70), "the file"), Lens.centred(64, 32, 50)
    warnings = []
    profile = CameraProfile(Tracker(read_anchor(None), given, print), given, None, warnings.append, print, print)
    profile.before_tracking("WebXR camera (phone 1a)", (64, 32), reported)
    assert (profile.lens_origin, profile.known_lens, warnings) == ("reported", reported, [])
    profile.before_tracking("camera 0 (phone 1a)", (64, 48))
    assert (profile.lens_origin, profile.known_lens.fx) == ("file", 70)
