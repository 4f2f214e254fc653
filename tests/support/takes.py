"""Reads a take's log by its documented format alone, and makes takes without running the service."""

import hashlib
import math
import threading
import time
import zlib
from contextlib import suppress
from fractions import Fraction
from functools import cache

import msgpack
import numpy as np
from msgspec import structs

from nreal_observer.bridge.scene.reader import read_scene
from nreal_observer.bridge.scene.writer import bundle_scene
from nreal_observer.bridge.take import records
from nreal_observer.bridge.take.folder import Manifest, TakeCamera
from nreal_observer.bridge.take.writer import TakeWriter
from nreal_observer.bridge.world import feed
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.calibration.markers.board_reader import read_anchor
from nreal_observer.calibration.markers.board_writer import write_board
from nreal_observer.calibration.trajectory.history import Sample
from nreal_observer.devices.media.frames import CameraFrame
from nreal_observer.devices.simulator.shim import simulate_shim
from support.footage import floor_picture, small_camera
from support.video import centre_of

MAGENTA = (255, 0, 255)
BALL_SCENE = """
[object.Ball]
model = "sphere"
scale = 0.07
color = "#f0f"
unlit = true
shadow = false
"""
PLACED_BALL_SCENE = """
[headset]
position = [0.5, 0.1, 1]
yaw = 90

[object.Ball]
model = "sphere"
scale = 0.07
color = "#f0f"
unlit = true
"""
START_NS = 1000 * 10**9
the_camera = cache(small_camera)  # working out its rays costs more than a short take


def log_of(take, kind=None):
    """Returns the log's records as lists. With `kind`, it returns only those of that tag, without the tag."""
    with (take / "log.msgpack").open("rb") as file:
        pairs = list(msgpack.Unpacker(file))  # which leaves out a last one that is still being written
    assert all(zlib.crc32(body) == checksum for checksum, body in pairs)
    entries = [msgpack.unpackb(body) for _, body in pairs]
    return entries if kind is None else [entry[1:] for entry in entries if entry[0] == kind]


def capture_times(take, camera=1):
    """Returns the capture times of the frames from the recording's first on, in seconds on the service's clock."""
    ((began_ns,),) = log_of(take, "Began")
    delay_ns = next(entry[2] for entry in log_of(take, "Delay") if entry[1] == camera)
    stamps_ns = sorted(t_ns for t_ns, number, *_ in log_of(take, "Frame") if number == camera)
    return [t_ns / 1e9 for t_ns in stamps_ns if t_ns - delay_ns >= began_ns - 10**6]


def fingerprint(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.parent != folder / "home" / "logs")
    return {path.relative_to(folder): hashlib.sha256(path.read_bytes()).digest() for path in files}


def swing(t):
    """Returns the place of the test ball at a time in seconds."""
    return (0.3 * math.sin(2 * t), 0.3, 0.1 * math.cos(2 * t))


def misses(frames, places, views, camera=None):
    """Returns how far the ball in each frame is from where OpenCV projects its place, in pixels."""
    camera = camera or small_camera()
    seen = [centre_of(frame, MAGENTA) for frame in frames]
    expected = [camera.project(place, view)[0] for place, view in zip(places, views, strict=False)]
    return np.array([math.inf if a is None else math.dist(a, b) for a, b in zip(seen, expected, strict=False)])


class SwingingBall:
    """An app with the shim, whose ball is at a known place at every moment of the service's clock."""

    def __init__(self, port):
        self._zero = math.inf
        threading.Thread(target=self._run, args=(port,), daemon=True).start()

    def place_at(self, seconds):
        return swing(seconds - self._zero)

    def _move(self, t):
        self._zero = min(self._zero, time.perf_counter() - t)
        return Pose(swing(t))

    def _run(self, port):
        with suppress(OSError, UserError):
            simulate_shim(("127.0.0.1", port), {"Ball": self._move}, None, Pose(), lambda _: None)


def samples(seconds, key="Ball", motion=swing, arrival=lambda t: t + 0.005, sender=1, object_id=7):
    """Returns a headset's feed at 60 Hz, from a second before the take, in order of arrival."""
    early_ns = START_NS - 10**9
    entries = [
        feed.SenderJoined(early_ns, sender, "glasses", 10**8),
        feed.WorldAligned(0, 1, Pose()),
        feed.ObjectAdded(early_ns, sender, object_id, key),
    ]
    for t in np.arange(-1, seconds + 0.2, 1 / 60).tolist():
        place = motion(t)
        move = feed.Move(object_id, Sample(place if isinstance(place, Pose) else Pose(place), 1))
        entries.append(feed.Sampled(START_NS + round(arrival(t) * 1e9), sender, START_NS + round(t * 1e9), [move]))
    return sorted(entries, key=lambda entry: entry.t_ns)


def make_take(folder, views_by_camera, entries, scene=BALL_SCENE, sounds=(), floor=None, finished=True, **first):
    """Writes a take. Each camera has a view for each frame at 30 fps, or None for a frame that never came.

    `first` sets fields of camera 1 in the manifest.
    """
    camera, floor = the_camera(), floor_picture() if floor is None else floor
    cameras = [
        TakeCamera(f"camera {number}", bool(sounds) and number == 1) for number in range(1, len(views_by_camera) + 1)
    ]
    cameras[0] = structs.replace(cameras[0], **first)
    manifest = Manifest(recorded="2026-01-02T03:04:05+00:00", rate=(30, 1), size=camera.size, cameras=cameras)
    warnings, sounds, shots = [], list(sounds), {}
    writer = TakeWriter(folder, manifest, warnings.append)
    (scene_file := folder.with_suffix(".toml")).write_text(scene)
    bundle_scene(read_scene(scene_file), folder / "scene")
    write_board(folder / "board/board.toml", read_anchor(None))
    writer.log_all([records.Began(START_NS), *entries])
    for number, views in enumerate(views_by_camera, 1):
        writer.log(records.LensUsed(START_NS, number, Lens.centred(*camera.size, 500), True))
        for index, view in enumerate(views):
            t_ns = START_NS + round(index * 1e9 / 30)
            if view is not None:
                if id(view) not in shots:
                    shots[id(view)] = camera.shoot(view, floor)
                writer.add_frame(number, CameraFrame(shots[id(view)], t_ns), Fraction(30))
            while number == 1 and sounds and sounds[0].t_ns <= t_ns:
                writer.add_sound(1, sounds.pop(0))
    if finished:
        writer.log(records.Ended(START_NS + round((len(views_by_camera[0]) - 1) * 1e9 / 30)))
    writer.close()
    assert not warnings
    return folder


def motion_in(take):
    """Returns each reading's time, angular velocity and gravity, and how long after its frame it is."""
    rows = [
        (t_ns + after_ns, *rest, after_ns)
        for t_ns, _, readings in log_of(take, "MotionSensed")
        for after_ns, *rest in readings
    ]
    return [np.array(column, float) for column in zip(*rows, strict=True)]
