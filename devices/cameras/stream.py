"""An RTSP or HTTP stream, as IP cameras and phone webcam apps serve them."""

import time
from collections import deque
from dataclasses import replace

import av

from nreal_observer.calibration.clock import ArrivalClock
from nreal_observer.calibration.errors import UserError, os_reason
from nreal_observer.calibration.units import SECOND
from nreal_observer.devices.cameras.camera import (
    MAX_SOUNDS,
    USUAL_RATE,
    CameraLostError,
    Picture,
    Sound,
    check_size,
    drained,
)
from nreal_observer.devices.cameras.decoding import Decoder, SoundDecoder, stamp_of
from nreal_observer.devices.cameras.tracks import frame_rate, open_input, size_of, sound_track, video_track
from nreal_observer.devices.urls import has_clear_host, shown_url, with_escaped_password, without_secrets

OPEN_TIMEOUT_S, READ_TIMEOUT_S = 8.0, 3.0
OPTIONS = {
    "rtsp_transport": "tcp",  # lost UDP packets smear the picture until the next key frame
    "analyzeduration": "500000",  # µs; the default holds the first picture back for 5 s
}
# These carry no times. FFmpeg makes some up at 25 fps, whatever the camera does.
UNTIMED_FORMATS = {"mpjpeg", "mjpeg", "jpeg_pipe", "h264", "hevc"}
UNCLEAR_HOST = "Check its host and port. In a password, write / as %2F, ? as %3F, # as %23 and @ as %40."


class StreamCamera:
    is_live = True

    def __init__(self, url: str) -> None:
        self.name = shown_url(url, with_digest=True)
        self._url = url
        try:
            timeouts = (OPEN_TIMEOUT_S, READ_TIMEOUT_S)
            self._container = open_input(with_escaped_password(url), options=OPTIONS, timeout=timeouts)
        except (av.FFmpegError, OSError, ValueError) as error:
            reason = "no answer" if isinstance(error, av.ExitError) else without_secrets(os_reason(error), url)
            advice = "Check that it is streaming, and its address." if has_clear_host(url) else UNCLEAR_HOST
            raise UserError(f"The camera {self.name} cannot be opened ({reason}). {advice}") from None
        track = video_track(self._container)
        try:
            if track is None:
                raise UserError(f"The camera {self.name} sends no video. Check its address.")
            check_size(self.name, *size_of(track))
        except UserError:
            self._container.close()
            raise
        self._is_timed = self._container.format.name not in UNTIMED_FORMATS
        self.rate = frame_rate(track) if self._is_timed else USUAL_RATE
        # A finished clip on a web server arrives all at once, and is played at its own speed like any file.
        self.is_live = not (self._is_timed and self._container.duration and url.lower().startswith("http"))
        self._start_ns: int | None = None
        self._decoder = Decoder(self._container, track)
        heard = sound_track(self._container) if self._is_timed else None
        self.has_sound = heard is not None
        self._sounds: deque[Sound] = deque(maxlen=MAX_SOUNDS)  # at the stream's own times
        self._offset_ns: int | None = None  # from those to ours
        self._frames = self._decoder.frames((SoundDecoder(heard), self._sounds.append) if heard else None)
        self._clock = ArrivalClock()

    def read(self) -> Picture | None:
        try:
            frame = next(self._frames, None)
        except (av.FFmpegError, OSError) as error:
            reason = without_secrets(os_reason(error), self._url)
            raise CameraLostError("it went silent" if isinstance(error, av.ExitError) else reason) from None
        if frame is None:
            if self.is_live:
                raise CameraLostError("the stream ended")
            return None
        t_ns = self._capture_time(frame)
        if (stamp_ns := stamp_of(frame, frame.pts)) is not None:
            self._offset_ns = t_ns - stamp_ns
        return self._decoder.picture(frame, t_ns)

    def take_sounds(self) -> list[Sound]:
        if self._offset_ns is None:
            return []
        return [replace(sound, t_ns=sound.t_ns + self._offset_ns) for sound in drained(self._sounds)]

    def close(self) -> None:
        self._container.close()

    def _capture_time(self, frame: av.VideoFrame) -> int:
        now_ns = time.perf_counter_ns()
        if not self._is_timed or (stamp_ns := stamp_of(frame, frame.pts)) is None:
            return now_ns
        if self.is_live:
            return self._clock.local_ns(stamp_ns, now_ns)
        if self._start_ns is None:
            self._start_ns = now_ns - stamp_ns
        time.sleep(max(self._start_ns + stamp_ns - now_ns, 0) / SECOND)
        return self._start_ns + stamp_ns
