"""Off-screen framebuffers."""

from typing import Any, NamedTuple

import moderngl
import numpy as np
from numpy.typing import NDArray

from nreal_observer.bridge.graphics.context import finish_function

SIZE_STEP = 32
MAX_POOL_SAMPLES, MAX_POOL_SIZE = 6_000_000, 48


class RenderTarget(NamedTuple):
    """A framebuffer, and the one into which its MSAA samples are resolved. Without MSAA, the two are the same."""

    framebuffer: moderngl.Framebuffer
    resolved: moderngl.Framebuffer
    samples: int
    dtype: str


class RenderTargets:
    """A pool of framebuffers. Clearing and resolving cost by a buffer's whole size, so each fits its tile closely."""

    def __init__(self, context: moderngl.Context) -> None:
        self._context = context
        self._finish = finish_function(context)
        self._pool: list[RenderTarget] = []  # the one in use is last

    def begin(self, size: tuple[int, int], samples: int = 0, dtype: str = "f1") -> moderngl.Framebuffer:
        """Binds and clears a framebuffer of at least `size`. A floating-point one has no depth buffer."""
        samples = min(samples, self._context.max_samples)
        for index, target in enumerate(self._pool):
            spare = [have - need for have, need in zip(target.framebuffer.size, size, strict=True)]
            if (target.samples, target.dtype) == (samples, dtype) and min(spare) >= 0 and max(spare) < 2 * SIZE_STEP:
                self._pool.append(self._pool.pop(index))
                break
        else:
            self._add(size, samples, dtype)
        framebuffer = self._pool[-1].framebuffer
        framebuffer.use()
        framebuffer.viewport = (0, 0, *size)
        framebuffer.depth_mask = True
        framebuffer.clear()
        return framebuffer

    def read(self) -> NDArray[Any]:
        """Returns the RGBA pixels of the framebuffer that `begin` last bound."""
        framebuffer, resolved, samples, dtype = self._pool[-1]
        self._finish()  # or the read would wait for the drawing, and stop every thread meanwhile
        if samples:
            self._context.copy_framebuffer(resolved, framebuffer)
        _, _, width, height = framebuffer.viewport
        pixels = np.empty((height, width, 4), np.uint8 if dtype == "f1" else np.float32)
        resolved.read_into(pixels, (0, 0, width, height), components=4, dtype=dtype)
        return pixels

    def _add(self, size: tuple[int, int], samples: int, dtype: str) -> None:
        context, pool = self._context, self._pool
        while len(pool) >= MAX_POOL_SIZE or sum(map(_samples_in, pool)) > MAX_POOL_SAMPLES:
            del pool[0]
        context.gc()
        width, height = (-(-side // SIZE_STEP) * SIZE_STEP for side in size)
        colour = context.renderbuffer((width, height), samples=samples, dtype=dtype)
        depth = context.depth_renderbuffer((width, height), samples=samples) if dtype == "f1" else None
        framebuffer = context.framebuffer(colour, depth)
        resolved = context.framebuffer(context.renderbuffer((width, height))) if samples else framebuffer
        pool.append(RenderTarget(framebuffer, resolved, samples, dtype))


def _samples_in(target: RenderTarget) -> int:
    return target.framebuffer.width * target.framebuffer.height * (target.samples + 1)
