"""The learned matte, with the real models, on figures whose outlines and places are known."""

import threading
from dataclasses import replace

import cv2
import numpy as np
import pytest

from nreal_observer.bridge.imaging.layer import Rectangle
from nreal_observer.bridge.imaging.quality import Quality
from nreal_observer.bridge.matte.learned import models as model_loading
from nreal_observer.bridge.matte.learned import network
from nreal_observer.bridge.matte.learned.crop import Crop
from nreal_observer.bridge.matte.learned.hints import Hints
from nreal_observer.bridge.matte.learned.live import LiveFinder, live_finder
from nreal_observer.bridge.matte.learned.lookahead import HintedPicture, LookaheadFinder
from nreal_observer.bridge.matte.learned.models import PoseModels
from nreal_observer.bridge.matte.learned.tracker import PeopleTracker
from nreal_observer.bridge.matte.model_store import LITE
from nreal_observer.bridge.scene.matte_style import MatteStyle
from nreal_observer.devices.media.frames import CameraFrame
from support.wearer import FRAME_NS, MatteHarness, Person, Room, iou

pytestmark = pytest.mark.usefixtures("models")

WHOLE = Rectangle(0, 0, 640, 360)
ONLY_MODEL = MatteStyle("model")


class CountingModel:
    """Wraps the landmark model, counts its runs, and can hold them up."""

    def __init__(self, model):
        self.runs, self.threads, self.may_run, self._model = 0, set(), threading.Event(), model
        self.may_run.set()

    def infer(self, rgb, crop):
        assert self.may_run.wait(60)
        self.runs += 1
        self.threads.add(threading.current_thread())
        return self._model.infer(rgb, crop)


@pytest.fixture
def counted():
    """A harness, and its landmark model."""
    loaded = PoseModels.load(LITE)
    model = CountingModel(loaded.pose)
    return MatteHarness(ONLY_MODEL, finder=LiveFinder(replace(loaded, pose=model))), model


def walk(harness, people, steps=4, **options):
    """Carries the camera past some people, and returns each picture's IoU."""
    ious = []
    for step in range(steps):
        harness.room = Room(position=(0.04 * step, 1.5, 3.6), target=(0.06 * step, 0.85, 0), plain=(185, 180, 165))
        ious.append(harness.show(people, **options))
    return ious


def test_someone_with_no_headset_is_outlined_from_a_moving_camera_and_placed_by_their_feet():
    harness = MatteHarness(finder=live_finder())
    assert min(walk(harness, [Person(0.3, 0.4)], heads=[])) > 0.8
    assert harness.cutouts[0].standing_at[::2] == pytest.approx((0.3, 0.4), abs=0.25)
    assert (harness.matte.status.method, harness.matte.is_guessing) == ("model", False)


def test_each_of_two_people_has_an_outline_and_the_wearer_takes_the_depth_of_their_head():
    harness = MatteHarness(ONLY_MODEL, finder=live_finder())
    wearer, other = Person(-0.8, -0.6), Person(0.7, 0.5, shirt=(60, 90, 190))
    assert walk(harness, [wearer, other], steps=6, heads=[wearer.head])[-1] > 0.8
    left, right = sorted(cutout.standing_at for cutout in harness.cutouts)
    assert left[::2] == pytest.approx((-0.8, -0.6), abs=0.01)
    assert right[::2] == pytest.approx((0.7, 0.5), abs=0.25)


def test_a_wearer_whom_the_model_does_not_see_gets_the_body_shape_and_a_hint():
    harness = MatteHarness(finder=live_finder())
    walk(harness, [], steps=2, heads=[Person(0).head])
    assert harness.cutouts and harness.matte.is_guessing and "alignment" in harness.matte.status.hint


class ThinFinder(LiveFinder):
    """Gives outlines that are too thin, as the model's are too good on drawn figures to be improved."""

    def outlines(self, *picture, effort):
        found = super().outlines(*picture, effort=effort)
        return [replace(one, mask=cv2.erode(one.mask, np.ones((4, 4)))) for one in found]


@pytest.mark.parametrize("plain", [None, (30, 170, 70)], ids=["learned room", "green screen"])
def test_with_no_setting_a_foreground_mask_adds_what_the_model_misses(plain):
    room, ious = Room(plain=plain), []
    for style in (ONLY_MODEL, MatteStyle()):
        harness = MatteHarness(style, room, ThinFinder(PoseModels.load(LITE)))
        for step in () if plain else range(-3, 0):
            harness.matte.cutouts(room.shoot()[0], step * 7 * FRAME_NS, room.located, [], 0, None)
        ious.append(harness.show([Person(0)]))
    assert ious[0] < 0.9 and ious[1] > 0.95


def test_someone_who_was_learned_as_part_of_the_room_is_still_whole():
    harness = MatteHarness(finder=live_finder())
    assert min(harness.wait(1, [Person(0.3)], heads=[])) > 0.8


def test_the_model_runs_on_another_thread_and_only_where_there_is_content(counted):
    harness, model = counted
    rgb, _ = harness.room.shoot([Person(0.5)])
    assert harness.matte.cutouts(rgb, 0, harness.room.located, [Person(0.5).head], 0, None) == []
    assert model.runs == 0
    harness.show([Person(0.5)])
    assert threading.current_thread() not in model.threads
    before = model.runs
    for _ in range(10):
        harness.show([Person(0.5)], wanted=Rectangle(0, 0, 40, 40))
    assert 1 <= model.runs - before <= 3


def test_at_a_low_quality_optical_flow_carries_the_outline_between_the_models_runs(counted):
    harness, model = counted
    harness.matte.quality = Quality.LOWEST
    harness.show([Person(0)])
    before = model.runs
    assert min(harness.show([Person(0.03 * step)]) for step in range(1, 16)) > 0.72
    assert model.runs - before < 10
    harness.matte.is_behind, before = True, model.runs
    assert min(harness.show([Person(0.45)]) for _ in range(15)) > 0.72
    assert model.runs - before < 4


def test_a_worker_that_falls_behind_skips_the_model_and_still_answers_for_every_picture(counted):
    harness, model = counted
    matte, people = harness.matte, [[Person(0.02 * step)] for step in range(12)]
    shots = [harness.room.shoot(one) for one in people]

    def request(step):
        matte.request_people(CameraFrame(shots[step][0], 0), step * FRAME_NS)

    for step in range(3):
        request(step)
        harness.show(people[step])
    model.may_run.clear()
    before = model.runs
    for step in range(3, 12):
        request(step)
    assert not matte.is_ready(11 * FRAME_NS)
    model.may_run.set()
    assert min(harness.show(one) for one in people[3:]) > 0.72
    assert model.runs - before < 8 and matte.worker_ms > 0


def test_frames_that_wait_in_a_queue_reach_the_tracker_once_each_and_in_order(monkeypatch):
    tracked, harness = [], MatteHarness(ONLY_MODEL, finder=live_finder(must_keep_up=False))
    monkeypatch.setattr(PeopleTracker, "track", lambda self, rgb, t_ns, *_: tracked.append(t_ns // FRAME_NS) or [])
    frames = [CameraFrame(harness.room.empty, step * FRAME_NS) for step in range(12)]
    for step, frame in enumerate(frames):
        harness.matte.request_people(frame, frame.t_ns)
        if step >= 3:
            harness.show()
    for _ in range(3):
        harness.show()
    assert tracked == list(range(12))


def test_a_render_follows_someone_back_from_where_they_are_first_found():
    room, models = Room(), replace(PoseModels.load(LITE), detector=NoProposals())
    shots = [room.shoot([Person(0.03 * step)] * (step >= 2)) for step in range(8)]
    plain = Hints(WHOLE, ONLY_MODEL)
    seeded = replace(plain, wearers=(Crop(340, 175, 340),))
    pictures = [HintedPicture(rgb, at * FRAME_NS, seeded if at == 7 else plain) for at, (rgb, _) in enumerate(shots)]
    finder = LookaheadFinder(models, pictures)
    found = [finder.outlines(*picture, effort=1) for picture in pictures]
    assert list(map(len, found)) == [0, 0, 1, 1, 1, 1, 1, 1]
    assert iou(found[2][0].whole_mask(room.size, 1) > 127, shots[2][1] > 0) > 0.8


class NoProposals:
    def propose(self, rgb, tile):
        return []


def test_opencv_runs_the_model_where_there_is_no_litert(monkeypatch):
    for module in (network, model_loading):
        monkeypatch.setattr(module, "has_litert", lambda: False)
    harness = MatteHarness(ONLY_MODEL, finder=live_finder())
    assert harness.show([Person(0.3)]) > 0.8
    assert harness.matte.status.method == "model"
