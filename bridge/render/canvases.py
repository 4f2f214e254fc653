"""Framebuffers to draw on. Clearing and resolving cost by a buffer's whole size, so each fits its job closely."""

from typing import Any, NamedTuple

import moderngl
import numpy as np
from numpy.typing import NDArray

SIZE_STEP = 32
KEPT_SAMPLES, KEPT_CANVASES = 6_000_000, 48


class Canvas(NamedTuple):
    drawn: moderngl.Framebuffer
    resolved: moderngl.Framebuffer
    samples: int
    dtype: str


class Canvases:
    def __init__(self, context: moderngl.Context) -> None:
        self._context = context
        self._kept: list[Canvas] = []  # the one in use is last

    def begin(self, size: tuple[int, int], samples: int = 0, dtype: str = "f1") -> moderngl.Framebuffer:
        """Clear and ready. One of floats has no depth buffer."""
        samples = min(samples, self._context.max_samples)
        for index, canvas in enumerate(self._kept):
            spare = [have - need for have, need in zip(canvas.drawn.size, size, strict=True)]
            if (canvas.samples, canvas.dtype) == (samples, dtype) and min(spare) >= 0 and max(spare) < 2 * SIZE_STEP:
                self._kept.append(self._kept.pop(index))
                break
        else:
            self._add(size, samples, dtype)
        drawn = self._kept[-1].drawn
        drawn.use()
        drawn.viewport = (0, 0, *size)
        drawn.depth_mask = True
        drawn.clear()
        return drawn

    def read(self) -> NDArray[Any]:
        drawn, resolved, samples, dtype = self._kept[-1]
        if samples:
            self._context.copy_framebuffer(resolved, drawn)
        _, _, width, height = drawn.viewport
        pixels = np.empty((height, width, 4), np.uint8 if dtype == "f1" else np.float32)
        resolved.read_into(pixels, (0, 0, width, height), components=4, dtype=dtype)
        return pixels

    def _add(self, size: tuple[int, int], samples: int, dtype: str) -> None:
        context, kept = self._context, self._kept
        while len(kept) >= KEPT_CANVASES or sum(map(_samples_in, kept)) > KEPT_SAMPLES:
            del kept[0]
        context.gc()
        width, height = (-(-side // SIZE_STEP) * SIZE_STEP for side in size)
        colour = context.renderbuffer((width, height), samples=samples, dtype=dtype)
        depth = context.depth_renderbuffer((width, height), samples=samples) if dtype == "f1" else None
        drawn = context.framebuffer(colour, depth)
        resolved = context.framebuffer(context.renderbuffer((width, height))) if samples else drawn
        kept.append(Canvas(drawn, resolved, samples, dtype))


def _samples_in(canvas: Canvas) -> int:
    return canvas.drawn.width * canvas.drawn.height * (canvas.samples + 1)
