"""Receives the pictures and the sound that apps send themselves, stores them, and decodes them for the drawing."""

import logging
import queue
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from nreal_observer.bridge.ipc.events import AppViewStatus, NoticeFilter
from nreal_observer.bridge.ipc.settings import Settings
from nreal_observer.bridge.models.props import wearer_lens
from nreal_observer.bridge.world import feed
from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.devices.app_view.decoder import LayerDecoder
from nreal_observer.devices.app_view.layers import (
    EncodedPicture,
    Frustum,
    LayerFlags,
    LayerHeader,
    LayerHistory,
    StreamItem,
    StreamKind,
)
from nreal_observer.devices.app_view.server import ViewServer
from nreal_observer.devices.app_view.wire import ViewRequest
from nreal_observer.devices.media.frames import Sound
from nreal_observer.devices.shim.frames import MalformedError

POLL_S = 0.01
MAX_WAITING_PICTURES = 20  # of one sender, for the decoder. Further ones are not drawn, but a take has them
# A new connection is asked for pictures until one comes, so that its encoder has started before a frame needs it.
TRIAL_NS, TRIAL_EVERY_NS, TRIAL_SIZE = 3 * SECOND, 50 * MILLISECOND, (1280, 720)
KEEP_AFTER_LEAVING_NS = 2 * SECOND  # frames from before it left are still being drawn

logger = logging.getLogger(__name__)


@dataclass(eq=False)
class LiveStream:
    """One sender's layers, and how they are arriving."""

    history: LayerHistory
    decoder: LayerDecoder
    queued: int = 0  # pictures that the receiving thread has given to the decoder
    decoded: int = 0
    dropped: int = 0
    needs_key: bool = False
    left_ns: int | None = None
    # For the latest layers: when each was ready, and how long that was after its own time.
    arrivals: deque[tuple[int, int]] = field(default_factory=lambda: deque(maxlen=60))


class AppReceiver:
    """Runs two threads. One receives and stores, and never waits for the other, which decodes."""

    def __init__(self, settings: Settings, warn: Callable[[str], None]) -> None:
        self.failure: Exception | None = None
        self.streams: dict[int, LiveStream] = {}  # by sender. It is replaced and not changed, for other threads
        self._warn = warn
        self._uses_app_view = settings.uses_app_view
        self._tried_ns = 0
        self._warnings = NoticeFilter()
        self._headsets: dict[int, str] = {}  # of the senders on air
        self._lock = threading.Lock()
        addresses = settings.addresses
        cast_ports = addresses.cast_ports[2:] if settings.receives_cast else ()
        self.server = ViewServer(addresses.bind, addresses.view_port, cast_ports, settings.view_secret, self._warn_of)
        self._on_item: Callable[[LayerHistory, StreamItem], None] = lambda *_: None
        self._on_tick: Callable[[int], None] = lambda _: None
        self._queue: queue.SimpleQueue[tuple[LiveStream, LayerHeader | EncodedPicture]] = queue.SimpleQueue()
        self._stopping = threading.Event()
        self._threads = [
            threading.Thread(target=self._repeat, args=(step,), name=name, daemon=True)
            for name, step in (("app receiver", self._receive), ("layer decoder", self._decode_next))
        ]

    def start(self, on_item: Callable[[LayerHistory, StreamItem], None], on_tick: Callable[[int], None]) -> None:
        """Both functions are called on the receiving thread. The second is called about every 10 ms, with the time."""
        self._on_item, self._on_tick = on_item, on_tick
        for thread in self._threads:
            thread.start()

    def histories(self) -> list[LayerHistory]:
        return [stream.history for stream in self.streams.values()]

    @property
    def has_senders(self) -> bool:
        return bool(self.server.views) or any(stream.left_ns is None for stream in self.streams.values())

    @property
    def is_starting(self) -> bool:
        """True while an app has just connected, and its first picture has not come yet."""
        return bool(self._on_trial(time.perf_counter_ns()))

    def on_feed_entry(self, entry: feed.FeedEntry) -> None:
        """The feed holds only senders that are on air, so it decides whose pictures are accepted."""
        match entry:
            case feed.SenderJoined():
                self._headsets[entry.sender] = entry.headset
                self.server.put_on_air(entry.sender)
            case feed.ClockFitted() if entry.sender in self._headsets:
                self.server.put_on_air(entry.sender, entry.offset_ns)
            case feed.CastStarted() if entry.sender in self._headsets:
                self._start_cast(entry)
            case feed.SenderLeft():
                self.server.take_off_air(entry.sender)
                with self._lock:
                    self._headsets.pop(entry.sender, None)
                    if stream := self.streams.get(entry.sender):
                        stream.left_ns = time.perf_counter_ns()

    def statuses(self, shares: dict[str, float]) -> tuple[AppViewStatus, ...]:
        """`shares` says for each headset how much of its layer the camera on air last showed."""
        now_ns, views = time.perf_counter_ns(), self.server.views
        statuses = []
        for sender in views.keys() | {sender for sender, one in self.streams.items() if one.left_ns is None}:
            if (stream := self._stream_of(sender)) is None:
                continue
            history, stats = stream.history, view.stats if (view := views.get(sender)) else None
            fps = sum(now_ns - at_ns < SECOND for at_ns, _ in stream.arrivals.copy())
            newest = history.layers[-1] if history.layers and fps else None
            is_late = bool(newest and newest.header and not newest.is_from_head and not shares.get(history.headset, 1))
            statuses.append(
                AppViewStatus(
                    history.headset,
                    history.kind,
                    is_shown=newest is not None and not is_late,
                    size=newest.image.size if newest else None,
                    fps=fps,
                    dropped=stream.dropped,
                    transport=stats.transport.name.lower() if stats else None,
                    app_frame_ms=stats.app_frame_ms if stats else None,
                    cost_ms=stats.cost_ms if stats else None,
                )
            )
        return tuple(statuses)

    def close(self) -> None:
        self._stopping.set()
        for thread in self._threads:
            if thread.ident is not None:
                thread.join()
        self.server.close()

    def _start_cast(self, cast: feed.CastStarted) -> None:
        """A cast counts as Observer View until it says otherwise, which it does before it sends any picture."""
        kind: StreamKind = "first-person cast" if cast.is_first_person else "observer cast"
        with self._lock:
            if (known := self.streams.get(cast.sender)) and known.history.kind == kind:
                return
            history = LayerHistory(cast.sender, self._headsets[cast.sender], kind)
            self.streams = self.streams | {cast.sender: LiveStream(history, LayerDecoder(kind))}
        self.server.start_cast(cast.sender, cast.address)

    def _on_trial(self, now_ns: int) -> list[int]:
        streams, views = self.streams, self.server.views if self._uses_app_view else {}
        new = (sender for sender, view in views.items() if now_ns - view.opened_ns < TRIAL_NS)
        return [sender for sender in new if sender not in streams or not streams[sender].history.layers]

    def _stream_of(self, sender: int) -> LiveStream | None:
        with self._lock:
            if sender not in self.streams and sender in self._headsets:
                stream = LiveStream(LayerHistory(sender, self._headsets[sender], "app view"), LayerDecoder("app view"))
                self.streams = self.streams | {sender: stream}
            return self.streams.get(sender)

    def _warn_of(self, sender: int, text: str) -> None:
        if self._warnings.is_new(text := f"Headset {self._headsets.get(sender, sender)} {text}"):
            self._warn(text)

    def _repeat(self, step: Callable[[], None]) -> None:
        try:
            while not self._stopping.is_set():
                step()
        except Exception as error:
            logger.exception("The thread '%s' failed", threading.current_thread().name)
            self.failure = error

    def _receive(self) -> None:
        for sender, item in self.server.poll(POLL_S if self.server.views or self.streams else 10 * POLL_S):
            if stream := self._stream_of(sender):
                if not isinstance(item, Sound):
                    self._queue_for_decoder(stream, item)
                self._on_item(stream.history, item)
        self._on_tick(now_ns := time.perf_counter_ns())
        if now_ns - self._tried_ns > TRIAL_EVERY_NS:
            self._tried_ns = now_ns
            for sender in self._on_trial(now_ns):
                self.server.request(sender, wearer_view_request(TRIAL_SIZE, TRIAL_SIZE[0]))
        with self._lock:
            streams = self.streams.items()
            self.streams = {n: one for n, one in streams if now_ns - (one.left_ns or now_ns) < KEEP_AFTER_LEAVING_NS}

    def _queue_for_decoder(self, stream: LiveStream, item: LayerHeader | EncodedPicture) -> None:
        is_full = stream.queued - stream.decoded >= MAX_WAITING_PICTURES
        if isinstance(item, EncodedPicture):
            if item.codec == "h264":  # later pictures depend on one that is left out
                is_full = stream.needs_key = is_full or (stream.needs_key and not item.is_key)
                if is_full:
                    self.server.on_undecodable(stream.history.sender)
            stream.dropped += is_full
            stream.queued += not is_full
        if not is_full:
            self._queue.put((stream, item))

    def _decode_next(self) -> None:
        try:
            stream, item = self._queue.get(timeout=0.1)
        except queue.Empty:
            return
        try:
            for layer in stream.decoder.add(item):
                stream.history.add(layer)
                now_ns = time.perf_counter_ns()
                stream.arrivals.append((now_ns, max(now_ns - layer.t_ns, -100 * MILLISECOND)))
        except MalformedError as error:
            if isinstance(item, EncodedPicture) and item.codec == "h264" and stream.history.kind == "app view":
                self.server.on_undecodable(stream.history.sender)
            else:
                self._warn_of(stream.history.sender, f"sent a picture that was skipped: {error}.")
        stream.decoded += isinstance(item, EncodedPicture)


def wearer_view_request(size: tuple[int, int], width: int) -> ViewRequest:
    """Returns the request for the glasses' own field of view, in the shape of `size` and `width` pixels across."""
    return ViewRequest(Pose(), Frustum.of(wearer_lens(size)), width, LayerFlags.FROM_HEAD)
