"""The studio process: opens everything that can fail, then runs the studio."""

import time
from contextlib import ExitStack, closing

from nreal_observer.bridge.processes import Parent
from nreal_observer.bridge.render.renderer import Renderer
from nreal_observer.bridge.reports import Finished, Notice, StudioReady
from nreal_observer.bridge.settings import NO_CAMERA, PHONE, Settings
from nreal_observer.bridge.studio.content import Content
from nreal_observer.bridge.studio.feed_reader import FeedReader
from nreal_observer.bridge.studio.phone_source import PhoneSource
from nreal_observer.bridge.studio.pipeline import Pipeline
from nreal_observer.bridge.studio.preview import Previewer
from nreal_observer.bridge.studio.schedule import Schedule
from nreal_observer.bridge.studio.source import LocalSource, Source
from nreal_observer.bridge.studio.studio import IDLE_NS, Studio
from nreal_observer.calibration.board_files import read_anchor
from nreal_observer.calibration.lens_files import read_lens
from nreal_observer.calibration.tracking.detection import Detector
from nreal_observer.calibration.tracking.tracker import Tracker
from nreal_observer.devices.microphone import Microphone


def run(parent: Parent, settings: Settings, feed_port: int, phone_port: int) -> None:
    def warn(text: str) -> None:
        parent.report(Notice(text))

    anchor = read_anchor(settings.board)
    lens = read_lens(settings.lens) if settings.lens else None
    content = Content(settings.scene, warn)
    if lens and lens.note:
        warn(lens.note)
    size = (lens.width, lens.height) if lens and lens.width and lens.height else None
    ready = StudioReady(Detector(anchor).outline.reshape(-1, 4, 3).tolist(), size)

    with ExitStack() as stack:
        feed = stack.enter_context(closing(FeedReader(feed_port)))
        if settings.camera == NO_CAMERA:
            parent.report(ready)
            _run_without_camera(parent, Schedule(settings, feed.stage), feed)
        else:
            source: Source = (
                PhoneSource(phone_port, warn) if settings.camera == PHONE else LocalSource(settings.camera, size, warn)
            )
            stack.callback(source.close)
            microphone = stack.enter_context(closing(Microphone(settings.microphone))) if settings.microphone else None
            # A phone chooses its own picture, and may change it in mid-take, so a lens that does not fit is no error.
            tracker = Tracker(anchor, lens, warn, lens_must_fit=settings.camera != PHONE)
            pipeline = Pipeline(tracker, content, stack.enter_context(closing(Renderer())))
            previewer = stack.enter_context(closing(Previewer(parent.report)))
            parent.report(ready)
            Studio(parent, settings, feed, source, microphone, pipeline, previewer).run()
    parent.report(Finished())


def _run_without_camera(parent: Parent, schedule: Schedule, feed: FeedReader) -> None:
    while not parent.stopping and not schedule.is_over_by(now_ns := time.perf_counter_ns()):
        list(parent.orders())
        schedule.begins_at(now_ns)
        feed.read_until(now_ns + IDLE_NS)
        feed.forget_before(now_ns)
