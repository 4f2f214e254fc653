"""Drives the frame pipeline in real time: it feeds in the cameras' frames, and sends the programme on."""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import replace
from typing import NamedTuple

from nreal_observer.bridge.ipc.commands import SetProgramme, camera_preview
from nreal_observer.bridge.ipc.events import StudioStatus
from nreal_observer.bridge.pipeline.frame_pipeline import MAX_WAITING_FRAMES, FramePipeline, LocatedFrame
from nreal_observer.bridge.studio.adaptive_quality import AdaptiveQuality, LoadSample
from nreal_observer.bridge.studio.channel import CameraChannel
from nreal_observer.bridge.studio.feed_receiver import FeedQueue
from nreal_observer.bridge.studio.preview import MONITOR, Previewer
from nreal_observer.bridge.studio.programme import Programme
from nreal_observer.bridge.studio.recording_controller import RecordingController
from nreal_observer.bridge.studio.run_window import RunWindow
from nreal_observer.bridge.studio.source import DRAW_WITHIN_NS
from nreal_observer.bridge.studio.tracking_thread import TrackingThread
from nreal_observer.bridge.take.records import WEARER, QualityChanged
from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.devices.media.frames import CameraFrame

IDLE_NS = 20 * MILLISECOND  # the longest wait when there is only one thing to wait for
BEHIND_FRAMES = 2  # with so many waiting, the matte does the least that it can
POLL_NS = 2 * MILLISECOND  # the wait for each of several things
MAX_AHEAD = 3  # frames. The tracking then has work for as long as one is drawn, and any backlog stays with the camera


class _Locating(NamedTuple):
    """When the tracking began and ended its work on a frame."""

    from_ns: int
    until_ns: int


class FrameProcessor:
    """The drawing thread's work on frames. They have been stored in the take before they get here.

    Every camera is located all the time, so that a cut finds it ready. A camera that is off air is drawn only while
    someone watches its preview.
    """

    def __init__(
        self,
        pipeline: FramePipeline,
        channels: Sequence[CameraChannel],
        feed: FeedQueue,
        *,
        tracking: TrackingThread,
        stand_in: CameraChannel | None,
        programme: Programme,
        previewer: Previewer,
        recordings: RecordingController,
        run_window: RunWindow,
        quality: AdaptiveQuality,
        inform: Callable[[str], None],
    ) -> None:
        self._pipeline = pipeline
        self._channels = channels
        self._by_number = {one.number: one for one in (*channels, stand_in) if one}
        self._feed = feed
        self._tracking = tracking
        self._programme = programme
        self._previewer = previewer
        self._recordings = recordings
        self._run_window = run_window
        self._quality = quality
        self._inform = inform
        self._is_live = any(channel.source.is_live for channel in channels)
        # By camera: the frames that the tracking has, and the times of those in the pipeline's queue.
        self._locating: dict[int, deque[Future[tuple[LocatedFrame, _Locating]]]] = defaultdict(deque)
        self._located: dict[int, deque[_Locating]] = defaultdict(deque)

    def step(self) -> None:
        """Gives the tracking new frames, and then composites one that is due, or else waits briefly for either."""
        pipeline, leader = self._pipeline, self._by_number[self._programme.leader]
        channels = self._channels if leader in self._channels else [*self._channels, leader]
        self._feed.apply_entries()
        self._queue_located_frames()
        now_ns = time.perf_counter_ns()
        is_waiting = any(map(self._under_way, self._by_number.values()))
        ready = [channel for channel in channels if self._has_room(channel, now_ns)]
        for channel in ready:
            is_idle = not is_waiting and not any(other.pending for other in channels)
            channel.fetch((IDLE_NS if len(channels) == 1 else POLL_NS) * is_idle / SECOND)
            channel.has_ended = channel.is_exhausted and not self._under_way(channel)
        playing = [channel for channel in channels if not channel.has_ended]
        if playing and leader.has_ended:
            self._recordings.cut(SetProgramme(playing[0].number, None))
        times_ns = {channel: channel.time_of(channel.pending) for channel in channels if channel.pending}
        # Files stay in step. Live cameras take turns, or a phone's backlog would hold the others up.
        if self._is_live:
            turns = list(times_ns)
        else:
            is_known = all(one.pending or one.is_exhausted or one in ready for one in channels)
            turns = sorted(times_ns, key=times_ns.__getitem__)[:is_known]
        turns = [channel for channel in turns if channel in ready]
        for channel in turns:
            self._start_locating(channel, times_ns[channel])
        if located := pipeline.pop_due(time.perf_counter_ns()):
            self._composite(located)
        elif not turns and (is_waiting or not playing):
            self._feed.wait_for_entry(POLL_NS if is_waiting else IDLE_NS)

    def describe(self, status: StudioStatus) -> StudioStatus:
        """Adds the programme's part to a status. Any thread may call it."""
        programme, cut = self._programme, self._programme.cut
        return replace(
            status,
            programme=cut.camera,
            inset=cut.inset,
            headset=cut.headset,
            camera_after_take=programme.camera_after_take,
            is_camera_absent=not self._by_number[programme.leader].locator.is_tracking,
            matte=programme.is_matte_on,
            hides_anchor=programme.hides_anchor,
            quality=self._quality.quality.name.lower(),
            is_quality_lowered=self._quality.is_lowered,
            outputs=programme.output_statuses(),
        )

    def _under_way(self, channel: CameraChannel) -> int:
        """Returns how many of a camera's frames have been given to the tracking, and are not drawn yet."""
        return len(self._locating[channel.number]) + self._pipeline.waiting(channel.number)

    def _ahead(self, channel: CameraChannel, now_ns: int) -> int:
        """Returns how many of those wait for the tracking or the drawing, and not for poses, content or people."""
        return len(self._locating[channel.number]) + self._pipeline.due(channel.number, now_ns)

    def _has_room(self, channel: CameraChannel, now_ns: int) -> bool:
        return self._under_way(channel) < MAX_WAITING_FRAMES and self._ahead(channel, now_ns) < MAX_AHEAD

    def _start_locating(self, channel: CameraChannel, t_ns: int) -> None:
        def locate() -> tuple[LocatedFrame, _Locating]:
            assert frame
            started_ns = time.perf_counter_ns()
            return self._pipeline.locate(channel.number, frame, t_ns), _Locating(started_ns, time.perf_counter_ns())

        frame, channel.pending = channel.pending, None
        if not self._run_window.is_over_by(t_ns):
            self._pipeline.hides_anchor = self._programme.hides_anchor
            self._locating[channel.number].append(self._tracking.submit(locate))
        channel.on_frame_submitted(t_ns, is_queue_empty=not self._under_way(channel))

    def _queue_located_frames(self) -> None:
        for number, results in self._locating.items():
            while results and results[0].done():
                channel, (located, locating) = self._by_number[number], results.popleft().result()
                channel.matte.is_behind = self._is_live and channel.source.waiting >= BEHIND_FRAMES
                self._pipeline.submit(located)
                self._located[number].append(locating)

    def _composite(self, located: LocatedFrame) -> None:
        channel, locating = self._by_number[located.camera], self._located[located.camera].popleft()
        channel.drawing_ns, started_ns = located.scene_ns, time.perf_counter_ns()
        channel.store_background()
        if shown := self._show(located):
            now_ns = time.perf_counter_ns()
            channel.add_latency(now_ns - located.frame.t_ns - (started_ns - locating.until_ns))
            locating_ns = locating.until_ns - locating.from_ns
            self._adapt_quality(channel, now_ns, locating_ns=locating_ns, drawing_ns=now_ns - started_ns)
            self._recordings.on_picture(shown)
        channel.on_frame_drawn(located.scene_ns, is_queue_empty=not self._under_way(channel))

    def _show(self, located: LocatedFrame) -> CameraFrame | None:
        """Composites a frame for those who need it. Returns the programme's frame, if this camera clocks it."""
        pipeline, previewer, camera = self._pipeline, self._previewer, located.camera
        cut = self._programme.cut  # it is read once, as another thread makes the cuts
        is_on_air, is_leader = cut.camera == camera != WEARER, self._programme.leader_of(cut) == camera
        is_previewed = previewer.is_due(camera_preview(camera))
        if not (is_leader or is_previewed):
            return None
        pipeline.quality, pipeline.is_matte_on = self._quality.quality, self._programme.is_matte_on
        pipeline.headset = cut.headset
        composite = pipeline.composite(located, draws=is_on_air or is_previewed)
        if is_previewed:
            # The inset and the logo will be drawn on the pixels of the camera on air.
            clean = replace(composite, rgb=composite.rgb.copy()) if is_on_air else composite
            previewer.offer(camera_preview(camera), pipeline.with_aids(clean))
        if not is_leader:
            return None
        frame, composite = pipeline.programme_frame(composite, wearer_view=cut.camera == WEARER, inset=cut.inset)
        shown = self._programme.show(frame)
        if previewer.is_due(MONITOR):
            previewer.offer(MONITOR, pipeline.with_aids(composite))
        return shown

    def _adapt_quality(self, channel: CameraChannel, now_ns: int, *, locating_ns: int, drawing_ns: int) -> None:
        before, source = self._quality.quality, channel.source
        waiting = source.waiting + max(self._ahead(channel, now_ns) - 1, 0)
        # A phone's frames wait undecoded, so a recording has room for far more of them.
        max_waiting = float(source.rate) * DRAW_WITHIN_NS / SECOND if source.send_buffer and source.is_recording else 0
        busy_ns = max(locating_ns, drawing_ns)
        load = LoadSample(now_ns, waiting, busy_ns=busy_ns, drawing_ns=drawing_ns, max_waiting=max_waiting)
        self._quality.on_frame(load, period_ns=SECOND / float(source.rate))
        if (quality := self._quality.quality) != before:
            t_ns = channel.drawing_ns or now_ns
            self._recordings.on_quality(QualityChanged(t_ns, quality.name.lower(), self._quality.is_lowered))
        if quality < before:
            self._inform(
                f"The render quality is lowered to {quality.name.lower()}, to keep up with the camera. "
                "A take loses nothing by that, and 'render' draws it at the best."
            )
        elif quality > before:
            self._inform(f"The render quality is raised to {quality.name.lower()}.")
