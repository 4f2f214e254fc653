"""A take's clean pictures and sound, on its cameras' own stamps."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from fractions import Fraction

import av
import numpy as np

from nreal_observer.bridge.take.reader import CameraIndex, SegmentIndex
from nreal_observer.calibration.errors import os_reason
from nreal_observer.calibration.units import MILLISECOND, SECOND
from nreal_observer.devices.cameras.camera import Picture, Sound
from nreal_observer.devices.cameras.decoding import Decoder, open_input, video_track
from nreal_observer.devices.phone.decoder import tag_colors

SEEK_PAST_NS = 5 * SECOND


def pictures(camera: CameraIndex, from_ns: int, until_ns: int, warn: Callable[[str], None]) -> Iterator[Picture]:
    """In rising time. A damaged or missing file is a gap."""
    last_ns = from_ns - 1
    for index in camera.segments:
        if not index.times_ns or max(index.times_ns) < from_ns or index.segment.t_ns > until_ns:
            continue
        try:
            for picture in _pictures_of(index, last_ns + 1, until_ns):
                if picture.t_ns > last_ns:
                    last_ns = picture.t_ns
                    yield picture
        except (OSError, av.FFmpegError) as error:
            warn(f"{index.segment.file} cannot be read to its end ({os_reason(error)}), so the picture holds there.")


def sounds(camera: CameraIndex) -> Iterator[Sound]:
    for index in camera.segments:
        try:
            yield from _sounds_of(index)
        except (OSError, av.FFmpegError):
            continue  # reading its pictures says so


def _open(index: SegmentIndex) -> av.container.InputContainer:
    if index.path is None:
        raise FileNotFoundError("it is missing")
    return open_input(str(index.path.absolute()), format="matroska")


def _pictures_of(index: SegmentIndex, from_ns: int, until_ns: int) -> Iterator[Picture]:
    segment = index.segment
    pts_ms, times_ns = np.array(index.pts_ms), np.array(index.times_ns)
    order = np.argsort(pts_ms)
    pts_ms, times_ns = pts_ms[order], times_ns[order]
    aspect = Fraction(*segment.pixel_aspect) if min(segment.pixel_aspect) > 0 else Fraction(1)
    with _open(index) as container:
        track = video_track(container)
        if track is None or track.codec_context is None:
            raise OSError("it has no video")
        if from_ns - segment.t_ns > SEEK_PAST_NS:
            container.seek((from_ns - segment.t_ns - SECOND) * av.time_base // SECOND)
        decoder = Decoder(container, track, is_faithful=True)
        for frame in decoder.frames():
            shown_ms = round((frame.time or 0) * 1000)
            at = min(int(np.searchsorted(pts_ms, shown_ms)), len(pts_ms) - 1)
            t_ns = int(times_ns[at]) if pts_ms[at] == shown_ms else segment.t_ns + shown_ms * MILLISECOND
            if t_ns > until_ns:
                return
            if t_ns >= from_ns:
                tag_colors(frame, track.codec_context.name, segment.matrix, segment.full_range)
                picture = decoder.picture(frame, t_ns)
                upright = np.ascontiguousarray(np.rot90(picture.rgb, -segment.rotation // 90))
                yield replace(picture, rgb=upright, pixel_aspect=aspect)


def _sounds_of(index: SegmentIndex) -> Iterator[Sound]:
    with _open(index) as container:
        for track in container.streams.audio[:1]:
            if track.codec_context is None or track.codec_context.name != "pcm_s16le" or track.channels != 1:
                return
            for packet in container.demux(track):
                if packet.pts is not None and packet.time_base and packet.size > 1:
                    t_ns = index.segment.t_ns + round(packet.pts * float(packet.time_base) * SECOND)
                    yield Sound(np.frombuffer(bytes(packet), "<i2", packet.size // 2), track.rate, t_ns)
