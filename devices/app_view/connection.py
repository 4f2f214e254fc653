"""The laptop's end of one view connection, with no I/O: bytes go in, and stream items and replies come out."""

import logging
from collections import deque
from dataclasses import replace
from statistics import median_low
from typing import NamedTuple

from nreal_observer.calibration.base.bounded_dict import BoundedDict
from nreal_observer.calibration.base.token_bucket import TokenBucket
from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.devices.app_view import wire
from nreal_observer.devices.app_view.layers import EncodedPicture, LayerHeader, StreamItem
from nreal_observer.devices.app_view.wire import ViewKind, ViewRequest, ViewStats
from nreal_observer.devices.cast.rtp import VIDEO_TYPE, H264Depacketizer, ReorderBuffer, RtpPacket, parse_rtp
from nreal_observer.devices.media.frames import Sound
from nreal_observer.devices.shim.frames import MalformedError

FEEDBACK_EVERY_NS = 200 * MILLISECOND
SILENCE_NS = 3 * SECOND
MAX_CLOCK_ERROR_NS = 5 * SECOND  # a layer or a sound whose time is farther from now is not believed
# How long layers may be announced with no picture: while the encoder starts, and once it has sent anything.
ENCODER_START_NS, ENCODER_GAP_NS = SECOND, 150 * MILLISECOND
FIRST_RETRY_NS, LAST_RETRY_NS = 30 * SECOND, 960 * SECOND  # until the encoder is tried again
# A flash is first seen in the layer after it, half a period late on average. Its beep is put as late.
SOUND_DELAY_NS = 17 * MILLISECOND
# The sound's shift changes only by more than this, as each change is heard.
SHIFT_STEP_NS, STEADY_STEP_NS = 12 * MILLISECOND, 30 * MILLISECOND
BYTES_PER_SECOND, PICTURES_PER_SECOND = 8_000_000, 75

logger = logging.getLogger(__name__)


class StreamQuota:
    """Limits what one headset's pictures and sound add to a take, and to the decoder's work."""

    def __init__(self) -> None:
        self.refused = 0
        self._bytes = TokenBucket(BYTES_PER_SECOND, 2 * BYTES_PER_SECOND)
        self._pictures = TokenBucket(PICTURES_PER_SECOND, 3 * PICTURES_PER_SECOND)
        self._headers = TokenBucket(PICTURES_PER_SECOND, 3 * PICTURES_PER_SECOND)
        self._sound_ms = TokenBucket(1500, 5000)
        self._needs_key = False

    def admits(self, item: StreamItem, now_ns: int) -> bool:
        if isinstance(item, EncodedPicture):
            costs = [(self._bytes, len(item.data)), (self._pictures, 1)]
        elif isinstance(item, Sound):
            costs = [(self._sound_ms, max((item.end_ns - item.t_ns) // MILLISECOND, 2))]
        else:
            costs = [(self._headers, 1)]
        is_admitted = not any(bucket.is_spent(now_ns) for bucket, _ in costs)
        if isinstance(item, EncodedPicture) and item.codec == "h264":  # later pictures depend on a refused one
            is_admitted &= item.is_key or not self._needs_key
            self._needs_key = not is_admitted
        for bucket, cost in costs if is_admitted else ():
            bucket.spend(now_ns, cost)
        self.refused += not is_admitted
        return is_admitted


class LateFrame(NamedTuple):
    """A frame that is too far behind for a prediction, and so gets a layer of its own."""

    scene_ns: int
    is_steady: bool  # a live camera is always about as far behind. A file falls back and catches up


class _SentRequest(NamedTuple):
    sent_ns: int
    late: LateFrame | None


class ViewConnection:
    """Sends requests to one app, and puts its layers and its sound on our timeline.

    A layer is normally shown at the time at which the app drew it. That for a `LateFrame` is shown at the frame's time
    instead, and the sound is moved by as much.
    """

    def __init__(self, now_ns: int) -> None:
        self.offset_ns: int | None = None  # our time less the app's
        self.stats: ViewStats | None = None
        self.outgoing = bytearray()
        self.items: list[StreamItem] = []
        self.quota = StreamQuota()
        self.response_ns = 20 * MILLISECOND  # the usual time from a request to the state that its layer shows
        self.opened_ns = self._received_ns = now_ns
        self._reorder, self._depacketizer = ReorderBuffer(), H264Depacketizer()
        self._requests: BoundedDict[int, _SentRequest] = BoundedDict(300)
        self._responses_ns: deque[int] = deque(maxlen=15)
        self._last_tag = 0
        self._shift_ns = 0
        self._shifts_ns: deque[int] = deque(maxlen=9)
        self._feedback_due_ns = 0
        self._has_had_rtp = False
        self._announced_ns: int | None = None  # when the first layer came for which the encoder has given nothing yet
        self._last_picture_ns = -SECOND
        self._jpeg_until_ns = 0
        self._retry_ns = FIRST_RETRY_NS

    def is_silent(self, now_ns: int) -> bool:
        return now_ns - self._received_ns > SILENCE_NS

    def request(self, request: ViewRequest, now_ns: int, late: LateFrame | None = None) -> int:
        """Queues a request, and returns the tag that its layer will have."""
        self._last_tag += 1
        self._requests[self._last_tag] = _SentRequest(now_ns, late)
        self.outgoing += request._replace(tag=self._last_tag).encode()
        return self._last_tag

    def on_message(self, kind: int, body: bytes, now_ns: int) -> None:
        """Raises MalformedError for a message that must be skipped."""
        self._received_ns = now_ns
        if kind == ViewKind.STATS:
            self.stats = wire.decode_stats(body)
        elif kind == ViewKind.LAYER and self.offset_ns is not None:
            self._on_layer(*wire.decode_layer(body), now_ns)
        elif kind == ViewKind.SOUND and self.offset_ns is not None:
            sound = wire.decode_sound(body)
            if sound.end_ns - sound.t_ns > SECOND:
                raise MalformedError("a piece of its sound is longer than a second")
            t_ns = self._our_time(sound.t_ns, now_ns) - self._shift_ns + SOUND_DELAY_NS
            self._add(replace(sound, t_ns=t_ns), now_ns)

    def on_datagram(self, datagram: bytes, now_ns: int) -> None:
        if packet := parse_rtp(datagram, VIDEO_TYPE):
            self._has_had_rtp = now_ns >= self._jpeg_until_ns  # a packet from before JPEG says nothing of a new start
            self._on_packets(self._reorder.add(packet, now_ns), now_ns)

    def on_undecodable(self, now_ns: int) -> None:
        self._ask_for_jpeg("cannot be decoded", now_ns)

    def poll(self, now_ns: int) -> None:
        self._on_packets(self._reorder.poll(now_ns), now_ns)
        if now_ns >= self._feedback_due_ns:
            self._feedback_due_ns = now_ns + FEEDBACK_EVERY_NS
            self.outgoing += wire.encode_feedback(wants_jpeg=now_ns < self._jpeg_until_ns)

    def _on_layer(self, header: LayerHeader, jpeg: bytes, now_ns: int) -> None:
        t_ns = self._our_time(header.drawn_ns, now_ns)
        if (request := self._requests.pop(header.tag, None)) is None:
            raise MalformedError("a layer answers no request")
        self._responses_ns.append(t_ns - request.sent_ns)
        self.response_ns = max(median_low(self._responses_ns), 0)
        shift_ns = t_ns - request.late.scene_ns if request.late else 0
        if request.late and request.late.is_steady:
            self._shifts_ns.append(shift_ns)
            if abs((usual_ns := median_low(self._shifts_ns)) - self._shift_ns) > STEADY_STEP_NS:
                self._shift_ns = usual_ns
        elif not request.late or abs(shift_ns - self._shift_ns) > SHIFT_STEP_NS:
            self._shift_ns = shift_ns
        self._add(replace(header, t_ns=t_ns - shift_ns), now_ns)
        if jpeg:
            self._announced_ns = None
            self._add(EncodedPicture(now_ns - self._shift_ns, "mjpeg", jpeg, is_key=True), now_ns)
        elif self._announced_ns is None or self._last_picture_ns >= self._announced_ns:
            self._announced_ns = now_ns
        elif now_ns - self._announced_ns > (ENCODER_GAP_NS if self._has_had_rtp else ENCODER_START_NS):
            self._ask_for_jpeg("are lost on the way" if self._has_had_rtp else "do not arrive", now_ns)

    def _on_packets(self, packets: list[RtpPacket | None], now_ns: int) -> None:
        if self._reorder.lost:
            self._reorder.lost = 0
            self._ask_for_jpeg("are lost on the way", now_ns)
        for packet in packets:
            for unit in self._depacketizer.add(packet):
                self._last_picture_ns = now_ns
                self._add(EncodedPicture(now_ns - self._shift_ns, "h264", unit.data, unit.is_key), now_ns)

    def _ask_for_jpeg(self, reason: str, now_ns: int) -> None:
        """NRSDK's encoder cannot be asked for a key frame, so after a loss only JPEG brings pictures soon."""
        if now_ns >= self._jpeg_until_ns:
            logger.info("The encoder's pictures %s, so JPEG is used for %d s.", reason, self._retry_ns // SECOND)
            self._jpeg_until_ns, self._feedback_due_ns = now_ns + self._retry_ns, now_ns
            self._retry_ns, self._has_had_rtp = min(2 * self._retry_ns, LAST_RETRY_NS), False

    def _our_time(self, sender_ns: int, now_ns: int) -> int:
        t_ns = sender_ns + (self.offset_ns or 0)
        if abs(t_ns - now_ns) > MAX_CLOCK_ERROR_NS:
            raise MalformedError("its time is far from the present")
        return t_ns

    def _add(self, item: StreamItem, now_ns: int) -> None:
        if self.quota.admits(item, now_ns):
            self.items.append(item)
