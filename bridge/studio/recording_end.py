"""Decides when a recording that has been stopped has all its frames and sound, and can be closed."""

from collections.abc import Sequence
from typing import NamedTuple

from nreal_observer.bridge.studio.channel import CameraChannel
from nreal_observer.calibration.base.units import MILLISECOND, SECOND

QUIET_NS = 1200 * MILLISECOND  # a working camera or microphone does not pause for this long
FIRST_SOUND_NS = 4 * SECOND  # a camera that has sent pictures for this long and no sound has none
CATCH_UP_FACTOR = 2  # frames that came after the stop may take this many times their length to draw


class EndTimeouts(NamedTuple):
    """How long the end of a recording waits for late frames."""

    backlog_ns: int  # for a silent phone, which may be in a Wi-Fi gap with frames still to send
    drawing_ns: int  # for the last frames to be drawn. After that, the MP4 repeats the newest picture


FOR_STOP = EndTimeouts(10 * SECOND, SECOND)
FOR_EXIT = EndTimeouts(5 * SECOND, 3 * SECOND)
FOR_END_OF_RUN = EndTimeouts(10 * SECOND, 10 * SECOND)  # nobody is waiting for an answer


class RecordingEnd:
    """Waits for each camera's frames and sound up to `until_ns`, and only briefly for the drawing."""

    def __init__(
        self, channels: Sequence[CameraChannel], span: tuple[int, int], now_ns: int, timeouts: EndTimeouts
    ) -> None:
        self.timeouts = timeouts
        self._channels = channels
        self._from_ns, self._until_ns = span
        self._stopped_ns = now_ns
        self._drawing_from_ns = now_ns
        self._reached_ns = {channel: channel.video.reached_ns for channel in channels}

    def is_reached(self, leader: CameraChannel, last_frame_ns: int | None, now_ns: int) -> bool:
        """Returns whether the files can be closed. `last_frame_ns` is the time of the programme's newest frame."""
        if not all(
            self._has_video(one, one is leader, now_ns) and self._has_sound(one, now_ns) for one in self._channels
        ):
            return False
        if last_frame_ns is None:
            return True
        if leader.video.has_passed(last_frame_ns):
            senders, late_ns = [leader], last_frame_ns - max(self._reached_ns.get(leader) or 0, self._from_ns)
        else:  # that frame is from before the cut to this camera
            senders, late_ns = [one for one in self._channels if one.video.has_passed(last_frame_ns)], 0
        if all(one.drawn_ns is not None and one.drawn_ns >= last_frame_ns for one in senders):
            return True
        return now_ns - self._drawing_from_ns > max(self.timeouts.drawing_ns, CATCH_UP_FACTOR * late_ns)

    def on_frame(self, now_ns: int) -> None:
        """Notes that a frame of the programme has come since the stop."""
        self._drawing_from_ns = now_ns

    def _has_video(self, channel: CameraChannel, is_leader: bool, now_ns: int) -> bool:
        video, source = channel.video, channel.source
        if channel.has_ended or video.has_passed(self._until_ns) or source.lost_because:
            return True
        if not source.is_live:
            return is_leader or now_ns - self._stopped_ns > QUIET_NS
        buffer = source.send_buffer
        if buffer and not buffer.is_known and video.reached_ns is None:  # this camera has never had a phone
            return True
        # A phone that fell silent long before the recording has filled its buffer with earlier frames.
        buffer_ns = buffer.capacity_ns if buffer else 0
        if video.advanced_at_ns < self._from_ns - buffer_ns - QUIET_NS and (video.reached_ns or not is_leader):
            return True
        if channel.given_up_at_ns > video.advanced_at_ns:
            return True
        waited_ns = self.timeouts.backlog_ns if buffer and buffer.may_hold_frames(now_ns) else QUIET_NS
        if now_ns - max(video.advanced_at_ns, self._stopped_ns) > waited_ns:
            channel.given_up_at_ns = now_ns
        return channel.given_up_at_ns == now_ns

    def _has_sound(self, channel: CameraChannel, now_ns: int) -> bool:
        """Sound can run seconds behind the pictures. It is awaited for as long as it keeps coming."""
        sound, source = channel.sound, channel.source
        if sound.has_passed(self._until_ns) or not (source.is_live or channel.has_microphone):
            return True  # a file's sound comes before its pictures
        is_starting = channel.has_sound and self._stopped_ns - channel.video.began_at_ns < FIRST_SOUND_NS
        since_ns = self._stopped_ns if sound.reached_ns is None and is_starting else sound.advanced_at_ns
        has_backlog = source.send_buffer and source.send_buffer.holds_sound(now_ns)
        return now_ns - since_ns > (self.timeouts.backlog_ns if has_backlog else QUIET_NS)
