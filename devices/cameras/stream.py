"""An RTSP or HTTP stream, as IP cameras and phone webcam apps serve them."""

import re
import time

import av

from nreal_observer.calibration.clock import ArrivalClock
from nreal_observer.calibration.errors import UserError, os_reason
from nreal_observer.calibration.units import SECOND
from nreal_observer.devices.cameras.camera import USUAL_RATE, CameraLostError, Picture
from nreal_observer.devices.cameras.decoding import Decoder, frame_rate, open_input, video_track

OPEN_TIMEOUT_S, READ_TIMEOUT_S = 8.0, 3.0
OPTIONS = {
    "rtsp_transport": "tcp",  # lost UDP packets smear the picture until the next key frame
    "analyzeduration": "500000",  # µs; the default holds the first picture back for 5 s
}
# These carry no times. FFmpeg makes some up at 25 fps, whatever the camera does.
UNTIMED_FORMATS = {"mpjpeg", "mjpeg", "jpeg_pipe", "h264", "hevc"}


class StreamCamera:
    is_live = True

    def __init__(self, url: str) -> None:
        self.name = re.sub(r"//[^/]*@", "//", url).partition("?")[0]  # without the password or token
        try:
            self._container = open_input(url, options=OPTIONS, timeout=(OPEN_TIMEOUT_S, READ_TIMEOUT_S))
        except (av.FFmpegError, OSError) as error:
            reason = "no answer" if isinstance(error, av.ExitError) else os_reason(error)
            raise UserError(
                f"The camera {self.name} cannot be opened ({reason}). Check that it is streaming, and its address."
            ) from None
        track = video_track(self._container)
        if track is None:
            self._container.close()
            raise UserError(f"The camera {self.name} sends no video. Check its address.")
        self._is_timed = self._container.format.name not in UNTIMED_FORMATS
        self.rate = frame_rate(track) if self._is_timed else USUAL_RATE
        # A finished clip on a web server arrives all at once, and is played at its own speed like any file.
        self.is_live = not (self._is_timed and self._container.duration and url.lower().startswith("http"))
        self._start_ns: int | None = None
        self._decoder = Decoder(self._container, track)
        self._frames = self._decoder.frames()
        self._clock = ArrivalClock()

    def read(self) -> Picture | None:
        try:
            frame = next(self._frames, None)
        except (av.FFmpegError, OSError) as error:
            raise CameraLostError("it went silent" if isinstance(error, av.ExitError) else os_reason(error)) from None
        if frame is None:
            if self.is_live:
                raise CameraLostError("the stream ended")
            return None
        t_ns = self._capture_time(frame)
        return self._decoder.picture(frame, t_ns)

    def close(self) -> None:
        self._container.close()

    def _capture_time(self, frame: av.VideoFrame) -> int:
        now_ns = time.perf_counter_ns()
        if not self._is_timed or frame.pts is None or not frame.time_base:
            return now_ns
        stamp_ns = round(frame.pts * frame.time_base * SECOND)
        if self.is_live:
            return self._clock.local_ns(stamp_ns, now_ns)
        if self._start_ns is None:
            self._start_ns = now_ns - stamp_ns
        time.sleep(max(self._start_ns + stamp_ns - now_ns, 0) / SECOND)
        return self._start_ns + stamp_ns
