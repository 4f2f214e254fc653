"""Reads an RTSP or HTTP stream, as IP cameras and phone webcam apps serve them."""

import re
import time
from dataclasses import replace

import av
from av.container import InputContainer

from nreal_observer.calibration.base.errors import UserError, os_reason
from nreal_observer.calibration.base.units import SECOND
from nreal_observer.calibration.timing.clock import ArrivalClock
from nreal_observer.devices.capture.hls import HlsDownloader, is_hls_over_tls
from nreal_observer.devices.media.decoding import Decoder
from nreal_observer.devices.media.frames import USUAL_RATE, CameraFrame, CameraLostError, Sound, check_size, drained
from nreal_observer.devices.media.sound_mixer import SoundMixer
from nreal_observer.devices.media.tracks import frame_rate, open_input, size_of, timestamp_ns, video_track
from nreal_observer.devices.network.tls import certificate_error, client_context, tls_options, uses_tls
from nreal_observer.devices.network.urls import has_clear_host, shown_url, with_escaped_password, without_secrets

OPEN_TIMEOUT_S, READ_TIMEOUT_S = 8.0, 3.0
OPTIONS = {
    "rtsp_flags": "prefer_tcp",  # lost UDP packets smear the picture until the next key frame
    "analyzeduration": "500000",  # µs; the default holds the first picture back for 5 s
}
# These formats carry no timestamps. FFmpeg makes some up at 25 fps, whatever the camera does.
UNTIMED_FORMATS = {"mpjpeg", "mjpeg", "jpeg_pipe", "h264", "hevc"}
UNCLEAR_HOST = "Check its host and port. In a password, write / as %2F, ? as %3F, # as %23 and @ as %40."
# The user's way to accept any certificate from one camera.
INSECURE = re.compile(r"\A(https|rtsps|rtmps)\+insecure(?=://)", re.I)
NO_SRT = (
    "this build of PyAV cannot read SRT. Give the camera's rtsp:// or http:// address instead. Or run this in another "
    "terminal, and give --camera udp://127.0.0.1:5000: ffmpeg -i SRT_URL -c copy -f mpegts udp://127.0.0.1:5000"
)


class StreamCamera:
    """A camera that is read over the network, with its sound."""

    is_live = True

    def __init__(self, url: str) -> None:
        url, is_insecure = INSECURE.subn(r"\1", url)
        self.name = shown_url(url, with_digest=True)
        self._url = url
        try:
            self._container = _open(url, check_certificate=not is_insecure)
        except (av.FFmpegError, OSError, ValueError) as error:
            explanation = _explanation(error, url, check_certificate=not is_insecure)
            raise UserError(f"The camera {self.name} cannot be opened{explanation}") from None
        track = video_track(self._container)
        try:
            if track is None:
                raise UserError(f"The camera {self.name} sends no video. Check its address.")
            check_size(self.name, *size_of(track))
        except UserError:
            self._container.close()
            raise
        self._has_timestamps = self._container.format.name not in UNTIMED_FORMATS
        self.rate = frame_rate(track) if self._has_timestamps else USUAL_RATE
        # A finished clip on a web server arrives all at once, and is played at its own speed like any file.
        self.is_live = not (self._has_timestamps and self._container.duration and url.lower().startswith("http"))
        self._start_ns: int | None = None
        self._decoder = Decoder(self._container, track)
        mixer = SoundMixer(self._container, self.is_live)
        self.has_sound, self.is_stereo = self._has_timestamps and bool(mixer.tracks), mixer.is_stereo
        self._offset_ns: int | None = None  # from the stream's timestamps to our clock
        self._frames = self._decoder.frames(mixer if self.has_sound else None)
        self._clock = ArrivalClock()

    def read(self) -> CameraFrame | None:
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
        if (stream_ns := timestamp_ns(frame, frame.pts)) is not None:
            self._offset_ns = t_ns - stream_ns
        return self._decoder.picture(frame, t_ns)

    def drain_sounds(self) -> list[Sound]:
        if self._offset_ns is None:
            return []
        return [replace(sound, t_ns=sound.t_ns + self._offset_ns) for sound in drained(self._decoder.sounds)]

    def close(self) -> None:
        self._container.close()

    def _capture_time(self, frame: av.VideoFrame) -> int:
        now_ns = time.perf_counter_ns()
        if not self._has_timestamps or (stream_ns := timestamp_ns(frame, frame.pts)) is None:
            return now_ns
        if self.is_live:
            return self._clock.local_ns(stream_ns, now_ns)
        if self._start_ns is None:
            self._start_ns = now_ns - stream_ns
        time.sleep(max(self._start_ns + stream_ns - now_ns, 0) / SECOND)
        return self._start_ns + stream_ns


def _open(url: str, check_certificate: bool) -> InputContainer:
    scheme, separator, rest = with_escaped_password(url).partition("://")
    url = scheme.lower() + separator + rest  # FFmpeg knows schemes in lower case only
    if check_certificate and uses_tls(url):
        client_context()
    options = OPTIONS | (tls_options() if check_certificate else {"tls_verify": "0"})
    timeouts = (OPEN_TIMEOUT_S, READ_TIMEOUT_S)
    if is_hls_over_tls(url):
        hls = HlsDownloader(url, client_context(check_certificate), OPEN_TIMEOUT_S)
        options |= {"http_persistent": "0"}  # FFmpeg can keep only its own connections open
        return open_input(hls.playlist_url, options=options, timeout=timeouts, io_open=hls.download)
    try:
        return open_input(url, options=options, timeout=timeouts)
    except av.InvalidDataError:
        if not url.startswith("rtsp:"):
            raise
    # Some cameras answer a request for TCP with an offer of UDP, which FFmpeg takes for an error.
    return open_input(url, options=options | {"rtsp_transport": "udp"}, timeout=timeouts)


def _explanation(error: Exception, url: str, check_certificate: bool) -> str:
    """Returns the cause of a failure to open, and its fix, as the rest of a sentence."""
    scheme = url.partition("://")[0].lower()
    if not has_clear_host(url):
        advice = UNCLEAR_HOST
    elif isinstance(error, av.ProtocolNotFoundError):
        return (
            f": {NO_SRT}" if scheme == "srt" else ": its URL should start with rtsp://, rtsps://, http:// or https://."
        )
    elif (
        check_certificate
        and not isinstance(error, av.ExitError)
        and (problem := certificate_error(with_escaped_password(url)))
    ):
        return (
            f": its certificate is not trusted ({problem}). If it is your own camera, on a network that you trust, "
            f"start its URL with {scheme}+insecure:// to accept any certificate from it. "
            "On Linux and macOS, SSL_CERT_FILE can instead name a PEM file that holds its certificate."
        )
    else:
        advice = "Check that it is streaming, and its address."
    reason = "no answer" if isinstance(error, av.ExitError) else without_secrets(os_reason(error), url)
    return f" ({reason}). {advice}"
