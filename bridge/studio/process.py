"""The studio process: opens everything that can fail, then runs the studio."""

import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import NamedTuple

from nreal_observer.bridge.orders import FollowFeed
from nreal_observer.bridge.outputs.encoders import live_encoder
from nreal_observer.bridge.processes import Parent
from nreal_observer.bridge.render.quality import Quality
from nreal_observer.bridge.reports import STATUS_EVERY_S, CameraStatus, Finished, Notice, StudioReady, StudioStatus
from nreal_observer.bridge.settings import PHONE, WEARERS_VIEW, Settings
from nreal_observer.bridge.studio.camera_profile import CameraProfile
from nreal_observer.bridge.studio.compositor import Compositor
from nreal_observer.bridge.studio.director import Director
from nreal_observer.bridge.studio.feed_reader import FeedReader
from nreal_observer.bridge.studio.feed_receiver import FeedReceiver
from nreal_observer.bridge.studio.governor import Governor
from nreal_observer.bridge.studio.phone_source import PhoneSource
from nreal_observer.bridge.studio.pipeline import Pipeline
from nreal_observer.bridge.studio.preview import Previewer
from nreal_observer.bridge.studio.programme import Programme
from nreal_observer.bridge.studio.recording import RecordingInputs
from nreal_observer.bridge.studio.recording_controller import RecordingController
from nreal_observer.bridge.studio.schedule import Schedule
from nreal_observer.bridge.studio.source import LocalSource, Source
from nreal_observer.bridge.studio.stage import Stage
from nreal_observer.bridge.studio.station import Station
from nreal_observer.bridge.studio.studio import IDLE_NS, Studio
from nreal_observer.calibration.board import Anchor
from nreal_observer.calibration.board_files import read_anchor
from nreal_observer.calibration.lens import LensReading
from nreal_observer.calibration.lens_files import read_lens
from nreal_observer.calibration.tracking.detection import Detector
from nreal_observer.calibration.tracking.tracker import Tracker
from nreal_observer.calibration.units import MILLISECOND
from nreal_observer.devices.microphone import Microphone

THREAD_SWITCH_S = 0.0005


class Voice(NamedTuple):
    warn: Callable[[str], None]
    tell: Callable[[str], None]


def run(parent: Parent, settings: Settings, phone_ports: dict[int, int], before: StudioStatus | None) -> None:
    """`before` is the last word of a studio that crashed."""
    anchor = read_anchor(settings.board)
    lenses = [read_lens(camera.lens) if camera.lens else None for camera in settings.cameras]
    ready = StudioReady(Detector(anchor).outline.reshape(-1, 4, 3).tolist(), list(map(_size_of, lenses)))
    voice = _voice(parent)
    # A busy drawing thread would otherwise keep each step of the storing threads waiting for 5 ms.
    sys.setswitchinterval(THREAD_SWITCH_S)
    schedule = Schedule(settings, before.began_ns if before else None)
    if not settings.cameras:
        _run_without_camera(parent, schedule, Stage(), ready)
        parent.report(Finished())
        return
    poses = FeedReader(len(settings.cameras), voice.warn)
    with ExitStack() as stack:
        threading.Thread(target=live_encoder, daemon=True).start()  # so that the first recording need not wait
        stations = []
        for number, lens in enumerate(lenses, 1):
            own_voice = _voice(parent, f"Camera {number}: ") if len(lenses) > 1 else voice
            earlier = before.cameras[number - 1] if before and before.cameras else None
            source = _source(settings, number, lens, phone_ports, earlier, own_voice)
            stack.callback(source.close)
            stations.append(_station(stack, settings, number, source, anchor, lens, poses, own_voice))
            if earlier and earlier.delay_ms != stations[-1].profile.delay_ns / MILLISECOND:
                stations[-1].profile.set_delay(round(earlier.delay_ms * MILLISECOND), earlier.delay_error_ms)
        if any(station.source.is_live for station in stations):
            for file in (one.source for one in stations if isinstance(one.source, LocalSource)):
                file.keep_pace_with_live_cameras()
        previewer = stack.enter_context(closing(Previewer(parent.report)))
        programme = stack.enter_context(closing(Programme(settings, stations[0].source.rate, previewer, voice.warn)))
        if before and before.cameras:
            programme.switch(before.programme, before.inset)
            for station in stations:
                station.pipeline.matte = before.matte
        governor = Governor(Quality[settings.quality.upper()] if settings.quality else None)
        director = Director(stations, poses, programme, previewer, governor, voice.tell)
        inputs = RecordingInputs(settings, anchor, stations, voice.warn)
        recordings = RecordingController(inputs, programme, schedule, parent.report)
        Studio(parent, stations, poses, director, recordings, schedule).run(ready)
    parent.report(Finished())


def _voice(parent: Parent, prefix: str = "") -> Voice:
    return Voice(
        lambda text: parent.report(Notice(prefix + text)),
        lambda text: parent.report(Notice(prefix + text, is_warning=False)),
    )


def _size_of(lens: LensReading | None) -> tuple[int, int] | None:
    return (lens.width, lens.height) if lens and lens.width and lens.height else None


def _source(
    settings: Settings,
    number: int,
    lens: LensReading | None,
    phone_ports: dict[int, int],
    earlier: CameraStatus | None,
    voice: Voice,
) -> Source:
    spec = settings.cameras[number - 1].source
    if spec == PHONE:
        return PhoneSource(phone_ports[number], number, voice.warn)
    return LocalSource(spec, number, _size_of(lens), earlier.position_ns if earlier else 0, voice.warn)


def _station(
    stack: ExitStack,
    settings: Settings,
    number: int,
    source: Source,
    anchor: Anchor,
    lens: LensReading | None,
    feed: FeedReader,
    voice: Voice,
) -> Station:
    choice = settings.cameras[number - 1]
    if lens and lens.note:
        voice.warn(lens.note)
    has_microphone = settings.microphone and number == 1
    microphone = stack.enter_context(closing(Microphone(str(settings.microphone)))) if has_microphone else None
    # A phone chooses its own picture, and may change it in mid-take, so a lens that does not fit is no error.
    tracker = Tracker(anchor, lens, voice.warn, lens_must_fit=choice.source != PHONE)
    profile = CameraProfile(tracker, lens, choice.delay_ns, *voice)
    stack.callback(profile.save)
    compositor = stack.enter_context(closing(Compositor(settings.scene, voice.warn)))
    pipeline = Pipeline(compositor, feed.stages[number - 1])
    is_real = choice.source != WEARERS_VIEW
    return Station(number, source, microphone, tracker if is_real else None, profile, pipeline, voice.warn)


def _run_without_camera(parent: Parent, schedule: Schedule, stage: Stage, ready: StudioReady) -> None:
    status_due = 0.0
    with closing(FeedReceiver(stage.apply)) as feed:
        while not parent.stopping and not schedule.is_over_by(now_ns := time.perf_counter_ns()):
            for order in parent.orders():
                if isinstance(order, FollowFeed):
                    feed.follow(order.port)
                    parent.report(ready)
            if feed.is_following:
                schedule.poll(stage, now_ns)
            feed.receive_for(IDLE_NS)
            if time.monotonic() >= status_due:
                status_due = time.monotonic() + STATUS_EVERY_S
                stage.forget_before(now_ns)
                parent.report(StudioStatus(began_ns=schedule.began_ns))
