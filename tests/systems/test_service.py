"""The service on a desktop. `scripts/wine_smoke.py` tries the rest with Windows' own Python."""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pytest

from support.service import COMMAND, wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it needs an X server and POSIX signals")

# Stands in for a desktop that lets us keep it awake, and for the way in which Windows interrupts a wait.
SITE = """
import multiprocessing.connection, pathlib, wakepy.core

class Desktop(wakepy.Method):
    name, mode_name, supported_platforms = "a desktop", "keep.presenting", (wakepy.core.PlatformType.LINUX,)

    def enter_mode(self):
        pathlib.Path("awake").touch()

    def exit_mode(self):
        pathlib.Path("awake").unlink()
        raise RuntimeError("the desktop has gone")

def wait(pipes, timeout=None, original=multiprocessing.connection.wait):
    if len(pipes) > 1 and pathlib.Path("interrupt").exists():
        pathlib.Path("interrupt").unlink()
        raise InterruptedError
    return original(pipes, timeout)

multiprocessing.connection.wait = wait
"""


@pytest.fixture
def display():
    if not shutil.which("Xvfb"):
        pytest.skip("Xvfb is not installed")
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        yield f":{server.stdout.readline().strip()}"
        server.terminate()


def test_it_starts_on_a_desktop_without_a_graphics_card(display):
    code = "from nreal_observer.bridge.render.renderer import Renderer; cameras = Renderer(), Renderer()"
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"DISPLAY": display}, check=True)


def test_the_laptop_stays_awake_until_ctrl_c_however_often_that_is_pressed(start, write, tmp_path):
    write("sitecustomize.py", SITE)
    paths = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    service = start("serve", env={"PYTHONPATH": paths, "XDG_SESSION_DESKTOP": "", "DBUS_SESSION_BUS_ADDRESS": ""})
    service.expect("Ready")
    assert (tmp_path / "awake").exists()
    interruption = write("interrupt", "")
    wait_until(lambda: not interruption.exists())
    while service.process.poll() is None:
        with suppress(ProcessLookupError):
            service.signal_all(signal.SIGINT)
        time.sleep(0.005)
    assert "cannot be kept awake" not in service.finish()
    assert not (tmp_path / "awake").exists()


def test_opencv_is_configured_before_it_is_loaded(write, tmp_path):
    """On Windows it copies the environment as it loads, and a webcam may take a minute without this variable."""
    write("cv2.py", "import os\nraise SystemExit(os.environ.get('OPENCV_VIDEOIO_MSMF_ENABLE_HW_TRANSFORMS', 'unset'))")
    paths = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    done = subprocess.run([COMMAND, "doctor"], env=os.environ | {"PYTHONPATH": paths}, capture_output=True, text=True)
    assert done.stderr == "0\n"
