"""Works out where in a shot's picture the wearers' heads and the content lie, and which of them matter most."""

from dataclasses import dataclass
from itertools import groupby

import numpy as np
from scipy.spatial.transform import Rotation

from nreal_observer.bridge.content.app_view_source import MAX_BASELINE
from nreal_observer.bridge.models.model import matrix_of
from nreal_observer.bridge.models.props import PLACEHOLDER_SIZE, wearer_lens
from nreal_observer.bridge.offline.canvas import OutputCanvas
from nreal_observer.bridge.offline.content_log import ContentLog, Track
from nreal_observer.bridge.offline.model_fit import corners_of, measure, styled_uploads
from nreal_observer.bridge.offline.overrides import Overrides
from nreal_observer.bridge.offline.timeline import RenderTimeline
from nreal_observer.bridge.scene.reader import is_head
from nreal_observer.bridge.scene.styles import ObjectStyle
from nreal_observer.bridge.take.records import WEARER
from nreal_observer.calibration.base.arrays import Floats, Ints
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.calibration.markers.pnp import Located

# From the glasses, which face -Z: a head with its hair and chin, and a little room round it.
HEAD_BOX = np.array([(-0.13, -0.19, -0.05), (0.13, 0.18, 0.23)])
SMALL_BOX = np.array([(-1, -1, -1), (1, 1, 1)]) * PLACEHOLDER_SIZE  # of a placeholder, or of a label alone
NEAR_M = 0.05
MAX_OBJECTS = 16  # the largest in the picture
RADII = np.tan(np.linspace(0, 1.55, 200))
UNSEEN = Located(Pose(), Lens.centred(2, 2, 1), 0, 0)

_ShownTrack = tuple[Track, Ints, Ints]  # with the shot's step for each of its rows, and the rows that are on air


@dataclass(frozen=True)
class Subjects:
    """What a shot should show, with the most important first: the main object, the heads, and then the rest."""

    times_ns: Ints
    boxes: Floats  # by subject and time: left, top, right and bottom on the canvas, or NaN while it is out of view
    leading: int  # how many of them are the main object and the heads


def subjects_of(
    timeline: RenderTimeline, overrides: Overrides, canvas: OutputCanvas, camera: int, span: tuple[int, int]
) -> Subjects:
    """Returns the subjects of the shot that lies between these two frames."""
    log: ContentLog = overrides.content_log()
    times_ns = log.times_ns - timeline.scene_time(camera, 0)
    first, last = max(int(times_ns.searchsorted(span[0])) - 1, 0), int(times_ns.searchsorted(span[1], "right"))
    times_ns = times_ns[first : last + 1].clip(*span)
    on_air = np.array([timeline.headset_at(t_ns) for t_ns in times_ns.tolist()], object)
    shown: list[_ShownTrack] = []
    for track in log.tracks:
        steps = track.steps - first
        rows = np.flatnonzero((steps >= 0) & (steps < len(times_ns)))
        shown.append((track, steps, rows[(on_air[steps[rows]] == None) | (on_air[steps[rows]] == track.headset)]))  # noqa: E711
    path = timeline.path_of(camera)
    if is_own_view := camera == WEARER:
        found = _wearers_places(shown, len(times_ns), canvas)
        shown = [one for one in shown if one[0].key and not is_head(one[0].key)]
    else:
        found = [one if isinstance(one := path.at(t_ns), Located) else UNSEEN for t_ns in times_ns.tolist()]
    view = _ShotView(found, canvas, is_upside_down=path.uprighter().flip.is_upside_down)
    heads, objects, pictures = list[Floats](), list[Floats](), list[Floats]()
    for track, steps, rows in shown:
        if track.key is None:  # an app's picture is shown only by the camera that it was drawn for
            is_near = np.linalg.norm(track.positions[rows] - view.positions[steps[rows]], axis=1) < MAX_BASELINE
            rows = rows[is_near & overrides.uses_app_view(track.headset)]
        if len(rows):
            boxes = np.full((len(times_ns), 4), np.nan)
            corners = _corners(track, rows, times_ns[steps[rows]], overrides, is_moved=not is_own_view)
            boxes[steps[rows]] = view.boxes_round(corners, steps[rows])
            if np.isfinite(boxes).any():
                (pictures if track.key is None else heads if is_head(track.key) else objects).append(boxes)
    content = [*sorted(objects, key=_weight, reverse=True)[:MAX_OBJECTS], *pictures]
    ordered = [*content[:1], *sorted(heads, key=_weight, reverse=True), *content[1:]]
    return Subjects(times_ns, np.reshape(ordered, (len(ordered), len(times_ns), 4)), len(content[:1]) + len(heads))


def _wearers_places(shown: list[_ShownTrack], count: int, canvas: OutputCanvas) -> list[Located]:
    """Returns the first wearer's head at each step, as the camera of the wearer's view."""
    found, lens = [UNSEEN] * count, wearer_lens(canvas.whole)
    for track, steps, rows in reversed(shown):
        if track.key and is_head(track.key) and len(rows):
            positions, turns = track.positions[rows], Rotation.from_matrix(track.rotations[rows]).as_quat()
            for step, position, turn in zip(steps[rows].tolist(), positions.tolist(), turns.tolist(), strict=True):
                found[step] = Located(Pose(tuple(position), tuple(turn)), lens, 0, 0)
    return found


def _weight(boxes: Floats) -> float:
    """Returns the sum of a subject's sizes over the shot, so that one which passes the camera closely does not win."""
    return float(np.nansum(np.sqrt(np.prod(boxes[:, 2:] - boxes[:, :2], axis=1))))


def _corners(track: Track, rows: Ints, times_ns: Ints, overrides: Overrides, *, is_moved: bool) -> Floats:
    """Returns the corners of a track's box in the anchor frame, with the user's changes, for each of these rows."""
    key, boxes = track.key, track.boxes[rows]
    positions, rotations = track.positions[rows], track.rotations[rows]
    if key is not None and is_head(key):
        boxes[:] = HEAD_BOX
    elif is_moved:
        nudge = matrix_of(overrides.nudges.get(track.headset, Pose()))
        move = matrix_of(overrides.moves.get(key, Pose()) if key else Pose())
        positions = positions @ nudge[:3, :3].T + nudge[:3, 3] + move[:3, 3]
        rotations = move[:3, :3] @ nudge[:3, :3] @ rotations
    if key is not None and not is_head(key):
        start = 0
        for style, run in groupby(overrides.scene_at(t_ns).style_of(key) for t_ns in times_ns.tolist()):
            part = slice(start, start := start + len(list(run)))
            boxes[part] = _styled(style or ObjectStyle(), boxes[part], track.app_scales[rows[part]])
        boxes *= track.rule_scales[rows, None]
    return np.asarray(corners_of(boxes) @ rotations.transpose(0, 2, 1) + positions[:, None])


def _styled(style: ObjectStyle, uploaded: Floats, app_scales: Floats) -> Floats:
    if not (style.visible or style.when) or "transform" not in style.fields:
        return np.full_like(uploaded, np.nan)
    try:
        box = measure(style).box
    except UserError:  # the drawing warns of a broken model
        box = None
    if box is not None:
        return box * app_scales[:, None]
    if style.model:
        return np.full_like(uploaded, np.nan) if style.label is None else np.broadcast_to(SMALL_BOX, uploaded.shape)
    return np.where(np.isnan(uploaded), SMALL_BOX, styled_uploads(style, uploaded))


class _ShotView:
    """A camera's poses and lenses at the steps of one shot. It projects for all of them at once."""

    def __init__(self, found: list[Located], canvas: OutputCanvas, *, is_upside_down: bool) -> None:
        self.positions = np.array([one.anchor_from_camera.position for one in found], np.float64)
        self._rotations = Rotation.from_quat([one.anchor_from_camera.rotation for one in found]).as_matrix()
        self._is_located = np.array([one is not UNSEEN for one in found])
        self._is_upside_down = is_upside_down
        lenses = [one.lens for one in found]
        places = {size: canvas.place_for(size) for size in {(lens.width, lens.height) for lens in lenses}}
        self._places = np.array([places[lens.width, lens.height] for lens in lenses], np.float64)
        # These are in shares of the picture's width and height.
        self._focals = np.array([(lens.fx / lens.width, lens.fy / lens.height) for lens in lenses])
        self._centres = np.array([((lens.cx + 0.5) / lens.width, (lens.cy + 0.5) / lens.height) for lens in lenses])
        kinds = {kind: at for at, kind in enumerate(dict.fromkeys((lens.model, lens.distortion) for lens in lenses))}
        self._kinds = np.array([kinds[lens.model, lens.distortion] for lens in lenses])
        # Far outside the picture a lens's polynomial folds back, so the distorted radius is never let fall.
        rays = np.column_stack([RADII, 0 * RADII])
        self._radii = [np.maximum.accumulate(Lens(1, 1, 1, 1, 0, 0, *kind).project(rays)[:, 0]) for kind in kinds]

    def boxes_round(self, corners: Floats, steps: Ints) -> Floats:
        """Returns the part of the canvas that holds each step's corners, or NaN if they are out of view."""
        seen = (corners - self.positions[steps, None]) @ self._rotations[steps]
        depths = -seen[..., 2:]
        rays = seen[..., :2] * (1, -1) / np.maximum(depths, NEAR_M)
        radii = np.maximum(np.linalg.norm(rays, axis=-1, keepdims=True), 1e-9)
        for kind in np.unique(self._kinds[steps]).tolist():
            own = self._kinds[steps] == kind
            rays[own] *= np.interp(radii[own], RADII, self._radii[kind]) / radii[own]
        shares = rays * self._focals[steps, None] + self._centres[steps, None]
        shares = (1 - shares if self._is_upside_down else shares).clip(0, 1)
        starts, ends, places = shares.min(axis=1), shares.max(axis=1), self._places[steps]
        is_seen = self._is_located[steps] & (depths.mean(axis=(1, 2)) > NEAR_M) & (ends > starts).all(axis=1)
        boxes = np.tile(places[:, :2], 2) + np.hstack([starts, ends]) * np.tile(places[:, 2:] - places[:, :2], 2)
        return np.where(is_seen[:, None], boxes, np.nan)
