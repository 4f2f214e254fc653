"""Implements the shim's side of app view in Python, with x264 in place of NRSDK's encoder."""

import random
import select
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import av
import cv2
import numpy as np
from numpy.typing import NDArray

from nreal_observer.calibration.base.arrays import Floats, Image
from nreal_observer.calibration.geometry.axes import from_unity, to_unity
from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.devices.app_view import wire
from nreal_observer.devices.app_view.layers import Frustum, LayerFlags
from nreal_observer.devices.app_view.wire import Transport, ViewKind
from nreal_observer.devices.cast import rtp
from nreal_observer.devices.shim.view_offer import OFFER
from nreal_observer.devices.simulator.app_picture import Drawable, PackedPicture, draw_packed

SIZES = ((640, 384), (960, 576), (1280, 768))
PAYLOAD_BYTES = 1400
SOUND_RATE, SOUND_PIECE = 48_000, 1024
APP_FRAME_S = 1 / 60
# The quickest settings, as this stands in for hardware that costs the laptop nothing.
X264_OPTIONS = {"preset": "ultrafast", "tune": "zerolatency", "qp": "21", "threads": "1"}


@dataclass(frozen=True)
class SimulatedApp:
    """What an app shows and plays, in its own world. Each function takes the time in seconds."""

    things_at: Callable[[float], Iterable[Drawable]]
    head_at: Callable[[float], Pose]
    sound_at: Callable[[Floats], NDArray[np.int16]] | None = None  # mono, for an array of times


@dataclass(frozen=True)
class SimulatedLink:
    """How bad the view connection is, and how many layers a second the app draws at most."""

    round_trip_s: float = 0.0
    loss: float = 0.0  # the share of lost packets. On TCP, each holds up what follows for one more round trip
    max_fps: float = 30.0


class Answer(NamedTuple):
    """One layer: the body of its message, and its picture for RTP, if it goes that way."""

    body: bytes
    h264: bytes
    size: tuple[int, int]


class ViewClient:
    """Answers the service's requests on a thread of its own. It connects whenever it has an offer and no connection."""

    def __init__(self, host: str, app: SimulatedApp, link: SimulatedLink, now_us: Callable[[], int]) -> None:
        """The app's time 0 is that of `now_us`, the clock of its batches."""
        self._host, self._app, self._link, self._now_us = host, app, link, now_us
        self._thread: threading.Thread | None = None
        self._stopping = threading.Event()
        self._number = 0
        self._random = random.Random(0)

    def on_offer(self, body: bytes) -> None:
        if not (self._thread and self._thread.is_alive()):
            self._thread = threading.Thread(target=self._run, args=OFFER.unpack_from(body), name="view", daemon=True)
            self._thread.start()

    def close(self) -> None:
        self._stopping.set()
        if self._thread:
            self._thread.join()

    def _run(self, port: int, ticket: bytes) -> None:
        with (
            suppress(OSError),  # the next offer starts a new connection
            socket.create_connection((self._host, port), timeout=3) as tcp,
            socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp,
        ):
            tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            udp.bind((tcp.getsockname()[0], 0))
            tcp.sendall(wire.message(ViewKind.OPEN, wire.OPEN.pack(wire.VERSION, ticket)))
            self._serve(tcp, udp)

    def _serve(self, tcp: socket.socket, udp: socket.socket) -> None:
        splitter, encoder, packetizer, link = wire.MessageSplitter(), LayerEncoder(), _Packetizer(), self._link
        incoming, messages, datagrams = (_DelayLine(link, self._random) for _ in range(3))
        rtp_port, wants_jpeg, request, size, cost_s = 0, False, None, SIZES[-1], 0.0
        draw_at = stats_at = 0.0
        sound_sent = self._now_us() * SOUND_RATE // 1_000_000
        while not self._stopping.is_set():
            if select.select([tcp], [], [], 0.004)[0]:
                if not (data := tcp.recv(65536)):
                    return
                incoming.put(data)
            for kind, body in (message for data in incoming.due() for message in splitter.feed(data)):
                if kind == ViewKind.OPENED:
                    (rtp_port,) = wire.OPENED.unpack_from(body)
                elif kind == ViewKind.FEEDBACK and wants_jpeg != bool(body[0] & 1):
                    wants_jpeg, encoder = not wants_jpeg, LayerEncoder()  # so that it starts again with a key frame
                elif kind == ViewKind.REQUEST:
                    request = body
            if request and (now := time.perf_counter()) >= draw_at:
                # A request that comes a little early is not skipped, as the average rate is still kept.
                draw_at = max(draw_at, now - APP_FRAME_S) + 1 / link.max_fps
                layer, request = self._answer(request, None if wants_jpeg else encoder), None
                size = layer.size
                messages.put(wire.message(ViewKind.LAYER, layer.body))
                for datagram in packetizer.datagrams(layer.h264, now):
                    datagrams.put(datagram, is_reliable=False)
                cost_s = time.perf_counter() - now
            while self._app.sound_at and sound_sent * 1_000_000 <= self._now_us() * SOUND_RATE:
                samples = self._app.sound_at((sound_sent + np.arange(SOUND_PIECE)) / SOUND_RATE)
                head = wire.SOUND.pack(sound_sent * 1_000_000 // SOUND_RATE, SOUND_RATE, 1)
                messages.put(wire.message(ViewKind.SOUND, head + samples.astype("<i2").tobytes()))
                sound_sent += SOUND_PIECE
            if time.perf_counter() >= stats_at:
                stats_at, transport = time.perf_counter() + 1, Transport.JPEG if wants_jpeg else Transport.ENCODER
                figures = (link.max_fps, 1000 * APP_FRAME_S, 1000 * cost_s)
                messages.put(wire.message(ViewKind.STATS, wire.STATS.pack(transport, *size, *figures)))
            for data in messages.due():
                tcp.sendall(data)
            for data in datagrams.due():
                udp.sendto(data, (self._host, rtp_port))

    def _answer(self, request: bytes, encoder: "LayerEncoder | None") -> Answer:
        """Draws a layer. With no encoder, it is sent as JPEG."""
        tag, *numbers, width, flags = wire.REQUEST.unpack_from(request)
        time_us, frustum = self._now_us(), Frustum(*numbers[7:])
        asked = from_unity(Pose(tuple(numbers[:3]), tuple(numbers[3:7])))
        pose = self._app.head_at(time_us / 1e6) if flags & LayerFlags.FROM_HEAD else asked
        self._number += 1
        lens = frustum.lens(*next((size for size in SIZES if size[0] >= width), SIZES[-1]))
        picture = draw_packed(self._number, self._app.things_at(time_us / 1e6), pose, lens)
        drawn, flags = to_unity(pose), flags | LayerFlags.HAS_DEPTH
        header = wire.LAYER.pack(self._number, tag, time_us, *drawn.position, *drawn.rotation, *frustum, flags)
        size = (lens.width, lens.height)
        return Answer(header, encoder.encode(picture), size) if encoder else Answer(header + _jpeg(picture), b"", size)


class _DelayLine:
    """One direction of a simulated link, which keeps the order of what it carries."""

    def __init__(self, link: SimulatedLink, chance: random.Random) -> None:
        self._link, self._chance = link, chance
        self._waiting: deque[tuple[float, bytes]] = deque()

    def put(self, data: bytes, is_reliable: bool = True) -> None:
        is_lost = self._chance.random() >= (1 - self._link.loss) ** -(-len(data) // PAYLOAD_BYTES)
        if is_reliable or not is_lost:
            self._waiting.append((time.perf_counter() + self._link.round_trip_s * (0.5 + is_lost), data))

    def due(self) -> Iterator[bytes]:
        while self._waiting and self._waiting[0][0] <= time.perf_counter():
            yield self._waiting.popleft()[1]


class LayerEncoder:
    """Encodes packed frames as H.264, with a key frame in every 30."""

    def __init__(self) -> None:
        self._codec: av.VideoCodecContext | None = None
        self._frames = 0

    def encode(self, picture: PackedPicture) -> bytes:
        if self._codec is None or (self._codec.height, self._codec.width) != picture.grey.shape:
            codec = av.CodecContext.create("libx264", "w")
            assert isinstance(codec, av.VideoCodecContext)
            codec.height, codec.width = picture.grey.shape
            codec.pix_fmt, codec.time_base, codec.gop_size, codec.options = "yuv420p", Fraction(1, 30), 30, X264_OPTIONS
            self._codec = codec
        frame = av.VideoFrame.from_numpy_buffer(_full_range_yuv(picture), "yuv420p")
        frame.pts = self._frames = self._frames + 1
        return b"".join(map(bytes, self._codec.encode(frame)))


class _Packetizer:
    """Splits H.264 access units into RTP datagrams."""

    def __init__(self) -> None:
        self._sequence = 0
        self._source = random.getrandbits(32)

    def datagrams(self, stream: bytes, seconds: float) -> Iterator[bytes]:
        payloads = [part for unit in stream.split(b"\0\0\1")[1:] for part in _fragments(unit.rstrip(b"\0"))]
        for index, payload in enumerate(payloads, 1):
            self._sequence = (self._sequence + 1) % 0x10000
            kind, timestamp = rtp.VIDEO_TYPE | 0x80 * (index == len(payloads)), round(90_000 * seconds) % (1 << 32)
            yield rtp.HEADER.pack(0x80, kind, self._sequence, timestamp, self._source) + payload


def _full_range_yuv(picture: PackedPicture) -> Image:
    """OpenCV's own conversion to 4:2:0 takes each chroma sample from one corner, which would move colours."""
    height, width = picture.grey.shape
    yuv = np.empty((height * 3 // 2, width), np.uint8)
    yuv[:height], yuv[height:] = picture.grey, 128
    blue, red = yuv[height:].reshape(2, height // 2, width // 2)
    for left, top, rgb in picture.coloured:
        yuv[top : top + rgb.shape[0], left : left + rgb.shape[1]] = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
        half = cv2.cvtColor(cv2.resize(rgb, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), cv2.COLOR_RGB2YCrCb)
        area = np.s_[top // 2 : top // 2 + half.shape[0], left // 2 : left // 2 + half.shape[1]]
        red[area], blue[area] = half[..., 1], half[..., 2]
    return yuv


def _fragments(unit: bytes) -> Iterator[bytes]:
    if len(unit) <= PAYLOAD_BYTES:
        yield unit
        return
    for at in range(1, len(unit), PAYLOAD_BYTES):
        edges = 0x80 * (at == 1) | 0x40 * (at + PAYLOAD_BYTES >= len(unit))
        yield bytes([unit[0] & 0xE0 | rtp.FU_A, unit[0] & 0x1F | edges]) + unit[at : at + PAYLOAD_BYTES]


def _jpeg(picture: PackedPicture) -> bytes:
    bgr = cv2.cvtColor(picture.to_rgb(), cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, (cv2.IMWRITE_JPEG_QUALITY, 85))[1].tobytes()
