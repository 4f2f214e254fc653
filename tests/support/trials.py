"""Shoots that put the tracker to the test, and how its results are scored."""

import time
from dataclasses import dataclass, field

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from nreal_observer.calibration.board import MarkerBoard, default_anchor, flat_marker
from nreal_observer.calibration.lens import LensReading
from nreal_observer.calibration.tracking.hindsight import track_with_hindsight
from nreal_observer.calibration.tracking.tracker import Located, Tracker
from support.room import Shoot, laid_anchor, path, person, room, sheet

THREE_METRES = (0.5, 1.4, 2.6)
AIM = (0, 0.45, 0)
ONE_MARKER = MarkerBoard(default_anchor().dictionary, {0: flat_marker((0, 0, 0), 0.15)})


def tripod(seed=0, **options):
    """Someone crosses in front, the anchor goes at 3 s, and the tripod is knocked at 4.5 s."""
    before, after = (THREE_METRES, AIM), (np.add(THREE_METRES, (0.004, 0, 0)), np.add(AIM, (0.06, 0.03, 0)))
    anchor = laid_anchor(seed, shift=lambda t: (0, 0, 0) if t < 3 else None)
    panels = [*room(seed), *anchor, person([0, 1.2, 3.8], [(-2.5, 1.2), (-2.2, 1.2), (3, 1.2)])]
    return Shoot(panels, path((0, *before), (4.5, *before), (4.6, *after), tremor=0), 6, **options)


def walk_away(seed=0, **options):
    """The anchor leaves the picture at about 3 s and is back after 8 s. Someone walks through meanwhile."""
    side = 1 if seed % 2 == 0 else -1
    stops = [
        (0, (-0.9, 1.4, 2.2), AIM),
        (2.3, (0.1, 1.4, 2.2), AIM),
        (3.4, (0.55, 1.45, 2.1), (2.2, 0.8, -0.2)),
        (5.6, (1.5, 1.5, 1.6), (4, 1.0, 0.6)),
        (8, (1.5, 1.4, 2.5), (2.6, 0.8, 0)),
        (9.3, (1.1, 1.4, 2.5), AIM),
        (10.5, (0.7, 1.4, 2.4), AIM),
    ]
    stops = [(t, np.multiply(place, (side, 1, 1)), np.multiply(aim, (side, 1, 1))) for t, place, aim in stops]
    walker = person([0, 3, 9], [(side * 1.2, -1.5), (side * 1.5, -1.2), (side * 3.8, 0.8)])
    return Shoot([*room(seed), *laid_anchor(seed), walker], path(*stops, seed=seed), 10.5, **options)


def lone_marker(seed=0, contrast=45, **options):
    stops = [(0, THREE_METRES, AIM), (1.5, THREE_METRES, AIM), (5, (-0.9, 1.4, 2.5), AIM)]
    return Shoot([*room(seed, contrast), sheet(0, (0, 0, 0), 0.15)], path(*stops, seed=seed), 5, **options)


def orbit(seed=0, extra=(), seconds=5, **options):
    stops = [(t, (1.7 * np.sin(0.28 * t - 0.7), 1.2, 1.7 * np.cos(0.28 * t - 0.7)), (0, 0.3, 0)) for t in range(9)]
    return Shoot([*room(seed), *laid_anchor(seed), *extra], path(*stops, seed=seed), seconds, **options)


def true_lens(shoot):
    (fx, _, cx), (_, fy, cy), _ = shoot.matrix().tolist()
    return LensReading("the true lens", *shoot.size, fx, fy, cx, cy, distortion=shoot.distortion)


@dataclass
class Run:
    """One pass gives both the live locations and those with hindsight."""

    live: list = field(default_factory=list)
    cpu_ms: list = field(default_factory=list)
    lenses: list = field(default_factory=list)
    notes: list = field(default_factory=list)

    def __call__(self, frames, reading, anchor=None):
        self.tracker = tracker = Tracker(anchor or default_anchor(), reading, self.notes.append, lens_must_fit=False)
        track = tracker.track

        def recorded(rgb, t_ns):
            start = time.process_time()
            self.live.append(track(rgb, t_ns))
            self.cpu_ms.append(1000 * (time.process_time() - start))
            self.lenses.append(tracker.learned_lens)
            return self.live[-1]

        tracker.track = recorded
        self.hindsight = list(track_with_hindsight(tracker, frames))
        return self


def drawn_at(points, location):
    if not isinstance(location, Located):
        return np.full((len(points), 2), np.inf)
    pose, lens = location.anchor_from_camera, location.lens
    seen = Rotation.from_quat(pose.rotation).inv().apply(np.subtract(points, pose.position)) * (1, -1, -1)
    return cv2.projectPoints(seen, np.zeros(3), np.zeros(3), lens.matrix, np.array(lens.distortion or [0.0] * 4))[0][
        :, 0
    ]


def content(shoot, t):
    """1 m above the anchor or, with that out of the picture, 2.5 m straight ahead."""
    rotation, position = shoot.path(t)
    x, y, z = rotation @ ((0, 1, 0) - position)
    return np.array([(0, 1.0, 0) if abs(x) < 0.7 * z and abs(y) < 0.6 * z else position + 2.5 * rotation[2]])


def misses(shoot, locations, points=None):
    """For each frame, the pixels across and down by which content is drawn off its place."""
    found = []
    for t, location in zip(shoot.times, locations, strict=True):
        point = content(shoot, t) if points is None else np.array([points], float)
        found.append((drawn_at(point, location) - shoot.project(point, t))[0])
    return np.array(found)


def errors_px(shoot, locations, points=None):
    return np.hypot(*misses(shoot, locations, points).T)


def turn_errors(shoot, locations):
    """The rotation from the truth, for each located frame."""
    turns = [
        Rotation.from_quat(one.anchor_from_camera.rotation).as_matrix() @ np.diag([1, -1, -1]) @ shoot.path(t)[0]
        for t, one in zip(shoot.times, locations, strict=True)
        if isinstance(one, Located)
    ]
    return Rotation.from_matrix(turns)


def hide_markers(frames, dictionary, start, seconds=3.0):
    """Paints out each marker. The patch is restless, so that it cannot be tracked instead."""
    detector, random, quads = cv2.aruco.ArucoDetector(dictionary), np.random.default_rng(0), {}
    for t_ns, rgb in frames:
        if start <= t_ns / 1e9 < start + seconds:
            corners, ids, _ = detector.detectMarkers(rgb)
            quads |= dict(zip(np.ravel([] if ids is None else ids), np.reshape(corners, (-1, 4, 2)), strict=True))
            mask = np.zeros(rgb.shape[:2], np.float32)
            for quad in quads.values():
                wider = quad.mean(axis=0) + (quad - quad.mean(axis=0)) * random.uniform(1.04, 1.14, (4, 1))
                cv2.fillConvexPoly(mask, wider.astype(np.int32), 1)
            mask = np.minimum(2 * cv2.GaussianBlur(mask, None, 1.5), 1)[..., None]
            rgb = (rgb * (1 - mask) + 150 * mask).astype(np.uint8)
        yield t_ns, rgb


def jitter_px(misses):
    return float(np.sqrt(misses.var(axis=0).sum()))


def marker_path(frames, board, reading):
    tracker = Tracker(board, reading, print, raw=True)
    return [tracker.track(rgb, t_ns) for t_ns, rgb in frames]


def apart_px(locations, others, point=(0, 3 * 0.07, 0)):
    pairs = [pair for pair in zip(locations, others, strict=True) if isinstance(pair[1], Located)]
    return np.array([min(np.linalg.norm(drawn_at([point], a) - drawn_at([point], b)), 1e4) for a, b in pairs])


def map_error_px(frames, board, reading):
    """The RMS miss of the corners of all but marker 0, as plain OpenCV finds them and fits a pose to the map."""
    settings = cv2.aruco.DetectorParameters()
    settings.cornerRefinementMethod = cv2.aruco.CORNER_REFINE_SUBPIX
    detector, found = cv2.aruco.ArucoDetector(board.dictionary, settings), []
    matrix = np.array([[reading.fx, 0, reading.cx], [0, reading.fy, reading.cy], [0, 0, 1]])
    lens = (matrix, np.array(reading.distortion))
    for _, rgb in frames[::4]:
        corners, ids, _ = detector.detectMarkers(rgb)
        if ids is not None and sorted(ids := np.ravel(ids)) == sorted(board.corners):
            points, pixels = np.concatenate([board.corners[one] for one in ids]), np.reshape(corners, (-1, 2))
            _, rvec, tvec = cv2.solvePnP(points, pixels, *lens)
            found.append((cv2.projectPoints(points, rvec, tvec, *lens)[0][:, 0] - pixels)[ids.repeat(4) != 0])
    return float(np.sqrt(2 * np.mean(np.concatenate(found) ** 2)))
