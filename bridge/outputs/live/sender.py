"""A program that passes MPEG-TS from its input on to a server, and prints its progress as `ffmpeg -progress` does.

It is a process of its own because PyAV holds Python's lock while it connects, and cannot be interrupted while it sends.
Every user of the machine can read a command line, so the URL's secrets reach that process by other ways.
"""

import re
import shutil
import ssl
import subprocess
import sys
import tempfile
from collections.abc import Callable
from fractions import Fraction
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

import av

from nreal_observer.bridge.outputs.live.targets import srt_parameters
from nreal_observer.calibration.errors import UserError, os_reason

PROGRESS = "out_time_us="
PROBING = {"analyzeduration": "400000", "probesize": "2000000"}
# In µs. They end a sender whose studio has died while it was waiting on the network.
TIMEOUTS = {"rw_timeout": "8000000"}
SRT_TIMEOUTS = TIMEOUTS | {"listen_timeout": "8000000"}
SRT_SECRETS = ("passphrase", "streamid", "srt_streamid")
# The other options that FFmpeg reads from an SRT URL. It ignores all the rest.
SRT_SETTING = re.compile(
    r"\w*(timeout|latency|bw|buf|_size)|enforced_encryption|ffs|ipt(os|tl)|km(preannounce|refreshrate)|linger|lossmaxttl"
    r"|messageapi|minversion|mode|mss|nakreport|pbkeylen|smoother|snddropdelay|tlpktdrop|transtype|tsbpd(delay)?"
)
NO_SRT = (
    "SRT needs the ffmpeg program, as this build of PyAV lacks it. Install it (apt install ffmpeg, "
    "brew install ffmpeg, or winget install Gyan.FFmpeg), or use rtmp://."
)


@cache
def srt_carrier() -> Literal["PyAV", "ffmpeg"] | None:
    try:
        av.open("srt://").close()  # with no host and no port, it is refused before anything is sent
    except av.ProtocolNotFoundError:
        return "ffmpeg" if shutil.which("ffmpeg") else None
    except (av.FFmpegError, OSError):
        pass
    return "PyAV"


class Sender(NamedTuple):
    """A running process that takes MPEG-TS on its input."""

    process: subprocess.Popen[bytes]
    preamble: bytes = b""  # to be written to its input first
    remove_files: Callable[[], None] = lambda: None  # to be called once it is sending, or has ended


def check_carrier(url: str) -> None:
    if url.startswith("srt:") and srt_carrier() is None:
        raise UserError(NO_SRT)


def start_sender(url: str, rate: Fraction) -> Sender:
    if not url.startswith("srt:") or srt_carrier() == "PyAV":
        return Sender(_start([sys.executable, "-P", "-m", __name__, str(rate)]), f"{url}\n".encode())
    # Apart from its command line, ffmpeg takes a protocol's options only from a preset file.
    parameters = srt_parameters(url)
    folder = tempfile.TemporaryDirectory(prefix="nreal-observer-", ignore_cleanup_errors=True)  # only this user's
    preset = Path(folder.name) / "srt.ffpreset"
    preset.write_bytes("".join(f"{name}={parameters[name]}\n" for name in SRT_SECRETS if parameters.get(name)).encode())
    pairs = [f"{name}={value}" for name, value in parameters.items() if SRT_SETTING.fullmatch(name)]
    settings = "&".join(re.sub(r"[^\w.=-].*", "", pair) for pair in pairs)  # a mistyped "&" may join a secret to one
    address = f"srt://{urlsplit(url).netloc.rpartition('@')[2]}?{settings}"
    reading = [*_flags(PROBING), "-f", "mpegts", "-i", "pipe:0"]
    writing = [
        "-c",
        "copy",
        "-flush_packets",
        "1",
        *_flags(SRT_TIMEOUTS),
        "-fpre",
        str(preset),
        "-f",
        "mpegts",
        address,
    ]
    command = [shutil.which("ffmpeg") or "ffmpeg", "-v", "error", "-progress", "pipe:1", *reading, *writing]
    return Sender(_start(command), remove_files=folder.cleanup)


def _start(command: list[str]) -> subprocess.Popen[bytes]:
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)


def _flags(options: dict[str, str]) -> list[str]:
    return [word for name, value in options.items() for word in (f"-{name}", value)]


def _options_for(url: str) -> dict[str, str]:
    if url.startswith("srt:"):
        return SRT_TIMEOUTS | {"flush_packets": "1"}
    options = TIMEOUTS | {"flush_packets": "1", "flvflags": "no_duration_filesize", "tcp_nodelay": "1"}
    # Elsewhere FFmpeg asks the system whom to trust. On Linux, the library in PyAV's wheel has to be told.
    authorities = ssl.get_default_verify_paths().cafile if sys.platform == "linux" else None
    return options | {"tls_verify": "1"} | ({"ca_file": authorities} if authorities else {})


def send(url: str, rate: Fraction) -> None:
    kind = "mpegts" if url.startswith("srt:") else "flv"
    with (
        av.open("pipe:0", "r", format="mpegts", container_options=PROBING) as source,
        av.open(url, "w", format=kind, container_options=_options_for(url)) as server,
    ):
        video, sound = source.streams.video[0], source.streams.audio[0]
        width, height = video.codec_context.width, video.codec_context.height
        tracks = {
            video.index: server.add_mux_stream("h264", rate=rate, width=width, height=height),
            sound.index: server.add_stream_from_template(sound),
        }
        start: int | None = None
        for packet in source.demux(video, sound):
            if start is None and packet.stream is video and packet.is_keyframe:
                start = packet.dts
            if start is None or packet.dts is None or packet.dts < start:
                continue
            seconds, is_video = (packet.dts - start) / 90_000, packet.stream is video
            packet.pts = packet.dts = packet.dts - start
            packet.stream = tracks[packet.stream.index]
            server.mux(packet)
            if is_video and seconds:  # the first frame only waits for its sound
                print(f"{PROGRESS}{round(seconds * 1e6)}", flush=True)


if __name__ == "__main__":
    try:
        with open(0, "rb", buffering=0, closefd=False) as unbuffered:  # FFmpeg reads all that follows the line
            send(unbuffered.readline().decode().strip(), Fraction(sys.argv[1]))
    except (av.FFmpegError, OSError) as error:
        sys.exit(os_reason(error))
