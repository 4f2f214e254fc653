"""The studio process's entry point. With no camera, it loads no OpenGL until something is to be recorded."""

import gc
import sys
import threading
import time
from contextlib import ExitStack, closing
from dataclasses import replace

from nreal_observer.bridge.encoding.encoders import live_encoder
from nreal_observer.bridge.ipc import commands
from nreal_observer.bridge.ipc.events import STATUS_EVERY_S, Finished, StudioReady, StudioStatus
from nreal_observer.bridge.ipc.processes import DeferredCommand, Parent
from nreal_observer.bridge.ipc.settings import WEARERS_VIEW, CameraChoice, Settings
from nreal_observer.bridge.studio.feed_receiver import FeedReceiver
from nreal_observer.bridge.studio.frame_processor import IDLE_NS
from nreal_observer.bridge.studio.programme import changed
from nreal_observer.bridge.studio.run_window import RunWindow
from nreal_observer.bridge.studio.studio import Studio, size_of
from nreal_observer.bridge.take.records import WEARER, Cut
from nreal_observer.bridge.world.state import WorldState
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.lens_files.reader import read_lens
from nreal_observer.calibration.markers.board_reader import read_anchor
from nreal_observer.calibration.markers.detection import Detector
from nreal_observer.calibration.markers.print_size import at_scale

THREAD_SWITCH_S = 0.0005
COLLECT_AFTER_OBJECTS = 10_000


def run(parent: Parent, settings: Settings, phone_ports: dict[int, int], before: StudioStatus | None) -> None:
    """Runs until the work is done. `before` is the last status of a studio that crashed."""
    anchor = at_scale(read_anchor(settings.board), settings.print_scale, warn=lambda _: None)  # `serve` has warned
    lenses = [read_lens(camera.lens) if camera.lens else None for camera in settings.cameras]
    ready = StudioReady(Detector(anchor).outline.reshape(-1, 4, 3).tolist(), list(map(size_of, lenses)))
    # A busy drawing thread would otherwise keep each step of the storing threads waiting for 5 ms.
    sys.setswitchinterval(THREAD_SWITCH_S)
    # A frame of a large scene makes thousands of objects and no cycles, and each collection stops every thread.
    gc.set_threshold(COLLECT_AFTER_OBJECTS)
    run_window = RunWindow(settings, before.began_ns if before else None)
    deferred: list[DeferredCommand] = []
    if not (settings.cameras or settings.record):
        cut = Cut(0, WEARER, before.inset, before.headset) if before else Cut(0, WEARER, settings.inset)
        deferred = _run_without_camera(parent, run_window, ready, cut)
    if not settings.cameras and (settings.record or deferred):
        settings, lenses = replace(settings, cameras=(CameraChoice(WEARERS_VIEW),), starts_on_wearer=True), [None]
    with ExitStack() as stack:
        if settings.cameras:
            # The encoder is chosen now, so that the first recording need not wait for that.
            threading.Thread(target=live_encoder, name="encoder probe", daemon=True).start()
            studio = Studio(
                stack,
                parent,
                settings,
                anchor=anchor,
                lenses=lenses,
                phone_ports=phone_ports,
                run_window=run_window,
                before=before,
            )
            studio.run(ready, deferred)
    parent.send(Finished())


def _run_without_camera(parent: Parent, run_window: RunWindow, ready: StudioReady, cut: Cut) -> list[DeferredCommand]:
    """Keeps time for --duration and --wait-for-headset. If a recording is asked for, returns the studio's commands.

    `cut` is what a recording would show, which the operator may change meanwhile.
    """

    def handle(command: commands.StudioCommand) -> object:
        nonlocal cut
        if isinstance(command, commands.FollowFeed):
            feed.follow(command.port)
            parent.send(ready)
        if isinstance(command, commands.FollowFeed | commands.SetScene):
            standing[type(command)] = DeferredCommand(command)
        elif isinstance(command, commands.SetProgramme):
            cut = changed(cut, command, 0)
        elif isinstance(command, commands.StartRecording):
            starts.append(DeferredCommand(command))
            return starts[-1].reply
        elif not isinstance(command, commands.WantPreview | commands.WantViewerFeed):
            raise UserError("There is no camera, so there is no picture. Start the service with --camera.")
        return None

    def status() -> StudioStatus:
        return StudioStatus(
            programme=cut.camera,
            inset=cut.inset,
            headset=cut.headset,
            began_ns=run_window.began_ns,
            is_camera_absent=True,
        )

    standing: dict[type, DeferredCommand] = {}
    starts: list[DeferredCommand] = []
    world, status_due = WorldState(), 0.0
    with closing(FeedReceiver(world.apply)) as feed:
        while not (parent.stopping or starts) and not run_window.is_over_by(now_ns := time.perf_counter_ns()):
            parent.handle_commands(handle)
            if feed.is_following:
                run_window.poll(world, now_ns)
            feed.receive_for(IDLE_NS)
            if time.monotonic() >= status_due or parent.has_replies:
                status_due = time.monotonic() + STATUS_EVERY_S
                world.forget_before(now_ns)
                parent.send_status(status)
    choice = commands.SetProgramme(cut.camera, cut.inset, cut.headset or commands.ALL_HEADSETS)
    return [*standing.values(), DeferredCommand(choice), *starts] if starts else []
