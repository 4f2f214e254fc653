"""The sender process: passes MPEG-TS from its input to a server, and prints its progress as `ffmpeg -progress` does.

It is a process of its own because PyAV holds the GIL while it connects, and cannot be interrupted while it sends.
Every user of the machine can read a command line, so the URL's secrets reach that process through a pipe.
"""

import shutil
import subprocess
import sys
from fractions import Fraction
from functools import cache, partial
from typing import Any, Literal

import av
import av.logging
from av.container import OutputContainer

from nreal_observer.bridge.streaming.private_pipe import Process, start_with_secret
from nreal_observer.bridge.streaming.srt_command import ffmpeg_applies_presets, secret_preset, srt_command
from nreal_observer.calibration.base.errors import UserError, os_reason
from nreal_observer.devices.network.tls import certificate_error, client_context, tls_options, uses_tls

PROGRESS = "out_time_us="
HANDSHAKE_DONE = "handshake=done"  # what goes wrong after this line is the server's decision
CRASHED = "sender=crashed"  # a traceback follows this line
PIPES: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
CLOSED = "the server closed the connection"
AAC_LC = 2
AAC_RATES = (96000, 88200, 64000, 48000, 44100, 32000, 24000, 22050, 16000, 12000, 11025, 8000)
PROBING = {"analyzeduration": "400000", "probesize": "2000000"}
# These timeouts, in µs, end a sender that is waiting on the network when its studio dies.
TIMEOUTS = {"rw_timeout": "8000000"}
SRT_OPTIONS = TIMEOUTS | {"listen_timeout": "8000000", "flush_packets": "1"}
IGNORES_PRESETS = (
    "This ffmpeg program cannot be given an SRT passphrase or stream id in private. "
    "Install another release of ffmpeg, or use rtmps://."
)
NO_SRT = (
    "SRT needs the ffmpeg program, as this build of PyAV lacks it. Install it (apt install ffmpeg, "
    "brew install ffmpeg, or winget install Gyan.FFmpeg), or use rtmp://."
)


@cache
def srt_carrier() -> Literal["PyAV", "ffmpeg"] | None:
    """Returns which program can send SRT on this machine, or None if neither can."""
    try:
        av.open("srt://").close()  # with no host and no port, it is refused before anything is sent
    except av.ProtocolNotFoundError:
        return "ffmpeg" if shutil.which("ffmpeg") else None
    except (av.FFmpegError, OSError):
        pass
    return "PyAV"


def check_can_send(url: str) -> None:
    """Raises UserError if this machine lacks something that the URL needs."""
    if url.startswith("srt:") and srt_carrier() is None:
        raise UserError(NO_SRT)
    if url.startswith("srt:") and srt_carrier() == "ffmpeg" and secret_preset(url) and not ffmpeg_applies_presets():
        raise UserError(IGNORES_PRESETS)
    if uses_tls(url):
        client_context()


def start_sender(url: str, rate: Fraction, bit_rate: int) -> Process:
    """Starts a sender for this URL: this module, or the ffmpeg program for SRT if PyAV lacks it."""
    if not url.startswith("srt:") or srt_carrier() == "PyAV":
        process = subprocess.Popen([sys.executable, "-P", "-m", __name__, str(rate), str(bit_rate)], **PIPES)
        assert process.stdin
        process.stdin.write(f"{url}\n".encode())  # it is flushed with the stream's first chunk
        return process
    command_for = partial(srt_command, url, rate, input_options=PROBING, output_options=SRT_OPTIONS)
    return start_with_secret(command_for, secret_preset(url), **PIPES)


def _options_for(url: str) -> dict[str, str]:
    if url.startswith("srt:"):
        return SRT_OPTIONS
    return TIMEOUTS | tls_options() | {"flush_packets": "1", "flvflags": "no_duration_filesize", "tcp_nodelay": "1"}


def _audio_specific_config(sound: av.AudioStream) -> bytes:
    """Builds the AAC header of an FLV stream (ISO 14496-3). MPEG-TS has none, as each packet repeats its facts."""
    return (AAC_LC << 11 | AAC_RATES.index(sound.rate) << 7 | sound.channels << 3).to_bytes(2)


def _connect(server: OutputContainer, url: str) -> None:
    """Connects to the server. If that fails, it exits with the cause, which FFmpeg gives only in its log."""
    av.logging.set_level(av.logging.DEBUG)
    try:
        with av.logging.Capture() as log:
            server.start_encoding()
    except (av.FFmpegError, OSError) as error:
        lines = [message.strip() for _, _, message in log]
        if any(line.startswith("Proto = ") for line in lines):
            print(HANDSHAKE_DONE, flush=True)
            answers = [line for line in lines if line.startswith("Server error: ")]
            sys.exit(answers[-1] if answers else "no answer" if isinstance(error, TimeoutError) else CLOSED)
        problem = certificate_error(url)
        sys.exit(f"its certificate is not trusted - {problem}" if problem else os_reason(error))
    finally:
        av.logging.set_level(None)
    print(HANDSHAKE_DONE, flush=True)


def send(url: str, rate: Fraction, bit_rate: int) -> None:
    """Remuxes standard input to the server, from the first key frame on."""
    kind = "mpegts" if url.startswith("srt:") else "flv"
    with (
        av.open("pipe:0", "r", format="mpegts", container_options=PROBING) as source,
        av.open(url, "w", format=kind, container_options=_options_for(url)) as server,
    ):
        video, sound = source.streams.video[0], source.streams.audio[0]
        video_out = server.add_stream_from_template(video, opaque=True)
        video_out.codec_context.bit_rate, video_out.codec_context.framerate = bit_rate, rate
        sound_out = server.add_stream_from_template(sound)
        sound_out.codec_context.extradata = _audio_specific_config(sound)
        tracks = {video.index: video_out, sound.index: sound_out}
        _connect(server, url)
        start: int | None = None
        for packet in source.demux(video, sound):
            if start is None and packet.stream is video and packet.is_keyframe:
                start = packet.dts
            if start is None or packet.dts is None or packet.dts < start:
                continue
            seconds, is_video = (packet.dts - start) / 90_000, packet.stream is video
            packet.pts = packet.dts = packet.dts - start
            packet.stream = tracks[packet.stream_index]
            server.mux(packet)
            if is_video and seconds:  # the first frame only waits for its sound
                print(f"{PROGRESS}{round(seconds * 1e6)}", flush=True)


if __name__ == "__main__":
    try:
        with open(0, "rb", buffering=0, closefd=False) as unbuffered:  # FFmpeg reads all that follows the line
            send(unbuffered.readline().decode().strip(), Fraction(sys.argv[1]), int(sys.argv[2]))
    except (av.FFmpegError, OSError) as error:
        sys.exit(CLOSED if isinstance(error, ConnectionError) else os_reason(error))
    except Exception:
        print(CRASHED, flush=True)
        raise
