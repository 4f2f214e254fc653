"""Generated clips that test the tracker, and the measures of its errors."""

from dataclasses import dataclass, field

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from nreal_observer.calibration.geometry.lens import LensReading
from nreal_observer.calibration.markers.board import MarkerBoard, default_anchor, flat_marker
from nreal_observer.calibration.markers.pnp import Located
from nreal_observer.calibration.tracking.offline.solve import track_offline
from nreal_observer.calibration.tracking.online.tracker import Tracker
from support.room import SyntheticClip, laid_anchor, path, person, room, sheet

THREE_METRES = (0.5, 1.4, 2.6)
AIM = (0, 0.45, 0)
ONE_MARKER = MarkerBoard(default_anchor().dictionary, {0: flat_marker((0, 0, 0), 0.15)})


def tripod(seed=0, **options):
    """Someone crosses in front, the anchor goes at 3 s, and the tripod is knocked at 4.5 s."""
    before, after = (THREE_METRES, AIM), (np.add(THREE_METRES, (0.004, 0, 0)), np.add(AIM, (0.06, 0.03, 0)))
    anchor = laid_anchor(seed, shift=lambda t: (0, 0, 0) if t < 3 else None)
    panels = [*room(seed), *anchor, person([0, 1.2, 3.8], [(-2.5, 1.2), (-2.2, 1.2), (3, 1.2)])]
    return SyntheticClip(panels, path((0, *before), (4.5, *before), (4.6, *after), tremor=0), 6, **options)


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
    return SyntheticClip([*room(seed), *laid_anchor(seed), walker], path(*stops, seed=seed), 10.5, **options)


def lone_marker(seed=0, contrast=45, **options):
    stops = [(0, THREE_METRES, AIM), (1.5, THREE_METRES, AIM), (5, (-0.9, 1.4, 2.5), AIM)]
    return SyntheticClip([*room(seed, contrast), sheet(0, (0, 0, 0), 0.15)], path(*stops, seed=seed), 5, **options)


def orbit(seed=0, extra=(), seconds=5, **options):
    stops = [(t, (1.7 * np.sin(0.28 * t - 0.7), 1.2, 1.7 * np.cos(0.28 * t - 0.7)), (0, 0.3, 0)) for t in range(9)]
    return SyntheticClip([*room(seed), *laid_anchor(seed), *extra], path(*stops, seed=seed), seconds, **options)


def true_lens(clip):
    (fx, _, cx), (_, fy, cy), _ = clip.matrix().tolist()
    return LensReading("the true lens", *clip.size, fx, fy, cx, cy, distortion=clip.distortion)


@dataclass
class Run:
    """The live and the offline locations of one pass over a clip."""

    tracker: Tracker
    notes: list
    live: list = field(default_factory=list)
    lenses: list = field(default_factory=list)  # the trusted lens after each frame, or None
    offline: list = field(default_factory=list)


def run_tracker(frames, reading, anchor=None):
    notes = []
    tracker = Tracker(anchor or default_anchor(), reading, notes.append, lens_must_fit=False)
    run, track = Run(tracker, notes), tracker.track

    def recorded(*frame):
        run.live.append(track(*frame))
        run.lenses.append(tracker.learned_lens)
        return run.live[-1]

    tracker.track = recorded
    run.offline = list(track_offline(tracker, frames))
    return run


def drawn_at(points, location):
    """Returns the pixels at which content at these points would be drawn, by OpenCV's projection."""
    if not isinstance(location, Located):
        return np.full((len(points), 2), np.inf)
    pose, lens = location.anchor_from_camera, location.lens
    seen = Rotation.from_quat(pose.rotation).inv().apply(np.subtract(points, pose.position)) * (1, -1, -1)
    pixels, _ = cv2.projectPoints(seen, np.zeros(3), np.zeros(3), lens.matrix, np.array(lens.distortion or [0.0] * 4))
    return pixels[:, 0]


def content(clip, t):
    """Returns the point 1 m above the anchor or, if that is out of the picture, 2.5 m straight ahead."""
    rotation, position = clip.path(t)
    x, y, z = rotation @ ((0, 1, 0) - position)
    return np.array([(0, 1.0, 0) if abs(x) < 0.7 * z and abs(y) < 0.6 * z else position + 2.5 * rotation[2]])


def offsets_px(clip, locations, points=None):
    """Returns, for each frame, the pixels across and down by which content is drawn off its place."""
    found = []
    for t, location in zip(clip.times, locations, strict=True):
        point = content(clip, t) if points is None else np.array([points], float)
        found.append((drawn_at(point, location) - clip.project(point, t))[0])
    return np.array(found)


def errors_px(clip, locations, points=None):
    return np.hypot(*offsets_px(clip, locations, points).T)


def turn_errors(clip, locations):
    """Returns the rotation from the true pose, for each located frame."""
    turns = [
        Rotation.from_quat(one.anchor_from_camera.rotation).as_matrix() @ np.diag([1, -1, -1]) @ clip.path(t)[0]
        for t, one in zip(clip.times, locations, strict=True)
        if isinstance(one, Located)
    ]
    return Rotation.from_matrix(turns)


def hide_markers(frames, dictionary, start, seconds=3.0, detected=None):
    """Paints out each marker. The patch's outline changes in every frame, so that it cannot be tracked instead.

    `detected` is a list that receives the corners that OpenCV found in each frame before it was painted, by marker.
    """
    detector, random, quads = cv2.aruco.ArucoDetector(dictionary), np.random.default_rng(0), {}
    for t_ns, rgb in frames:
        if start <= t_ns / 1e9 < start + seconds:
            corners, ids, _ = detector.detectMarkers(rgb)
            found = dict(zip(np.ravel([] if ids is None else ids), np.reshape(corners, (-1, 4, 2)), strict=True))
            quads |= found
            if detected is not None:
                detected.append(found)
            mask = np.zeros(rgb.shape[:2], np.float32)
            for quad in quads.values():
                wider = quad.mean(axis=0) + (quad - quad.mean(axis=0)) * random.uniform(1.04, 1.14, (4, 1))
                cv2.fillConvexPoly(mask, wider.astype(np.int32), 1)
            mask = np.minimum(2 * cv2.GaussianBlur(mask, None, 1.5), 1)
            rgb, painted = rgb.copy(), np.nonzero(mask)
            rgb[painted] = rgb[painted] * (1 - mask[painted][:, None]) + 150 * mask[painted][:, None]
        yield t_ns, rgb


def jitter_px(offsets):
    return float(np.sqrt(offsets.var(axis=0).sum()))


def corners_by_opencv(rgb, dictionary):
    """Returns each marker's corners by its id, as plain OpenCV detects them."""
    settings = cv2.aruco.DetectorParameters()
    settings.cornerRefinementMethod = cv2.aruco.CORNER_REFINE_SUBPIX
    corners, ids, _ = cv2.aruco.ArucoDetector(dictionary, settings).detectMarkers(rgb)
    return dict(zip(np.ravel([] if ids is None else ids).tolist(), np.reshape(corners, (-1, 4, 2)), strict=True))


def map_error_px(detections, board, reading):
    """Returns the RMS reprojection error of all markers but 0, under the pose that plain OpenCV fits to the map."""
    matrix = np.array([[reading.fx, 0, reading.cx], [0, reading.fy, reading.cy], [0, 0, 1]])
    lens, residuals = (matrix, np.array(reading.distortion)), []
    for found in detections:
        if found.keys() == board.corners.keys():
            points, pixels = np.concatenate([board.corners[one] for one in found]), np.concatenate([*found.values()])
            _, rvec, tvec = cv2.solvePnP(points, pixels, *lens)
            residuals.append(
                (cv2.projectPoints(points, rvec, tvec, *lens)[0][:, 0] - pixels)[np.repeat([*found], 4) != 0]
            )
    return float(np.sqrt(2 * np.mean(np.concatenate(residuals) ** 2)))
