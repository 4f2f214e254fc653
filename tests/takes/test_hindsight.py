"""What `render` makes of delays, switches and live poses, and what it leaves on the disk."""

import signal

import numpy as np
import pytest

from nreal_observer.bridge.cli.progress import interrupted_by_signals
from nreal_observer.bridge.edit.material import Listener, Material
from nreal_observer.bridge.edit.options import RenderOptions
from nreal_observer.bridge.take import records
from nreal_observer.bridge.take.reader import Take
from nreal_observer.calibration.axes import camera_from_opencv
from nreal_observer.devices.cameras.camera import Sound
from support.footage import floor_picture, view_from, walk
from support.takes import START_NS, make_take

FRONT, AWAY = view_from((0, 0.9, 1.3)), view_from((0, 0.9, 9), (0, 0, 9.5))
MILLISECOND = 10**6


def material_of(take, **options):
    return Material(Take(take), RenderOptions(**options), Listener(print, print, lambda *_: None))


def located(take, **options):
    material = material_of(take, **options)
    material.locate()
    return [material.paths[1].at(t_ns) for t_ns in material.beats_ns]


def tracked(index, view):
    pose = camera_from_opencv(view[0].ravel().tolist(), view[1].tolist())
    return records.Tracked(START_NS + round(index * 1e9 / 30), 1, pose, "markers")


def test_pictures_that_the_studio_passed_over_lie_between_the_live_poses(tmp_path):
    views = walk(40)[:5]
    live = [tracked(index, views[index]) for index in (0, 4)]
    path = located(make_take(tmp_path / "a.take", [views], live, floor=floor_picture([])))
    for index, found in enumerate(path):
        true = tracked(index, views[index]).anchor_from_camera
        assert found.anchor_from_camera.position == pytest.approx(true.position, abs=0.002)


def test_content_does_not_fade_before_a_loss_that_the_live_poses_mend(tmp_path):
    live = [tracked(index, FRONT) for index in range(6)]
    path = located(make_take(tmp_path / "a.take", [[*[FRONT] * 4, AWAY, AWAY]], live))
    assert [found.opacity for found in path] == [1] * 6


def test_content_appears_at_once_when_the_anchor_is_first_seen(tmp_path):
    path = located(make_take(tmp_path / "a.take", [[AWAY, *[FRONT] * 3]], []))
    assert [getattr(found, "opacity", 0) for found in path] == [0, 1, 1, 1]


def test_a_corrected_delay_brings_a_second_camera_into_step_and_alone_it_keeps_its_rate(tmp_path):
    take = make_take(tmp_path / "a.take", [[FRONT, *[None] * 6], [FRONT, None, None] * 3], [])
    material = material_of(take, delays_ms={1: 20, 2: 120})
    first, second = material.reels[1], material.reels[2]
    assert first.scene_offset_ns == second.scene_offset_ns == -20 * MILLISECOND
    assert next(first.pictures(0, 2 * START_NS)).t_ns == START_NS
    assert next(second.pictures(0, 2 * START_NS)).t_ns == START_NS - 100 * MILLISECOND
    assert (material.rate, material_of(take, camera=2).rate) == (30, 10)


@pytest.mark.parametrize(("has_microphone", "later_ms"), [(False, 0), (True, 70)])
def test_a_corrected_delay_moves_a_laptop_microphone_against_the_picture(tmp_path, has_microphone, later_ms):
    sounds, delay = [Sound(np.ones(480, np.int16), 48_000, START_NS)], records.Delay(0, 1, 20 * MILLISECOND)
    take = make_take(tmp_path / "a.take", [[FRONT]], [delay], sounds=sounds, has_microphone=has_microphone)
    material = material_of(take, delays_ms={None: 90})
    picture = next(material.reels[1].pictures(0, 2 * START_NS))
    assert next(material.sounds()).t_ns - picture.t_ns == later_ms * MILLISECOND


@pytest.mark.parametrize("frames", [2, 9])
def test_a_render_has_as_many_frames_as_the_live_video(tmp_path, frames):
    ended = records.Ended(START_NS + 55 * MILLISECOND, frames=frames)
    assert len(material_of(make_take(tmp_path / "a.take", [[FRONT]], [ended], finished=False)).beats_ns) == frames


def test_layers_replace_only_layers(run, tmp_path):
    take = make_take(tmp_path / "a.take", [[FRONT]], [])
    (tmp_path / "content").mkdir()
    for name in ("script.txt", "content_000009.png"):
        (tmp_path / "content" / name).touch()
    run("render", take, "--layers", ".", "--layer-format", "png", "--force")
    assert sorted(path.name for path in (tmp_path / "content").iterdir()) == ["content_000000.png", "script.txt"]
    assert not list(tmp_path.glob(".*"))


def test_being_told_to_end_is_like_ctrl_c():
    with pytest.raises(KeyboardInterrupt), interrupted_by_signals():
        assert signal.getsignal(signal.SIGTERM) != signal.SIG_DFL
        signal.raise_signal(signal.SIGTERM)
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
