"""Reads what the product wrote, with FFmpeg's own programs."""

import json
import shutil
import subprocess

import numpy as np
import pytest


def ffmpeg(*arguments, program="ffmpeg"):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    return subprocess.run([program, "-v", "error", *map(str, arguments)], stdout=subprocess.PIPE, check=True).stdout


def probe(path, *arguments):
    return json.loads(ffmpeg("-of", "json", "-show_streams", *arguments, path, program="ffprobe"))


def frames_of(path):
    """Decodes all the frames to RGB, by the file's own colour tags."""
    stream = probe(path)["streams"][0]
    options = ["-an", "-fps_mode", "passthrough", "-sws_flags", "accurate_rnd"]
    raw = ffmpeg("-i", path, *options, "-f", "rawvideo", "-pix_fmt", "rgb24", "-")
    return np.frombuffer(raw, np.uint8).reshape(-1, stream["height"], stream["width"], 3)


def centre_of(rgb, color):
    """Returns the centre of a saturated colour on a grey picture, or None if the colour is not there."""
    full = np.array(color) > 0
    strength = rgb[..., full].min(axis=-1).astype(int) - rgb[..., ~full].max(axis=-1)
    rows, columns = np.nonzero(strength > 128)
    return np.array([columns.mean(), rows.mean()]) if len(rows) > 10 else None


def sound_of(path):
    """Decodes the sound at 48 kHz, from the file's time zero."""
    raw = ffmpeg("-i", path, "-vn", "-af", "aresample=48000:async=1:first_pts=0", "-f", "f32le", "-")
    return np.frombuffer(raw, "<f4")


def onsets(is_on, rate):
    """Returns the times in seconds at which `is_on` becomes true after at least a fifth of a second."""
    times = np.flatnonzero(is_on) / rate
    return times[np.diff(times, prepend=0) > 0.2]
