"""The frame pipeline's order, queue and interfaces, with stand-ins for the locator, the matte and the content."""

import av
import numpy as np
import pytest

from nreal_observer.bridge.content.source import PreparedContent
from nreal_observer.bridge.graphics.drawing import Drawing
from nreal_observer.bridge.imaging.layer import Layer, Rectangle
from nreal_observer.bridge.imaging.quality import Quality
from nreal_observer.bridge.pipeline.frame_pipeline import MAX_WAITING_FRAMES, FramePipeline
from nreal_observer.bridge.pipeline.stages import CameraStages
from nreal_observer.bridge.scene.reader import Scene
from nreal_observer.bridge.world import feed
from nreal_observer.bridge.world.predictor import WorldPredictor
from nreal_observer.bridge.world.state import WorldState
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.calibration.geometry.sensors import SensorSample
from nreal_observer.calibration.markers.marker_view import MarkerView
from nreal_observer.calibration.markers.pnp import Located
from nreal_observer.calibration.trajectory.history import Sample
from nreal_observer.devices.media.frames import CameraFrame

MS = 1_000_000
LENS = Lens.centred(64, 48, 50)
SQUARE = Rectangle(8, 8, 16, 16)


class StandIns:
    """All of one camera's parts. Its content is a white square, which arrives when the test says."""

    is_guessing = False

    def __init__(self):
        self.calls, self.frames, self.awaited = [], [], set()
        self.requested, self.unfinished = [], set()

    def locate(self, frame):
        self.frames.append(frame)
        return Located(Pose(), LENS, 0, 4)

    def request(self, scene_ns, size, location):
        self.calls.append(("request", scene_ns))

    def delay_for(self, scene_ns):
        return 100 * MS if scene_ns in self.awaited else 0

    def measure_light(self, rgb, scene_ns, paper):
        pass

    def draw_overlay(self, world, size):
        return None

    def prepare(self, view):
        return PreparedContent(SQUARE, self._draw)

    def request_people(self, frame, t_ns):
        self.requested.append(t_ns)

    def is_ready(self, t_ns):
        return t_ns not in self.unfinished

    def cutouts(self, rgb, t_ns, located, heads, floor, wanted, hands):
        self.calls.append(("people", wanted))
        return ["a person"]

    def markers_in(self, frame, location):
        return MarkerView(LENS, {}, {})

    def _draw(self, people):
        self.calls.append(("draw", people))
        return Drawing((64, 48), [Layer(SQUARE, np.full((8, 8, 4), 255, np.uint8))])


class Cleaner:
    def __init__(self, calls):
        self.calls = calls

    def prepare(self, markers):
        return Rectangle(20, 20, 40, 40)

    def clean(self, rgb, t_ns, people):
        self.calls.append(("clean", people))
        rgb[:] = 70


@pytest.fixture
def world():
    world = WorldState()
    world.apply(feed.SenderJoined(0, 1, "glasses", 100 * MS))
    world.apply(feed.ObjectAdded(0, 1, 1, "Ball"))
    return world


def pipeline_of(world, *parts):
    cameras = {
        n: CameraStages(one, WorldPredictor(world), one, one, Cleaner(one.calls)) for n, one in enumerate(parts, 1)
    }
    return FramePipeline(cameras, Scene(), Quality.LIVE)


def grey(t_ms):
    return CameraFrame(np.full((48, 64, 3), 128, np.uint8), t_ms * MS)


def send_pose(world, t_ms, x, late_ms=0):
    world.apply(feed.Sampled((t_ms + late_ms) * MS, 1, t_ms * MS, [feed.Move(1, Sample(Pose((x, 0, 0))))]))


def test_people_are_found_where_the_content_is_and_the_plate_is_cleaned_before_it_is_drawn_on(world):
    pipeline = pipeline_of(world, parts := StandIns())
    pipeline.composite(pipeline.locate(1, grey(0), 0))
    assert parts.calls == [("people", SQUARE), ("draw", ["a person"])]
    pipeline.hides_anchor = True
    rgb = pipeline.composite(pipeline.locate(1, grey(5), 5 * MS)).rgb
    assert parts.calls[2:] == [("people", (8, 8, 40, 40)), ("clean", ["a person"]), ("draw", ["a person"])]
    assert (rgb[10, 10].tolist(), rgb[30, 30].tolist()) == ([255] * 3, [70] * 3)


def test_a_frame_waits_for_late_poses_while_later_frames_are_located(world):
    for t_ms in range(0, 101, 10):
        send_pose(world, t_ms, x=0, late_ms=80)
    pipeline = pipeline_of(world, parts := StandIns())
    for t_ms in (105, 138, 171):
        pipeline.submit(pipeline.locate(1, grey(t_ms), t_ms * MS))
    assert (len(parts.frames), pipeline.pop_due(185 * MS)) == (3, None)
    send_pose(world, 110, x=1, late_ms=80)
    assert pipeline.composite(pipeline.pop_due(190 * MS)).world.placements[0].pose.position[0] == pytest.approx(0.5)
    assert pipeline.pop_due(190 * MS) is None
    assert pipeline.pop_due(300 * MS).scene_ns == 138 * MS  # its poses never came


def test_a_frame_waits_for_its_content_and_holds_up_no_other_camera(world):
    pipeline = pipeline_of(world, slow := StandIns(), StandIns())
    slow.awaited = {10 * MS}
    for camera, t_ms in ((1, 10), (1, 20), (2, 30)):
        pipeline.submit(pipeline.locate(camera, grey(t_ms), t_ms * MS))
    assert (pipeline.pop_due(50 * MS).camera, pipeline.pop_due(50 * MS)) == (2, None)
    slow.awaited = set()
    assert [pipeline.pop_due(50 * MS).scene_ns for _ in range(2)] == [10 * MS, 20 * MS]


def test_people_are_requested_at_once_and_a_frame_waits_for_them_while_later_ones_are_located(world):
    pipeline = pipeline_of(world, parts := StandIns())
    parts.unfinished = {10 * MS}
    for t_ms in (10, 20):
        pipeline.submit(pipeline.locate(1, grey(t_ms), t_ms * MS))
    assert (parts.requested, pipeline.pop_due(900 * MS)) == ([10 * MS, 20 * MS], None)
    parts.unfinished, pipeline.is_matte_on = set(), False
    pipeline.submit(pipeline.locate(1, grey(30), 30 * MS))
    assert (len(parts.requested), pipeline.pop_due(900 * MS).scene_ns) == (2, 10 * MS)


def test_a_full_queue_loses_no_frame_and_those_behind_one_that_waits_are_not_due(world):
    pipeline, times_ms = pipeline_of(world, parts := StandIns()), range(1, MAX_WAITING_FRAMES + 1)
    parts.awaited = {4 * MS}
    for t_ms in times_ms:
        pipeline.submit(pipeline.locate(1, grey(t_ms), t_ms * MS))
    assert parts.calls == [("request", t_ms * MS) for t_ms in times_ms]
    assert (pipeline.due(1, 50 * MS), pipeline.due(1, 1000 * MS)) == (3, MAX_WAITING_FRAMES)
    assert [one.scene_ns // MS for one in iter(lambda: pipeline.pop_due(1000 * MS), None)] == [*times_ms]


def test_a_frame_reaches_the_locator_with_its_lens_and_sensors_and_in_its_own_pixel_format(world):
    planes = np.full((72, 64), 128, np.uint8)
    planes[:48] = 235  # white, in video levels
    pixels, sensors = av.VideoFrame.from_ndarray(planes, "yuv420p"), (SensorSample(1, (0, 0.5, 0)),)
    frame = CameraFrame(pixels, 2, lens=LENS, sensors=sensors)
    pipeline = pipeline_of(world, parts := StandIns())
    pipeline.locate(1, frame, 2)
    assert [(one.pixels.format.name, one.size, one.lens, one.sensors) for one in parts.frames] == [
        ("yuv420p", (64, 48), LENS, sensors)
    ]
    assert frame.rgb.shape == (48, 64, 3)
    assert frame.rgb.min() >= 253


def test_one_cameras_sampling_does_not_change_what_another_sees(world):
    """A predictor eases out of its own extrapolation. One that did not extrapolate shows the true pose at once."""
    early, late = WorldPredictor(world), WorldPredictor(world)
    for t_ms in range(0, 101, 10):
        send_pose(world, t_ms, x=t_ms / 1000)
    assert early.sample(150 * MS).placements[0].pose.position[0] > 0.13
    send_pose(world, 110, x=0.1), send_pose(world, 200, x=0.1)
    assert late.sample(160 * MS).placements[0].pose.position[0] == pytest.approx(0.1)
    assert early.sample(160 * MS).placements[0].pose.position[0] > 0.12
