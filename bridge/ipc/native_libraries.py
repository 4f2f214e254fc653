"""Settings that NumPy, OpenCV and PyAV need before they are loaded."""

import os
import sys
from importlib import import_module

from nreal_observer.devices.capture.native_stderr import captured_on_macos

FEW_CORES = 4


def configure_native_libraries() -> None:
    """Sets the libraries' environment variables.

    Call it before NumPy or OpenCV is loaded, because on Windows OpenCV copies the environment as it loads.
    """
    # More threads would only spin between our small jobs. On two cores, they cost over a quarter of a 1080p picture.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if (os.cpu_count() or 1) <= FEW_CORES:  # decoding, drawing and encoding fill those already
        os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
    # For the service's child processes on Linux. With a heap for each thread, the studio holds 120 MB more at 1080p.
    os.environ.setdefault("MALLOC_ARENA_MAX", "1")
    os.environ.setdefault("OPENCV_VIDEOIO_MSMF_ENABLE_HW_TRANSFORMS", "0")  # or a webcam may take a minute to open
    if sys.platform == "win32":  # there, OpenCV's FFmpeg opens no webcam by its number, and prints errors as it tries
        os.environ.setdefault("OPENCV_VIDEOIO_PRIORITY_FFMPEG", "0")


def load_video_libraries_quietly() -> None:
    """Imports PyAV and OpenCV on macOS, and hides the system's warning of "mysterious crashes".

    It warns because both contain FFmpeg's AVFoundation input. We use neither copy, so the warning means nothing.
    """
    if sys.platform == "darwin":
        with captured_on_macos():
            import_module("av")
            import_module("cv2")
