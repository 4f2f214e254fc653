"""The studio: takes each picture, waits for the poses around it, composes it and records it."""

import time
from contextlib import ExitStack, closing
from functools import partial

from nreal_observer.bridge.outputs.recorder import Recorder
from nreal_observer.bridge.processes import Parent
from nreal_observer.bridge.render.renderer import Renderer
from nreal_observer.bridge.reports import STATUS_EVERY_S, Finished, Notice, StudioReady, StudioStatus
from nreal_observer.bridge.settings import NO_CAMERA, Settings
from nreal_observer.bridge.studio.content import Content
from nreal_observer.bridge.studio.feed_reader import FeedReader
from nreal_observer.bridge.studio.pipeline import Pipeline
from nreal_observer.bridge.studio.stage import Stage
from nreal_observer.bridge.studio.tally import Tally
from nreal_observer.calibration.board_files import read_anchor
from nreal_observer.calibration.lens_files import read_lens
from nreal_observer.calibration.tracking.solve import Located
from nreal_observer.calibration.tracking.tracker import Tracker
from nreal_observer.calibration.units import MILLISECOND, SECOND
from nreal_observer.devices.cameras.camera import Picture
from nreal_observer.devices.cameras.capture import Capture, open_camera

POSE_DELAY_NS = 70 * MILLISECOND  # two of a stock app's samples, so that one has come from after the picture
IDLE_NS = 20 * MILLISECOND
LATEST_PICTURE_NS = 5 * SECOND  # how late a live camera's picture can be
# A headset is ready a moment after its first pose, by when its other objects have theirs; or without one.
AFTER_FIRST_POSE_NS, AFTER_LOGIN_NS = 200 * MILLISECOND, 2 * SECOND


def run(parent: Parent, settings: Settings, feed_port: int) -> None:
    anchor = read_anchor(settings.board)
    lens = read_lens(settings.lens) if settings.lens else None
    content = Content(settings.scene)
    for warning in [*content.warnings, *([lens.note] if lens and lens.note else [])]:
        parent.report(Notice(warning))
    with ExitStack() as stack:
        feed = stack.enter_context(closing(FeedReader(feed_port)))
        if settings.camera == NO_CAMERA:
            _run_without_camera(parent, settings, feed)
        else:
            size = (lens.width, lens.height) if lens and lens.width and lens.height else None
            capture = stack.enter_context(closing(Capture(partial(open_camera, settings.camera, size))))
            renderer = stack.enter_context(closing(Renderer()))
            pipeline = Pipeline(Tracker(anchor, lens, lambda text: parent.report(Notice(text))), content, renderer)
            Studio(parent, settings, feed, capture, pipeline).run()
    parent.report(Finished())


def _headset_is_ready(stage: Stage, t_ns: int) -> bool:
    waits = ((stage.first_pose_ns, AFTER_FIRST_POSE_NS), (stage.first_headset_ns, AFTER_LOGIN_NS))
    return any(since_ns is not None and t_ns >= since_ns + wait_ns for since_ns, wait_ns in waits)


def _run_without_camera(parent: Parent, settings: Settings, feed: FeedReader) -> None:
    parent.report(StudioReady())
    started_ns = None
    while not parent.stopping:
        list(parent.orders())
        now_ns = time.perf_counter_ns()
        feed.read_until(now_ns + IDLE_NS)
        feed.stage.forget_before(now_ns)
        if started_ns is None and (not settings.wait_for_headset or _headset_is_ready(feed.stage, now_ns)):
            started_ns = now_ns
        if started_ns is not None and settings.duration_s and now_ns - started_ns >= settings.duration_s * SECOND:
            return


class Studio:
    def __init__(
        self, parent: Parent, settings: Settings, feed: FeedReader, capture: Capture, pipeline: Pipeline
    ) -> None:
        self._parent = parent
        self._settings = settings
        self._feed = feed
        self._capture = capture
        self._pipeline = pipeline
        self._tally = Tally()
        self._recorder: Recorder | None = None
        self._started_ns: int | None = None
        self._status_due = 0.0
        self._was_lost = False

    def run(self) -> None:
        self._parent.report(StudioReady())
        # A file would be used up by the wait. A live camera is read all along, or its pictures would go stale.
        while not self._capture.is_live and self._is_waiting(time.perf_counter_ns()) and self._keep_house():
            self._feed.read_until(time.perf_counter_ns() + IDLE_NS)
        self._capture.start()
        try:
            while self._keep_house():
                self._step()
        except EOFError:
            pass
        finally:
            self._parent.report(self._status())
            if self._recorder:
                self._parent.report(self._recorder.finish())

    def _step(self) -> None:
        picture = self._capture.next(IDLE_NS / SECOND)
        if picture:
            self._compose(picture)
            return
        self._feed.read_until(0)
        if self._capture.is_live:
            settled_ns = time.perf_counter_ns() - LATEST_PICTURE_NS
            self._feed.stage.forget_before(settled_ns)
            self._end_if_due(settled_ns)
            if self._recorder:
                self._recorder.hold_until(settled_ns)

    def _compose(self, picture: Picture) -> None:
        self._end_if_due(picture.t_ns)
        self._feed.read_until(picture.t_ns + POSE_DELAY_NS)
        location = self._pipeline.compose(picture, self._feed.stage)
        self._feed.stage.forget_before(picture.t_ns)
        if complaint := self._tally.count(location, picture.t_ns, time.perf_counter_ns()):
            self._parent.report(Notice(complaint))
        if self._started_ns is None and not self._is_waiting(picture.t_ns):
            self._started_ns = picture.t_ns
            if self._settings.record:
                self._recorder = Recorder(self._settings.record, self._capture.rate)
        if self._recorder:
            self._recorder.add(picture)

    def _is_waiting(self, t_ns: int) -> bool:
        return self._settings.wait_for_headset and not _headset_is_ready(self._feed.stage, t_ns)

    def _end_if_due(self, t_ns: int) -> None:
        duration_s = self._settings.duration_s
        # The millisecond allows for rounding in a file's own times.
        if duration_s and self._started_ns is not None and t_ns - self._started_ns > duration_s * SECOND - MILLISECOND:
            raise EOFError

    def _keep_house(self) -> bool:
        """Reports, and says whether to go on."""
        list(self._parent.orders())
        lost_because = self._capture.lost_because
        if lost_because and not self._was_lost:
            self._parent.report(Notice(f"The camera {self._capture.name} was lost ({lost_because}). Trying again."))
        self._was_lost = lost_because is not None
        if time.monotonic() >= self._status_due:
            self._status_due = time.monotonic() + STATUS_EVERY_S
            self._parent.report(self._status())
        return not self._parent.stopping

    def _status(self) -> StudioStatus:
        tally, now_ns = self._tally, time.perf_counter_ns()
        located = tally.location if isinstance(tally.location, Located) else None
        problem: str | None
        if self._capture.lost_because:
            problem = f"lost: {self._capture.lost_because}"
        elif self._is_waiting(now_ns):
            problem = "waiting for a headset"
        elif tally.location is None:
            problem = "waiting for the first picture"
        else:
            problem = None if isinstance(tally.location, Located) else f"not located: {tally.location.reason}"
        return StudioStatus(
            camera=self._capture.name,
            problem=problem,
            markers=located.markers if located else 0,
            error_px=located.error_px if located else 0.0,
            fps=tally.fps(now_ns),
            frames=tally.frames,
            located=tally.located,
            dropped=self._capture.dropped,
            recorded_s=self._recorder.seconds if self._recorder else None,
        )
