"""What `render` makes of delays, switches and live poses, and what it leaves on the disk."""

import ast
from pathlib import Path

import numpy as np
import pytest

from nreal_observer.bridge.offline.options import RenderCallbacks, RenderOptions
from nreal_observer.bridge.offline.solver import RENDER_ADVICE
from nreal_observer.bridge.offline.timeline import RenderTimeline
from nreal_observer.bridge.take import records
from nreal_observer.bridge.take.reader import Take
from nreal_observer.calibration import tracking
from nreal_observer.calibration.geometry.axes import camera_from_opencv
from nreal_observer.devices.media.frames import Sound
from support.footage import floor_picture, view_from, walk
from support.take_edits import rewrite_log
from support.takes import START_NS, make_take

FRONT, AWAY = view_from((0, 0.9, 1.3)), view_from((0, 0.9, 9), (0, 0, 9.5))
MILLISECOND = 10**6


def timeline_of(take, **options):
    return RenderTimeline(Take(take), RenderOptions(**options), RenderCallbacks(print, print, lambda *_: None))


def located(take, **options):
    timeline = timeline_of(take, **options)
    timeline.locate()
    return [timeline.path_of(1).at(t_ns) for t_ns in timeline.frame_times_ns]


def tracked(index, view):
    pose = camera_from_opencv(view[0].ravel().tolist(), view[1].tolist())
    return records.Tracked(START_NS + round(index * 1e9 / 30), 1, pose, "markers")


def test_frames_that_the_studio_skipped_lie_between_the_live_poses(tmp_path):
    views = walk(40)[:5]
    live = [tracked(index, views[index]) for index in (0, 4)]
    path = located(make_take(tmp_path / "a.take", [views], live, floor=floor_picture([])))
    assert len(path) == 5
    for index, found in enumerate(path):
        true = tracked(index, views[index]).anchor_from_camera
        assert found.anchor_from_camera.position == pytest.approx(true.position, abs=0.002)


def test_content_does_not_fade_before_a_loss_that_the_live_poses_fill(tmp_path):
    live = [tracked(index, FRONT) for index in range(6)]
    path = located(make_take(tmp_path / "a.take", [[*[FRONT] * 4, AWAY, AWAY]], live))
    assert [found.opacity for found in path] == [1] * 6


def test_content_appears_at_once_when_the_anchor_is_first_seen(tmp_path):
    path = located(make_take(tmp_path / "a.take", [[AWAY, *[FRONT] * 3]], []))
    assert [getattr(found, "opacity", 0) for found in path] == [0, 1, 1, 1]


def test_a_corrected_delay_brings_a_second_camera_into_step_and_alone_it_keeps_its_rate(tmp_path):
    take = make_take(tmp_path / "a.take", [[FRONT, *[None] * 6], [FRONT, None, None] * 3], [])
    timeline = timeline_of(take, delays_ms={1: 20, 2: 120})
    first, second = timeline.clips[1], timeline.clips[2]
    assert first.scene_offset_ns == second.scene_offset_ns == -20 * MILLISECOND
    assert next(first.frames(0, 2 * START_NS)).t_ns == START_NS
    assert next(second.frames(0, 2 * START_NS)).t_ns == START_NS - 100 * MILLISECOND
    assert (timeline.rate, timeline_of(take, camera=2).rate) == (30, 10)


@pytest.mark.parametrize(("has_microphone", "later_ms"), [(False, 0), (True, 70)])
def test_a_corrected_delay_moves_a_laptop_microphone_against_the_picture(tmp_path, has_microphone, later_ms):
    sounds, delay = [Sound(np.ones(480, np.int16), 48_000, START_NS)], records.Delay(0, 1, 20 * MILLISECOND)
    take = make_take(tmp_path / "a.take", [[FRONT]], [delay], sounds=sounds, has_microphone=has_microphone)
    timeline = timeline_of(take, delays_ms={None: 90})
    frame = next(timeline.clips[1].frames(0, 2 * START_NS))
    assert next(timeline.microphone_sounds()).t_ns - frame.t_ns == later_ms * MILLISECOND


@pytest.mark.parametrize("frames", [2, 9])
def test_a_render_has_as_many_frames_as_the_live_video(tmp_path, frames):
    ended = records.Ended(START_NS + 55 * MILLISECOND, frames=frames)
    assert len(timeline_of(make_take(tmp_path / "a.take", [[FRONT]], [ended], finished=False)).frame_times_ns) == frames


@pytest.mark.parametrize("live_advice", RENDER_ADVICE)
def test_each_piece_of_advice_that_a_render_replaces_is_still_in_a_note_of_the_tracker(live_advice):
    modules = [ast.parse(path.read_bytes()) for path in Path(tracking.__file__).parent.rglob("*.py")]
    texts = [node.value for module in modules for node in ast.walk(module) if isinstance(node, ast.Constant)]
    assert any(isinstance(text, str) and live_advice in text for text in texts)


def test_a_render_with_no_known_lens_asks_for_a_lens_file_and_not_for_a_walk(run, tmp_path):
    take = make_take(tmp_path / "a.take", [[FRONT]], [])
    rewrite_log(take, lambda entry: None if entry[0] == "LensUsed" else entry)
    output = run("render", take, "--out", "out.mp4")
    assert "If you have its lens file, give it with --lens." in output
    assert "Walk" not in output


def test_layers_replace_only_layers(run, tmp_path):
    take = make_take(tmp_path / "a.take", [[FRONT]], [])
    (tmp_path / "content").mkdir()
    for name in ("script.txt", "content_000009.png"):
        (tmp_path / "content" / name).touch()
    run("render", take, "--layers", ".", "--layer-format", "png", "--force")
    assert sorted(path.name for path in (tmp_path / "content").iterdir()) == ["content_000000.png", "script.txt"]
    assert not list(tmp_path.glob(".*"))
