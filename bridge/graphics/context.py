"""Creates an OpenGL context that needs no window."""

import ctypes
import logging
import sys
from collections.abc import Callable
from typing import Any

import moderngl

from nreal_observer.calibration.base.errors import UserError

logger = logging.getLogger(__name__)

FIXES = {
    "linux": "Install Mesa; on Debian or Ubuntu: sudo apt-get install libegl1 libgl1 libegl-mesa0 libgl1-mesa-dri",
    "win32": "Install the graphics driver from the laptop's maker, and do not run this over Remote Desktop.",
}
SOFTWARE = ("llvmpipe", "softpipe", "software", "swiftshader", "basic render")
MAX_DEVICES = 4


def is_software(context: moderngl.Context) -> bool:
    return any(name in str(context.info["GL_RENDERER"]).lower() for name in SOFTWARE)


def finish_function(context: moderngl.Context) -> Callable[[], None]:
    """Returns `glFinish`, which lets other threads run while it waits. ModernGL's own calls hold the GIL."""
    with context:
        return ctypes.CFUNCTYPE(None)(context.mglo._context.load_opengl_function("glFinish"))


def create_context() -> moderngl.Context:
    """Returns a context on the first graphics card that works, or else in software."""
    attempts: list[dict[str, Any]] = [{}]
    if sys.platform == "linux":  # EGL needs no display, so it also works over SSH and under Wayland
        attempts = [*({"backend": "egl", "device_index": index} for index in range(MAX_DEVICES)), {}]
    failures, fallback = [], None
    for options in attempts:
        if fallback and not options:  # Xlib ends the process if GLX is tried while an EGL context is current
            break
        try:
            context = moderngl.create_context(standalone=True, require=330, **options)
        except Exception as error:  # the backends raise plain exceptions
            failures.append(str(error).strip())
            continue
        context.gc_mode = "context_gc"
        if not is_software(context):
            if fallback:
                fallback.release()
            return context
        if fallback:
            context.release()
        fallback = fallback or context
    if fallback:
        logger.info("No graphics card gave an OpenGL context. The attempts that failed said: %s", failures)
        return fallback
    fix = FIXES.get(sys.platform, "Update the system, and run this from a logged-in desktop.")
    raise UserError(f"OpenGL 3.3 is not available ({failures[0]}), so nothing can be drawn. {fix}")
