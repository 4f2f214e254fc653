"""Decodes a take's clean frames and sound. Their times are their cameras' own stamps."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

import av
import numpy as np

from nreal_observer.bridge.take.index import CameraIndex, SegmentIndex
from nreal_observer.bridge.take.matroska import open_matroska
from nreal_observer.calibration.base.errors import os_reason
from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.devices.media.decoding import Decoder
from nreal_observer.devices.media.frames import CameraFrame, Sound
from nreal_observer.devices.media.pixel_aspect import upright_pixel_aspect, with_square_pixels
from nreal_observer.devices.media.tracks import video_track
from nreal_observer.devices.phone.decoder import tag_colors

SEEK_PAST_NS, SEEK_MARGIN_NS = SECOND, 200 * MILLISECOND
MAX_SOUND_STEP_NS = 200 * MILLISECOND  # in a damaged part of a file, a larger step means a wrong time


def read_frames(camera: CameraIndex, from_ns: int, until_ns: int, warn: Callable[[str], None]) -> Iterator[CameraFrame]:
    """Yields a camera's frames in time order. A damaged or missing file leaves a gap."""
    last_ns = from_ns - 1
    for index in camera.segments:
        if len(index.missing_ns) == len(index.times_ns):
            continue  # `Take.damage` reports this file
        if max(index.times_ns) < from_ns or index.segment.t_ns > until_ns:
            continue
        try:
            for frame in _frames_of(index, last_ns + 1, until_ns):
                if frame.t_ns > last_ns:
                    last_ns = frame.t_ns
                    yield frame
        except (OSError, av.FFmpegError) as error:
            if not index.missing_ns:
                warn(f"{index.segment.file} cannot be decoded to its end ({os_reason(error)}).")


def read_sounds(camera: CameraIndex) -> Iterator[Sound]:
    for index in camera.segments:
        try:
            yield from _sounds_of(index)
        except (OSError, av.FFmpegError):
            continue  # `read_frames` warns of this file


def _open(index: SegmentIndex) -> AbstractContextManager[av.container.InputContainer]:
    if index.path is None:
        raise FileNotFoundError("it is missing")
    return open_matroska(index.path, index.scan)


def _frames_of(index: SegmentIndex, from_ns: int, until_ns: int) -> Iterator[CameraFrame]:
    segment = index.segment
    pts_ms, times_ns = np.array(index.pts_ms), np.array(index.times_ns)
    order = np.argsort(pts_ms)
    pts_ms, times_ns = pts_ms[order], times_ns[order]
    is_damaged = bool(index.scan and index.scan.damaged)
    with _open(index) as container:
        track = video_track(container)
        if track is None or track.codec_context is None:
            raise OSError("it has no video")
        if from_ns - segment.t_ns > SEEK_PAST_NS and not is_damaged:  # a damaged file's seek index may be wrong
            container.seek((from_ns - segment.t_ns - SEEK_MARGIN_NS) * av.time_base // SECOND)
        decoder = Decoder(container, track, is_accurate=True)
        for frame in decoder.frames():
            shown_ms = round((frame.time or 0) * 1000)
            at = min(int(np.searchsorted(pts_ms, shown_ms)), len(pts_ms) - 1)
            if is_damaged and pts_ms[at] != shown_ms:
                continue  # a wrong time could lie far ahead, and would hide all the frames until then
            t_ns = int(times_ns[at]) if pts_ms[at] == shown_ms else segment.t_ns + shown_ms * MILLISECOND
            if t_ns > until_ns:
                return
            if t_ns >= from_ns:
                tag_colors(frame, track.codec_context.name, segment.matrix, segment.full_range)
                upright = np.ascontiguousarray(np.rot90(decoder.upright_rgb(frame), -segment.rotation // 90))
                aspect = upright_pixel_aspect(track, frame) if index.is_inferred else index.pixel_aspect
                yield CameraFrame(with_square_pixels(upright, aspect), t_ns)


def _sounds_of(index: SegmentIndex) -> Iterator[Sound]:
    with _open(index) as container:
        for track in container.streams.audio[:1]:
            codec = track.codec_context
            if codec is None or codec.name != "pcm_s16le" or (channels := codec.channels) not in (1, 2):
                return
            last_ns = index.segment.t_ns
            for packet in container.demux(track):
                if packet.pts is not None and packet.time_base and packet.size >= 2 * channels:
                    t_ns = index.segment.t_ns + round(packet.pts * float(packet.time_base) * SECOND)
                    is_doubtful = index.scan is not None and index.scan.is_damaged_at(packet.pos or 0)
                    if is_doubtful and not 0 <= t_ns - last_ns <= MAX_SOUND_STEP_NS:
                        continue
                    last_ns = t_ns
                    samples = np.frombuffer(bytes(packet), "<i2", packet.size // (2 * channels) * channels)
                    yield Sound(samples.reshape(-1, 2) if channels == 2 else samples, codec.sample_rate, t_ns)
