"""A phone's own poses, joined with a tracker's. Both are made here from a known walk, with SciPy's rotations."""

import math
from dataclasses import dataclass, replace
from functools import cache

import cv2
import numpy as np
import pytest

from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.calibration.geometry.sensors import XrPose
from nreal_observer.calibration.markers.pnp import Located, NotLocated
from nreal_observer.calibration.xr.fusion import XrFusion
from nreal_observer.calibration.xr.offline import XrPath
from support.room import path
from support.webxr import numbers_of, rigid

LENS, CONTENT, FRAMES = Lens.centred(1280, 720, 900), np.array([0, 0.5, 0]), 240
WALK = path((0, (-1, 1.2, 1.6), CONTENT), (4, (0.5, 1.3, 2), CONTENT), (8, (1.6, 1.2, 1), CONTENT))
WORLD, JUMP = rigid((0, 130, 0), (0.4, -1.1, 2)), rigid((0, 5, 0), (0.2, 0.05, -0.1))
LOST = NotLocated("no markers")


@cache
def true_at(index):
    rotation, position = WALK(index / 30)
    matrix = rigid(position=position)
    matrix[:3, :3] = rotation.T @ np.diag([1, -1, -1])
    return matrix


def pose_of(matrix):
    numbers = numbers_of(matrix)
    return Pose(tuple(numbers[:3]), tuple(numbers[3:]))


def pixels_of(matrices):
    seen = (np.linalg.inv(matrices) @ [*CONTENT, 1])[:, :3] * (1, -1, -1)
    return cv2.projectPoints(seen, np.zeros(3), np.zeros(3), LENS.matrix, None)[0][:, 0]


@cache
def noise_at(index):
    random = np.random.default_rng(index)
    return rigid(random.normal(0, 0.05, 3), random.normal(0, 0.0003, 3))


@cache
def drift(index):
    """Grows from frame 60 to frame 180, when it is 1.2° and 6 cm."""
    share = np.clip(index - 60, 0, 120) / 120
    return rigid((0, 1.2 * share, 0), (0.06 * share, 0, 0))


@dataclass
class Run:
    """`sees` gives the tracker's basis for a frame, or None. `phone` gives the phone's pose, or None."""

    sees: object
    phone: object = lambda index: WORLD @ true_at(index)
    tracker_drift: object = lambda index: np.eye(4)
    world: object = lambda index: 1
    rotation: object = lambda index: 0

    def inputs(self):
        random = np.random.default_rng(0)
        for index in range(FRAMES):
            basis, own = self.sees(index), self.phone(index)
            pose = pose_of(self.tracker_drift(index) @ noise_at(index) @ true_at(index))
            markers, cm = (0, 2.0) if basis == "features" else (4, 0.2)
            location = Located(pose, LENS, 0.3, markers, 1.0, basis, 4 * cm, cm) if basis else LOST
            xr = None if own is None else XrPose(self.world(index), pose_of(own), self.rotation(index))
            yield round(index * 1e9 / 30 + random.uniform(0, 4e6)), location, xr

    def live(self):
        fusion = XrFusion()
        return [fusion.locate(*one, LENS) for one in self.inputs()]

    def offline(self):
        times_ns, locations, poses = zip(*self.inputs(), strict=True)
        solved = XrPath(list(times_ns), locations.__getitem__, [(at, xr, LENS) for at, xr in enumerate(poses)])
        return [solved.location(index) or locations[index] for index in range(FRAMES)]


def offsets(locations):
    """Returns how far from its true pixel the content is drawn in each frame, or NaN."""
    nowhere = np.full((4, 4), math.nan)
    drawn = [one.anchor_from_camera.rows() if isinstance(one, Located) else nowhere for one in locations]
    return pixels_of(drawn) - pixels_of([true_at(index) for index in range(FRAMES)])


def errors(locations):
    return np.linalg.norm(offsets(locations), axis=1)


def steps(locations):
    return np.linalg.norm(np.diff(offsets(locations), axis=0), axis=1)


def markers_until(last, then=None):
    return lambda index: "markers" if index < last else then


def test_without_the_phones_poses_every_location_passes_through():
    fusion = XrFusion()
    for t_ns, location, _ in Run(lambda index: (None, "markers", "fading", "features")[index // 7 % 4]).inputs():
        assert fusion.locate(t_ns, location, None, None) is location


def test_drift_is_corrected_gradually_live_and_beforehand_in_a_render():
    run = Run(
        lambda index: None if 60 <= index < 180 else "markers", lambda index: WORLD @ drift(index) @ true_at(index)
    )
    live, offline = run.live(), run.offline()
    worst = errors(live)[179]
    print(f"live: {worst:.1f} px off, in steps of {steps(live).max():.1f}. A render: {errors(offline).max():.1f} px")
    assert {one.basis for one in live} == {"webxr"}
    assert errors(live)[:60].max() < 1 and errors(live)[205:].max() < 1
    assert worst > 15 and steps(live).max() < worst / 5
    assert 1 / 3 < live[179].expected_px / worst < 3
    assert errors(offline).max() < worst / 4 and steps(offline).max() < 1


def test_a_render_locates_the_frames_before_the_first_marker():
    run = Run(lambda index: "markers" if index >= 100 else None)
    assert run.live()[:100] == [LOST] * 100
    assert errors(run.offline()).max() < 1.5
    assert {one.opacity for one in run.offline()} == {1}


@pytest.mark.parametrize(("then", "jump", "limit_px"), [
    ("markers", JUMP, 1), ("features", JUMP, 1.5), ("features", rigid(position=(0.03, 0, 0)), 1.5), (None, JUMP, 6)
], ids=["markers", "features", "small", "lost"])  # fmt: skip
def test_a_jump_with_no_reset_does_not_move_the_content(then, jump, limit_px):
    run = Run(markers_until(60, then), lambda index: WORLD @ (jump if index >= 100 else np.eye(4)) @ true_at(index))
    assert math.dist(*pixels_of([jump @ true_at(100), true_at(100)])) > 2 * limit_px
    assert errors(run.live()).max() < limit_px
    assert errors(run.offline()).max() < limit_px


def test_a_jump_is_found_among_skipped_frames_while_the_tracker_is_lost():
    run, fusion = Run(markers_until(60), lambda n: WORLD @ (JUMP if n >= 100 else np.eye(4)) @ true_at(n)), XrFusion()
    live = [LOST if index % 3 else fusion.locate(*one, LENS) for index, one in enumerate(run.inputs())]
    assert np.nanmax(errors(live)) < math.dist(*pixels_of([JUMP @ true_at(100), true_at(100)])) / 4


def test_a_jump_of_the_tracker_is_not_blamed_on_the_phone():
    run = Run(markers_until(60, "features"), tracker_drift=lambda index: JUMP if index >= 100 else np.eye(4))
    assert errors(run.live()).max() < 1


def test_the_tracker_takes_over_from_where_the_phone_left_off():
    run = Run(
        markers_until(60, "features"), lambda index: None if 180 <= index < 190 else WORLD @ true_at(index), drift
    )
    for locations in (run.live(), run.offline()):
        assert [one.basis for one in locations[179:191]] == ["webxr", *["features"] * 10, "webxr"]
        assert errors(locations).max() < 6  # the tracker alone is over 15 px off by then
        assert steps(locations).max() < 2


def test_a_new_world_needs_the_tracker_and_a_gap_in_the_same_world_does_not():
    def phone(index):
        return None if 80 <= index < 100 else (JUMP if index >= 150 else np.eye(4)) @ WORLD @ true_at(index)

    live = Run(lambda index: None if 60 <= index < 200 else "markers", phone, world=lambda index: index // 150).live()
    assert [index for index, one in enumerate(live) if one is LOST] == [*range(80, 100), *range(150, 200)]
    assert live[100].opacity < 0.5 and live[110].opacity == 1
    assert np.nanmax(errors(live)) < 1.5


def test_a_picture_that_is_turned_upright_is_not_a_jump():
    turn = rigid((0, 0, 180))
    run = Run(
        markers_until(60),
        lambda n: WORLD @ true_at(n) @ (turn if n >= 100 else np.eye(4)),
        rotation=lambda n: 180 * (n >= 100),
    )
    assert np.array(run.live()[-1].anchor_from_camera.rows()) == pytest.approx(true_at(FRAMES - 1) @ turn, abs=0.003)


@pytest.mark.parametrize("fault", ["frozen", "mirrored", "random"])
def test_poses_that_contradict_the_markers_are_not_used(fault):
    def phone(index):
        if index < 60 or fault == "frozen":
            return WORLD @ true_at(min(index, 60))
        random = np.random.default_rng(index)
        return (
            WORLD @ true_at(120 - index + 60 * math.sin(index / 9))
            if fault == "mirrored"
            else rigid(*random.normal(0, 20, (2, 3)))
        )

    live = Run(markers_until(FRAMES), phone).live()
    assert errors(live)[100:].max() < 2
    assert {one.basis for one in live[100:]} == {"markers"}


def test_a_tripods_held_pose_is_shown_without_the_phones_jitter():
    fusion, random = XrFusion(), np.random.default_rng(0)
    held = Located(pose_of(true_at(0)), LENS, 0.3, 4, basis="tripod")
    for index in range(60):
        xr = XrPose(1, pose_of(WORLD @ true_at(0) @ rigid(random.normal(0, 0.03, 3))))
        shown = fusion.locate(index * 33_000_000, held if index > 20 else replace(held, basis="markers"), xr, LENS)
    assert shown is held
