"""What the service does on a desktop. `scripts/wine_smoke.py` checks the rest with Windows' own Python."""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pytest

from support.service import COMMAND, with_python_path

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it needs an X server and POSIX signals")

# Stands in for a desktop that lets us keep it awake, and for the way in which Windows interrupts a wait.
SITECUSTOMIZE = """
import pathlib, wakepy.core

class Desktop(wakepy.Method):
    name, mode_name, supported_platforms = "a desktop", "keep.presenting", (wakepy.core.PlatformType.LINUX,)

    def enter_mode(self):
        pathlib.Path("awake").touch()

    def exit_mode(self):
        pathlib.Path("awake").unlink()
        raise RuntimeError("the desktop has gone")
"""


@pytest.fixture
def display():
    """Runs an X server with no graphics card, and gives its value for DISPLAY."""
    if not shutil.which("Xvfb"):
        pytest.skip("Xvfb is not installed")
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        yield f":{server.stdout.readline().strip()}"
        server.terminate()


def test_two_renderers_start_on_a_desktop_without_a_graphics_card(display):
    code = "from nreal_observer.bridge.graphics.renderer import Renderer; cameras = Renderer(), Renderer()"
    environment = os.environ | {"DISPLAY": display}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_laptop_stays_awake_until_ctrl_c_however_often_that_is_pressed(start, write, tmp_path):
    write("sitecustomize.py", SITECUSTOMIZE)
    service = start(
        "serve", env=with_python_path(tmp_path) | {"XDG_SESSION_DESKTOP": "", "DBUS_SESSION_BUS_ADDRESS": ""}
    )
    service.expect("Ready")
    assert (tmp_path / "awake").exists()
    while service.process.poll() is None:
        with suppress(ProcessLookupError):
            service.signal_all(signal.SIGINT)
        time.sleep(0.005)
    assert "cannot be kept awake" not in service.finish()
    assert not (tmp_path / "awake").exists()


def test_opencv_is_configured_before_it_is_loaded(write, tmp_path):
    """On Windows, OpenCV copies the environment as it loads. Without this variable, a webcam may open slowly."""
    write("cv2.py", "import os\nraise SystemExit(os.environ.get('OPENCV_VIDEOIO_MSMF_ENABLE_HW_TRANSFORMS', 'unset'))")
    done = subprocess.run(
        [COMMAND, "doctor"], env=os.environ | with_python_path(tmp_path), capture_output=True, text=True
    )
    assert done.stderr == "0\n"
