"""A render measures its footage's look and gives it to the content, which is there from the first frame."""

import cv2
import numpy as np
import pytest

from nreal_observer.bridge.offline.options import RenderCallbacks, RenderOptions
from nreal_observer.bridge.offline.path_look import PathLook
from nreal_observer.bridge.offline.timeline import CLIP, RenderTimeline
from nreal_observer.bridge.take.reader import Take
from nreal_observer.bridge.world import feed
from nreal_observer.bridge.world.state import WorldState
from nreal_observer.calibration.markers.pnp import project
from nreal_observer.devices.media.frames import CameraFrame
from support.drawing import edge_of
from support.footage import Camera, walk
from support.room import SyntheticClip, laid_anchor, path, room
from support.takes import BALL_SCENE, START_NS, make_take, misses, samples, swing
from support.video import frames_of

BALL = (1.2, 0.85, -0.5)


def test_a_clip_that_pans_to_the_anchor_is_located_from_its_first_frame_and_its_look_is_found(tmp_path):
    pan = path((0, (0, 1, 1.3), (2.4, 0.2, 0.1)), (1.1, (0.2, 1, 1.3), (-0.1, 0.2, -0.3)), tremor=2)
    clip = SyntheticClip(room() + laid_anchor(), pan, 1.3, (640, 360), readout=0.025, exposure=0.02, focal=0.65)
    lens = Camera(clip.size, clip.matrix()).write_lens(tmp_path / "lens.yml")
    assert clip.project([(0.22, 0, -0.28), (0.22, 0, 0.12)], 0)[:, 0].max() < 0  # no whole marker is in view
    take = make_take(tmp_path / "a.take", [[walk(1)[0], *[None] * 38, walk(1)[0]]], samples(1.4, motion=lambda t: BALL))
    options = RenderOptions(clip=clip.film(tmp_path / "clip.mp4"), sync=0.0, lenses={None: str(lens)})
    timeline = RenderTimeline(Take(take), options, RenderCallbacks(print, print, lambda *_: None))
    timeline.locate()
    solved = timeline.path_of(CLIP)

    def pixel_of(point, index):
        return project(np.array([point]), solved.location(index).anchor_from_camera, solved.location(index).lens)[0]

    assert (solved.location(0).opacity, pixel_of(BALL, 0)) == (1, pytest.approx(clip.project(BALL, 0)[0], abs=6))
    frame = CameraFrame(np.zeros((360, 640, 3), np.uint8), solved.times_ns[15])
    look, upside_down = (PathLook(solved, WorldState()).at(frame, 0, is_upside_down=each)[0] for each in (False, True))
    print(look.camera)
    assert look.camera.readout_s == pytest.approx((0, 0.025), rel=0.3)
    assert upside_down.camera.readout_s == (0, -look.camera.readout_s[1])
    assert 0.01 < look.camera.exposure_s < 0.025  # the footage has at most five moments in each exposure
    step = pixel_of(BALL + 0.001 * (look.velocity_from_anchor @ (*BALL, 1))[:3], 15) - pixel_of(BALL, 15)
    assert step == pytest.approx((clip.project(BALL, 0.501) - clip.project(BALL, 0.5))[0], abs=0.05)


def test_content_is_as_soft_as_an_enlarged_picture_unless_the_look_is_switched_off(run, tmp_path):
    take, widths = make_take(tmp_path / "a.take", [walk(3)], samples(0.1)), []
    for name, *more in [("matched",), ("clean", "--no-camera-look")]:
        run("render", take, "--layers", name, "--layer-format", "png", "--size", 1080, "--end", 0.02, *more)
        alpha = cv2.imread(str(next((tmp_path / name / "content").iterdir())), cv2.IMREAD_UNCHANGED)[..., 3]
        row, column = np.argwhere(alpha == 255).mean(axis=0).astype(int)
        widths.append(edge_of(alpha[row, :column])[1])
    # The camera's own pixel is three of the output's, and a box of that width has a sigma of 0.87.
    assert (0.8 < widths[0] < 1.6, widths[1] < 0.51) == (True, True)


def test_an_object_that_was_there_when_the_recording_began_shows_before_its_first_pose(run, tmp_path):
    def from_time(start_s, **options):
        entries = samples(0.5, **options)
        return [
            one for one in entries if not isinstance(one, feed.Sampled) or one.sampled_ns > START_NS + start_s * 1e9
        ]

    later = from_time(0.3, key="Late", object_id=8, motion=lambda t: (0, 0.5, 0))[2:]
    entries = sorted([*from_time(-0.02), *later], key=lambda entry: entry.t_ns)
    scene = BALL_SCENE + BALL_SCENE.replace("Ball", "Late")
    run("render", make_take(tmp_path / "a.take", [walk(3)], entries, scene), "--out", "out.mp4", "--delay", 200)
    assert misses(frames_of(tmp_path / "out.mp4"), [swing(-1 / 60)] * 3, walk(3)).max() < 0.7
