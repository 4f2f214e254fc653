"""Builds the ffmpeg command that sends to an SRT URL, and keeps the URL's secrets off its command line."""

import re
import shutil
import subprocess
from fractions import Fraction
from functools import cache
from urllib.parse import urlsplit

from nreal_observer.bridge.streaming.private_pipe import start_with_secret
from nreal_observer.bridge.streaming.targets import srt_parameters

# The other options that FFmpeg reads from an SRT URL. It ignores all the rest.
SETTING = re.compile(
    r"\w*(timeout|latency|bw|buf|_size)|enforced_encryption|ffs|ipt(os|tl)|km(preannounce|refreshrate)|linger|lossmaxttl"
    r"|messageapi|minversion|mode|mss|nakreport|pbkeylen|smoother|snddropdelay|tlpktdrop|transtype|tsbpd(delay)?"
)


def secret_preset(url: str) -> bytes:
    """Returns a preset file's text with the URL's secrets. A preset is ffmpeg's only private way to take them."""
    parameters = srt_parameters(url)
    lines = [f"passphrase={parameters['passphrase']}\n"] if parameters.get("passphrase") else []
    if stream_id := parameters.get("streamid") or parameters.get("srt_streamid"):
        lines.append(f"{_stream_id_option()}={stream_id}\n")
    return "".join(lines).encode()


def srt_command(
    url: str, rate: Fraction, preset_path: str, *, input_options: dict[str, str], output_options: dict[str, str]
) -> list[str]:
    """Returns the command that sends MPEG-TS from its input to the URL, whose secrets are in the preset."""
    pairs = [f"{name}={value}" for name, value in srt_parameters(url).items() if SETTING.fullmatch(name)]
    settings = "&".join(re.sub(r"[^\w.=-].*", "", pair) for pair in pairs)  # a mistyped "&" may join a secret to one
    address = f"srt://{urlsplit(url).netloc.rpartition('@')[2]}?{settings}"
    source = [*_flags(input_options), "-f", "mpegts", "-i", "pipe:0"]
    output = [*_copy_with(preset_path), "-r", str(rate), *_flags(output_options), "-f", "mpegts", address]
    return [*_ffmpeg(), "-progress", "pipe:1", *source, *output]


@cache
def ffmpeg_applies_presets() -> bool:
    """Tests that ffmpeg obeys a preset. If it ignored one, it would send the stream unencrypted."""
    process = start_with_secret(
        lambda path: [*_ffmpeg(), "-f", "u8", "-i", "pipe:0", *_copy_with(path), "-f", "hash", "pipe:1"],
        b"hash=CRC32\n",
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    )
    return process.communicate(bytes(4))[0].startswith(b"CRC32=")


@cache
def _stream_id_option() -> str:
    """Returns the name of the stream id option. New releases use the old name, `streamid`, for something else."""
    listing = subprocess.run([*_ffmpeg(), "-h", "protocol=srt"], stdin=subprocess.DEVNULL, capture_output=True)
    return "srt_streamid" if b"srt_streamid" in listing.stdout else "streamid"


def _copy_with(preset_path: str) -> list[str]:
    # ffmpeg 9 reads a preset's options, but applies them only if a -target follows. This one sets a format, a frame
    # rate and options for encoders. The caller replaces the first two, and a copy has no encoder.
    return ["-fpre", preset_path, "-target", "pal-dv", "-c", "copy"]


def _ffmpeg() -> list[str]:
    return [shutil.which("ffmpeg") or "ffmpeg", "-v", "error"]


def _flags(options: dict[str, str]) -> list[str]:
    return [word for name, value in options.items() for word in (f"-{name}", value)]
