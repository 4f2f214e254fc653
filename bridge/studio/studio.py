"""The studio: it puts the live parts together, and runs the drawing thread."""

import queue
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from nreal_observer.bridge.content.app_view_source import AppViewSource
from nreal_observer.bridge.content.background_loader import BackgroundLoader
from nreal_observer.bridge.content.mesh_source import MeshSource
from nreal_observer.bridge.graphics.paper import Paper
from nreal_observer.bridge.imaging.logo import Logo
from nreal_observer.bridge.imaging.quality import Quality
from nreal_observer.bridge.ipc import commands
from nreal_observer.bridge.ipc.events import STATUS_EVERY_S, CameraStatus, MapSaved, Notice, StudioReady, StudioStatus
from nreal_observer.bridge.ipc.processes import DeferredCommand, Parent, run_on
from nreal_observer.bridge.ipc.settings import PHONE, WEARERS_VIEW, CameraChoice, Settings
from nreal_observer.bridge.matte.learned.live import live_finder
from nreal_observer.bridge.matte.person_matte import PersonMatte
from nreal_observer.bridge.paint_out.anchor_hider import AnchorHider
from nreal_observer.bridge.pipeline.frame_pipeline import FramePipeline
from nreal_observer.bridge.pipeline.stages import CameraStages
from nreal_observer.bridge.pipeline.upright import Uprighter
from nreal_observer.bridge.streaming.viewer_feed import ViewerFeed
from nreal_observer.bridge.studio.adaptive_quality import AdaptiveQuality
from nreal_observer.bridge.studio.app_receiver import AppReceiver
from nreal_observer.bridge.studio.camera_profile import CameraProfile
from nreal_observer.bridge.studio.channel import CameraChannel
from nreal_observer.bridge.studio.control_loop import ControlLoop
from nreal_observer.bridge.studio.disk import new_file
from nreal_observer.bridge.studio.feed_receiver import FeedQueue
from nreal_observer.bridge.studio.frame_processor import IDLE_NS, FrameProcessor
from nreal_observer.bridge.studio.live_locator import LiveLocator
from nreal_observer.bridge.studio.phone_source import PhoneSource
from nreal_observer.bridge.studio.preview import Previewer
from nreal_observer.bridge.studio.programme import Programme
from nreal_observer.bridge.studio.recording import RecordingInputs
from nreal_observer.bridge.studio.recording_controller import RecordingController
from nreal_observer.bridge.studio.run_window import RunWindow
from nreal_observer.bridge.studio.scene_loader import SceneLoader
from nreal_observer.bridge.studio.source import LocalSource, Source
from nreal_observer.bridge.studio.tracking_thread import TrackingThread
from nreal_observer.bridge.studio.tripod_memory import TripodMemory
from nreal_observer.bridge.studio.view_requests import LiveViewRequester
from nreal_observer.bridge.studio.worker import Worker
from nreal_observer.bridge.take.records import WEARER, Cut
from nreal_observer.bridge.world.predictor import WorldPredictor
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.calibration.geometry.lens import Lens, LensReading
from nreal_observer.calibration.markers.board import Anchor, MarkerBoard
from nreal_observer.calibration.markers.board_writer import save_map
from nreal_observer.calibration.tracking.online.mounting import AnchorMounting
from nreal_observer.calibration.tracking.online.tracker import Tracker
from nreal_observer.devices.app_view.layers import Frustum
from nreal_observer.devices.capture.microphone import Microphone

WARM_UP_AFTER_NS = 2 * SECOND  # while the QR code is being scanned; a phone that was waiting for us comes first
FORGET_EVERY_NS = 500 * MILLISECOND


class Studio:
    """Opens the cameras and outputs, and then runs the drawing thread, which owns the OpenGL contexts and the world."""

    def __init__(
        self,
        stack: ExitStack,
        parent: Parent,
        settings: Settings,
        *,
        anchor: Anchor,
        lenses: Sequence[LensReading | None],
        phone_ports: dict[int, int],
        run_window: RunWindow,
        before: StudioStatus | None,
    ) -> None:
        """`stack` closes what is opened here. `before` is the last status of a studio that crashed."""
        self._parent = parent
        self._settings = settings
        self._run_window = run_window
        warn, tell = self._notifiers("")
        self._feed = FeedQueue(warn)
        # Jobs for the drawing thread. Each is a scene edit or a command, and unanswered commands are limited.
        self._jobs: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._file_worker = Worker("Saving a file", warn)
        stack.callback(self._file_worker.finish)
        self._tracking = TrackingThread()
        self._mounting = AnchorMounting(settings.is_anchor_on_wall, warn)
        earlier = before.cameras if before and before.cameras else [None] * len(lenses)
        channels = self._channels = [
            self._open_camera(stack, number, anchor, lens, phone_ports.get(number), earlier[number - 1])
            for number, lens in enumerate(lenses, 1)
        ]
        # A phone may come late or never, and the wearer's view must not wait for it.
        stand_in = self._open_camera(stack, WEARER, anchor, None, None, None) if 1 in phone_ports else None
        self._with_stand_in = [*channels, stand_in] if stand_in else channels
        stack.callback(self._tracking.close)  # before the cameras' profiles are saved
        self._is_live = any(channel.source.is_live for channel in channels)
        for channel in channels:
            if self._is_live and isinstance(channel.source, LocalSource):
                channel.source.keep_pace_with_live_cameras()
        self._quality = AdaptiveQuality(Quality[settings.quality.upper()] if settings.quality else None)
        self._meshes: dict[int, MeshSource] = {}
        self._sources: dict[int, AppViewSource] = {}
        self._requesters: list[LiveViewRequester] = []
        apps = self._apps = stack.enter_context(closing(AppReceiver(settings, warn)))
        previewer = stack.enter_context(closing(Previewer(parent.send)))
        viewers = stack.enter_context(closing(ViewerFeed(parent.send, warn)))
        programme = stack.enter_context(closing(Programme(settings, channels[0].source.rate, previewer, viewers, warn)))
        self._programme = programme
        if before and before.cameras:
            programme.cut = Cut(0, before.programme, before.inset, before.headset)
            programme.camera_after_take = before.camera_after_take
            programme.is_matte_on, programme.hides_anchor = before.matte, before.hides_anchor
        pipeline = self._open_pipeline(stack, anchor)
        inputs = RecordingInputs(settings, anchor, channels, warn, has_apps=lambda: apps.has_senders)
        recordings = self._recordings = RecordingController(inputs, programme, run_window, stand_in)
        self._processor = FrameProcessor(
            pipeline,
            channels,
            self._feed,
            tracking=self._tracking,
            stand_in=stand_in,
            programme=programme,
            previewer=previewer,
            recordings=recordings,
            run_window=run_window,
            quality=self._quality,
            inform=tell,
        )
        mattes = [channel.matte for channel in channels]
        scenes = SceneLoader(
            pipeline, mattes, on_loaded=recordings.set_scene, on_drawing_thread=self._jobs.put, warn=warn
        )
        self._control = ControlLoop(
            parent,
            channels,
            (self._feed.add, self._tracking.on_feed_entry, apps.on_feed_entry, recordings.on_feed_entry),
            describe=self._describe,
            programme=programme,
            previewer=previewer,
            recordings=recordings,
            run_window=run_window,
            load_scene=scenes.load,
            on_camera_command=self._start_command,
        )
        self._tracking_poll: Future[None] | None = None
        self._tracking_poll_due = 0.0
        self._forgotten_ns = 0
        self._warm_up_ns: int | None = None

    def run(self, ready: StudioReady, deferred: Sequence[DeferredCommand]) -> None:
        is_crash = False
        try:
            # If the relay cannot start, no recording must have been begun, least of all over an earlier one.
            if self._control.connect(deferred):
                server = self._apps.server
                self._apps.start(self._recordings.on_app_item, self._repeat_requests)
                self._parent.send(replace(ready, view_port=server.port, cast_ports=server.cast_ports))
                self._control.start()
                self._prepare()
                self._draw_until_done()
            if self._control.failure:
                raise self._control.failure
        except Exception as error:
            is_crash = not isinstance(error, UserError)
            raise
        finally:
            self._control.close(is_crash=is_crash)

    def _notifiers(self, prefix: str) -> tuple[Callable[[str], None], Callable[[str], None]]:
        """Returns the functions that show the user a warning, and a plain notice."""
        send = self._parent.send
        return lambda text: send(Notice(prefix + text)), lambda text: send(Notice(prefix + text, is_warning=False))

    def _camera_notifiers(self, number: int) -> tuple[Callable[[str], None], Callable[[str], None]]:
        return self._notifiers(f"Camera {number}: " if len(self._settings.cameras) > 1 else "")

    def _open_camera(
        self,
        stack: ExitStack,
        number: int,
        anchor: Anchor,
        lens: LensReading | None,
        phone_port: int | None,
        earlier: CameraStatus | None,
    ) -> CameraChannel:
        settings = self._settings
        choice = CameraChoice(WEARERS_VIEW) if number == WEARER else settings.cameras[number - 1]
        warn, tell = self._camera_notifiers(number)
        source: Source
        if phone_port is not None:
            source = PhoneSource(phone_port, number, warn)
        else:
            source = LocalSource(choice.source, number, size_of(lens), earlier.position_ns if earlier else 0, warn)
        stack.callback(source.close)
        if lens and lens.note:
            warn(lens.note)
        has_microphone = settings.microphone and number == 1
        microphone = (
            stack.enter_context(closing(Microphone(str(settings.microphone), warn))) if has_microphone else None
        )
        # A phone chooses its own picture, and may change it in mid-take, so a lens that does not fit is no error.
        tracker = Tracker(
            anchor, lens, warn, lens_must_fit=choice.source != PHONE, name=f"camera {number}", mounting=self._mounting
        )
        typed_for = choice.device if choice.is_delay_remembered else None
        profile = CameraProfile(
            tracker, lens, None if typed_for else choice.delay_ns, warn, tell, self._file_worker.submit
        )
        if typed_for and choice.delay_ns is not None:
            profile.restore_typed_delay(typed_for, choice.delay_ns)
        stack.callback(profile.save)
        if earlier and earlier.delay_ms != profile.delay_ns / MILLISECOND:
            profile.set_delay(round(earlier.delay_ms * MILLISECOND), earlier.delay_error_ms)
        tripod = TripodMemory(tracker, anchor, warn, self._file_worker.submit)
        locator = LiveLocator(
            number, None if choice.source == WEARERS_VIEW else tracker, profile, tripod, self._tracking.world, warn
        )
        matte = PersonMatte(
            settings.scene.matte, warn, live_finder(must_keep_up=source.is_live or len(settings.cameras) > 1)
        )
        return CameraChannel(
            number, source, microphone=microphone, profile=profile, locator=locator, matte=matte, warn=warn
        )

    def _open_pipeline(self, stack: ExitStack, anchor: Anchor) -> FramePipeline:
        settings, stages = self._settings, {}
        for channel in self._channels:
            warn, _ = self._camera_notifiers(channel.number)
            # A played file can wait for a model, so that none of its frames lacks the object.
            loader = BackgroundLoader(Worker("Loading a model", warn).submit) if self._is_live else None
            meshes = stack.enter_context(closing(MeshSource(settings.scene, warn, loader)))
            self._meshes[channel.number] = meshes
        for channel in self._with_stand_in:
            warn, _ = self._camera_notifiers(channel.number)
            source = self._sources[channel.number] = self._open_content(channel, self._meshes[channel.number or 1])
            predictor = WorldPredictor(self._feed.world)
            hider = (
                AnchorHider(anchor, Worker("Hiding the anchor", warn).submit) if self._is_live else AnchorHider(anchor)
            )
            stages[channel.number] = CameraStages(
                channel.locator, predictor, channel.matte, source, hider, uprighter=Uprighter(warn), paper=Paper(anchor)
            )
        logo = Logo(settings.logo, settings.logo_corner) if settings.logo else None
        return FramePipeline(stages, settings.scene, self._quality.quality, logo=logo)

    def _open_content(self, channel: CameraChannel, meshes: MeshSource) -> AppViewSource:
        def on_fallback(headset: str) -> None:
            text = f"The pictures of headset {headset} have stopped or come too late, so its meshes are shown."
            self._parent.send(Notice(text))

        world, requester = self._feed.world, None
        if self._settings.uses_app_view:
            requester = LiveViewRequester(self._apps, world, channel, self._programme)
            self._requesters.append(requester)
        return AppViewSource(meshes, world, self._apps.histories, requester=requester, on_fallback=on_fallback)

    def _repeat_requests(self, now_ns: int) -> None:
        for requester in self._requesters:
            requester.repeat(now_ns)

    def _describe(self, status: StudioStatus) -> StudioStatus:
        """Adds the programme and the apps' pictures to a status. The control thread calls it."""
        leader = self._programme.leader
        channel, cast_view = self._channels[(leader or 1) - 1], None
        if self._settings.receives_cast and (arrival := channel.last_arrival):
            left, right, top, bottom = Frustum.of(channel.locator.lens or Lens.typical(*arrival.size))
            cast_view = (round(left, 3), round(right, 3), round(top, 3), round(bottom, 3))
        app_views = self._apps.statuses(self._sources[leader].shares)
        meshes = self._meshes[leader or 1]
        return replace(
            self._processor.describe(status),
            app_views=app_views,
            cast_view=cast_view,
            models=tuple(meshes.summaries()),
            broken_models=tuple(meshes.broken_models()),
        )

    def _prepare(self) -> None:
        # A file would be used up by the wait. A live camera is read all along, or its frames would go stale.
        if not self._is_live:
            while self._run_window.is_waiting(time.perf_counter_ns()) and self._control.is_running:
                self._feed.wait_for_entry(IDLE_NS)
                self._feed.apply_entries()
                self._poll()
            if self._apps.has_senders:  # an app cannot draw the past, so the first frames must not fall behind
                self._warm_up()
            self._run_window.end_wait()
        elif self._run_window.has_phones:
            self._warm_up_ns = time.perf_counter_ns() + WARM_UP_AFTER_NS
        else:
            self._warm_up()

    def _draw_until_done(self) -> None:
        unstarted = list(self._with_stand_in)
        while self._control.is_running:
            for channel in [one for one in unstarted if one.number != WEARER or self._programme.leader == WEARER]:
                unstarted.remove(channel)
                channel.source.start(partial(self._recordings.on_frame, channel))
            self._poll()
            self._processor.step()
            if self._warm_up_ns and time.perf_counter_ns() > self._warm_up_ns:
                self._warm_up()

    def _warm_up(self) -> None:
        """Compiles the shaders before the first frame. If frames have come, it does nothing, as they would stall."""
        self._warm_up_ns = None
        if not any(channel.last_arrival for channel in self._channels):
            for meshes in self._meshes.values():
                meshes.warm_up(self._quality.quality)

    def _poll(self) -> None:
        """Does what only this thread may do, whether or not frames come."""
        now_ns, world = time.perf_counter_ns(), self._feed.world
        if self._apps.failure:
            raise self._apps.failure
        self._run_window.poll(world, now_ns, is_view_starting=self._apps.is_starting)
        while not self._jobs.empty():
            self._jobs.get()()
        needed_ns = min(channel.needs_world_from_ns(now_ns) for channel in self._channels)
        if needed_ns - self._forgotten_ns > FORGET_EVERY_NS:
            self._forgotten_ns = needed_ns
            world.forget_before(needed_ns)
        if self._tracking_poll and self._tracking_poll.done():
            self._tracking_poll = self._tracking_poll.result()
            self._control.on_drawing_progress()  # only now, so that a tracking that hangs is noticed too
        if not self._tracking_poll and time.monotonic() >= self._tracking_poll_due:
            self._tracking_poll_due = time.monotonic() + STATUS_EVERY_S
            self._tracking_poll = self._tracking.submit(partial(self._poll_tracking, needed_ns))

    def _poll_tracking(self, needed_ns: int) -> None:
        self._tracking.world.forget_before(needed_ns)
        for channel in self._channels:
            channel.locator.poll_calibration()

    def _start_command(self, command: commands.CameraCommand) -> Future[object]:
        """Gives a command to the thread that owns what it changes."""
        submit = self._jobs.put if isinstance(command, commands.LearnBackground) else self._tracking.submit
        return run_on(submit, partial(self._handle, command))

    def _handle(self, command: commands.CameraCommand) -> object:
        """Returns the command's result, or a future for it."""
        channel = self._channels[command.camera - 1]
        match command:
            case commands.SetDelay(_, delay_ns):
                channel.profile.set_delay(delay_ns)
            case commands.Calibrate(_, kind, headset):
                channel.locator.calibrate(kind, headset)
            case commands.LearnBackground():
                channel.matte.learn_background()
            case commands.SaveMap(_, folder):
                if (board := channel.locator.marker_map()) is None:
                    raise UserError("There is no map yet. Show the camera the anchor and the other markers together.")
                return run_on(self._file_worker.submit, partial(_save_map, folder, board))
        return None


def _save_map(folder: Path, board: MarkerBoard) -> MapSaved:
    path = new_file(folder, "marker-map.toml")
    save_map(path, board)
    return MapSaved(path, len(board.corners))


def size_of(lens: LensReading | None) -> tuple[int, int] | None:
    """Returns the picture size that a lens file was made for, if it says."""
    return (lens.width, lens.height) if lens and lens.width and lens.height else None
