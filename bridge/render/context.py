"""An OpenGL context with no window."""

import sys
from typing import Any

import moderngl

from nreal_observer.calibration.errors import UserError

FIXES = {
    "linux": "Install Mesa; on Debian or Ubuntu: sudo apt-get install libegl1 libgl1 libegl-mesa0 libgl1-mesa-dri",
    "win32": "Install the graphics driver from the laptop's maker, and do not run this over Remote Desktop.",
}


def create_context() -> moderngl.Context:
    # EGL needs no display, so it also works over SSH and under Wayland.
    attempts: list[dict[str, Any]] = [{"backend": "egl"}, {}] if sys.platform == "linux" else [{}]
    failures = []
    for settings in attempts:
        try:
            context = moderngl.create_context(standalone=True, require=330, **settings)
        except Exception as error:  # the backends raise plain exceptions
            failures.append(str(error).strip())
        else:
            context.gc_mode = "context_gc"
            return context
    fix = FIXES.get(sys.platform, "Update the system, and run this from a logged-in desktop.")
    raise UserError(f"OpenGL 3.3 is not available ({failures[0]}), so nothing can be drawn. {fix}")
