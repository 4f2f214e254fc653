"""Turns interlaced video into progressive video, with FFmpeg's filter bwdif."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, groupby

import av
from av.filter import Graph

PARITIES = {2: "tff", 3: "bff", 4: "tff", 5: "bff"}  # by FFmpeg's code for an interlaced track's field order
MIN_SIDE = 16  # the filter refuses the colour planes of the smallest pictures


def deinterlaced(frames: Iterable[av.VideoFrame], field_order: int) -> Iterator[av.VideoFrame]:
    """Yields one progressive frame for each frame. It shows the first field, so the times and the rate stay the same.

    Progressive video passes through at once. From the first interlaced frame on, the filter holds one frame back.
    """
    frames = iter(frames)
    for frame in frames:
        if (frame.interlaced_frame or field_order in PARITIES) and min(frame.width, frame.height) >= MIN_SIDE:
            for _, run in groupby(chain([frame], frames), _format_of):
                yield from _filtered(run, field_order)
        else:
            yield frame


def _format_of(frame: av.VideoFrame) -> dict[str, str]:
    """Returns the frame's format as the options of FFmpeg's buffer source."""
    return {
        "video_size": f"{frame.width}x{frame.height}",
        "pix_fmt": frame.format.name,
        "colorspace": str(int(frame.colorspace)),
        "range": str(int(frame.color_range)),
    }


def _filtered(frames: Iterator[av.VideoFrame], field_order: int) -> Iterator[av.VideoFrame]:
    first = next(frames)
    # Some files say only in their header that they are interlaced, and not in each frame.
    is_unflagged = field_order in PARITIES and not first.interlaced_frame
    options = f"deint=all:parity={PARITIES[field_order]}" if is_unflagged else "deint=interlaced"
    graph = Graph()
    source = graph.add("buffer", None, time_base="1/1000", pixel_aspect="1/1", **_format_of(first))
    graph.link_nodes(source, graph.add("bwdif", f"mode=send_frame:{options}"), graph.add("buffersink")).configure()
    buffered: deque[av.VideoFrame] = deque()
    for frame in chain([first], frames, [None]):
        if frame is not None:
            buffered.append(frame)
        graph.vpush(frame)
        with suppress(av.BlockingIOError, av.EOFError):
            while buffered:
                result, original = graph.vpull(), buffered.popleft()
                # The filter changes the time base.
                result.pts, result.dts = original.pts, original.dts
                if original.time_base:
                    result.time_base = original.time_base
                yield result
