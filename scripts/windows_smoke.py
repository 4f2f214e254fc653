"""A short test, on loopback, of what works differently on Windows. `wine_smoke.py` runs it on Linux.

usage: .venv\\Scripts\\python scripts\\windows_smoke.py [doctor] [shoot] [start-up] [webcam] [network-error]
"""

import ctypes
import http.client
import json
import os
import re
import signal
import socket
import ssl
import struct
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import av
import cv2
import psutil  # type: ignore[import-untyped, unused-ignore]

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.footage import floor_picture, small_camera, walk

LOOPBACK = "127.0.0.1"
# `doctor` only checks a named folder of models, so this keeps the check off the internet.
NO_DOWNLOAD = {"NREAL_OBSERVER_MODELS": str(Path(__file__).resolve().parents[1] / ".models_cache")}
PORTS = [f"--bind={LOOPBACK}", *(f"--{name}-port=0" for name in ("sharing", "discovery", "bus", "web", "local"))]
TIMEOUT_S = 240
RESETS = 60  # more than a port keeps open for connections without a token
CREATE_NO_WINDOW, IDLE_PRIORITY_CLASS, CTRL_C_EVENT = 0x08000000, 0x40, 0

T = TypeVar("T")


def wait_until(condition: Callable[[], T | None], what: str) -> T:
    deadline = time.monotonic() + TIMEOUT_S
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.05)
    return result


class Command:
    """One `nreal-observer` command, in a console of its own."""

    def __init__(self, folder: Path, arguments: tuple[str, ...]) -> None:
        self._log = folder / f"log-{time.monotonic_ns()}.txt"
        with self._log.open("wb") as log:
            self.process = psutil.Popen(
                [sys.executable, "-m", "nreal_observer.bridge.cli", *arguments],
                cwd=folder,
                env=os.environ
                | {"NREAL_OBSERVER_HOME": str(folder / "home"), "PYTHONIOENCODING": "utf-8"}
                | NO_DOWNLOAD,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                creationflags=CREATE_NO_WINDOW,
            )

    @property
    def output(self) -> str:
        return self._log.read_text("utf-8", "replace")

    def expect(self, pattern: str) -> str:
        """Waits until the output matches `pattern`. Returns the last group, or the whole match if it has none."""
        wait_until(lambda: re.search(pattern, self.output) or self.process.poll() is not None, pattern)
        found = re.search(pattern, self.output)
        assert found, f"it ended without printing {pattern}"
        return found[found.lastindex or 0]

    def call(self, path: str, method: str = "GET") -> Any:
        port = int(self.expect(r"Dashboard: http://[\d.]+:(\d+)"))
        with closing(http.client.HTTPConnection(LOOPBACK, port, timeout=TIMEOUT_S)) as connection:
            connection.request(method, f"/api/{path}", "{}" if method == "POST" else None)
            reply = connection.getresponse()
            assert reply.status == 200, reply.read()
            return json.load(reply)

    def record_a_second(self) -> str:
        name: str = self.call("record/start", "POST")["name"]
        wait_until(lambda: (self.call("status")["recording"] or {}).get("seconds", 0) > 1.5, "the recording")
        return name

    def press_ctrl_c(self, times: int) -> None:
        """Sends Ctrl-C to every process of the command's console, as a terminal does."""
        if sys.platform == "win32":
            kernel = ctypes.windll.kernel32
            kernel.FreeConsole()
            assert kernel.AttachConsole(self.process.pid), ctypes.WinError()
            for _ in range(times):
                assert kernel.GenerateConsoleCtrlEvent(CTRL_C_EVENT, 0), ctypes.WinError()
                time.sleep(0.15)
            kernel.FreeConsole()

    def assert_clean_end(self) -> None:
        wait_until(lambda: self.process.poll() is not None, "its end")
        assert self.process.returncode == 0, f"exit status {self.process.returncode}"
        assert not re.search("Traceback|Error|has crashed", self.output)


@contextmanager
def running(folder: Path, *arguments: str) -> Iterator[Command]:
    command = Command(folder, arguments)
    try:
        yield command
    except Exception:
        print(command.output)
        raise
    finally:
        with suppress(psutil.NoSuchProcess):
            for process in [*command.process.children(recursive=True), command.process]:
                process.kill()


def frames_in(video: Path) -> int:
    """Counts a video's frames, and checks that its index lists them all."""
    with av.open(str(video)) as file:
        frames = sum(1 for _ in file.decode(video=0))
        assert file.streams.video[0].frames == frames, f"{video.name} has no whole index"
        return frames


def film_a_walk(path: Path) -> None:
    """Writes ten minutes from a camera that walks to and fro. Only a moving camera makes a render load SciPy."""
    camera, floor = small_camera(), floor_picture()
    pictures = [cv2.imencode(".jpg", camera.shoot(view, floor))[1].tobytes() for view in walk(30)]
    with av.open(str(path), "w") as file:
        stream = file.add_stream("mjpeg", rate=10)
        assert isinstance(stream, av.VideoStream)
        context = stream.codec_context
        context.width, context.height = camera.size
        context.pix_fmt = "yuvj420p"
        for index, picture in enumerate((pictures + pictures[::-1]) * 100):
            packet = av.Packet(picture)
            packet.stream, packet.pts, packet.dts, packet.is_keyframe = stream, index, index, True
            file.mux(packet)


def check_doctor(folder: Path) -> None:
    with running(folder, "doctor", *PORTS) as doctor:
        doctor.assert_clean_end()
        *checks, last = doctor.output.splitlines()
        assert all(line.startswith(("ok ", "note ")) for line in checks) and last.startswith("The log is in")
        assert "on Windows" in doctor.output and re.search("ok +Sleep", doctor.output)


def check_shoot(folder: Path) -> None:
    film_a_walk(folder / "walk.avi")
    with running(folder, "serve", *PORTS, "--camera=walk.avi", "--camera=phone", "--token=smoke-test-token") as service:
        wait_until(lambda: service.call("status")["camera"] and service.call("status")["camera"]["pose"], "a pose")
        name = service.record_a_second()
        # A player that has the file open stops Windows from replacing it.
        with (folder / "recordings" / name).open("rb"):
            frames = service.call("record/stop", "POST")["frames"]
        assert frames_in(folder / "recordings" / name) == frames
        print(f"ok: a recording of {frames} frames, which a player had open")
        reset_connections(service)
        render_from_dashboard(service, folder / "recordings" / name)

        name = service.record_a_second()
        children = service.process.children(recursive=True)
        service.press_ctrl_c(times=4)
        service.assert_clean_end()
        assert frames_in(folder / "recordings" / name) == int(service.expect(rf"{re.escape(name)}: (\d+) frames"))
        wait_until(lambda: not any(child.is_running() for child in children), "the end of its children")
        assert not list(folder.rglob("*.nreal-*")), "a lock or a draft was left"
        print("ok: Ctrl-C, pressed four times, finishes the recording")


def reset_connections(service: Command) -> None:
    port = int(service.expect(r"Dashboard: http://[\d.]+:(\d+)"))
    (listening,) = set(map(int, re.findall(r"https://[\d.]+:(\d+)", json.dumps(service.call("status")))))
    for target in (port, listening) * RESETS:
        with socket.create_connection((LOOPBACK, target)) as connection:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("HH", 1, 0))
        time.sleep(0.03)
    tls = ssl.create_default_context()
    tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE  # the service made its own certificate
    with closing(http.client.HTTPSConnection(LOOPBACK, listening, timeout=TIMEOUT_S, context=tls)) as phone:
        phone.request("GET", "/phone?token=wrong")
        assert phone.getresponse().status == 403
    assert not any("connections" in warning for warning in service.call("status")["warnings"])
    print(f"ok: both web ports answer after {RESETS} reset connections each")


def render_from_dashboard(service: Command, recording: Path) -> None:
    name = service.call(f"recordings/{recording.name}/render", "POST")["name"]
    wait_until(lambda: service.call("status")["render"]["text"] != "Starting", "the render's start")
    priorities = [child.nice() for child in service.process.children(recursive=True)]
    assert priorities.count(IDLE_PRIORITY_CLASS) == 1, (priorities, service.call("status")["render"])
    wait_until(lambda: service.call("status")["render"]["state"] != "running", "the render")
    assert (status := service.call("status")["render"])["state"] == "done", status
    assert frames_in(recording.with_name(name)) == frames_in(recording)
    print("ok: a render of a moving camera from the dashboard, at a low priority")


def check_start_up(folder: Path) -> None:
    with running(folder, "serve", *PORTS) as service:

        def has_started_a_child() -> bool:
            with suppress(psutil.Error, OSError):  # such as a short-lived `cmd /c ver`
                return any("--multiprocessing-fork" in each.cmdline() for each in service.process.children(True))
            return False

        wait_until(has_started_a_child, "its first child")
        service.press_ctrl_c(times=8)
        service.assert_clean_end()


def check_webcam(folder: Path) -> None:
    """Checks that OpenCV sees the variables that the command sets. If it does, it leaves FFmpeg out of its backends."""
    with running(folder, "serve", *PORTS, "--camera=9") as service:
        service.expect("Camera 9 cannot be opened")
        assert "dshow" not in service.output


def check_network_error(folder: Path) -> None:
    with socket.socket() as closed:
        closed.bind((LOOPBACK, 0))
        film_a_walk(folder / "walk.avi")
        url = f"rtmp://{LOOPBACK}:{closed.getsockname()[1]}/live/key"
        with running(folder, "serve", *PORTS, "--camera=walk.avi", f"--stream={url}") as service:
            assert not re.search(r"\d", service.expect(r"cannot be reached \((.*?)\)")), "the reason is only a number"


CHECKS = {
    "doctor": check_doctor,
    "shoot": check_shoot,
    "start-up": check_start_up,
    "webcam": check_webcam,
    "network-error": check_network_error,
}


def main() -> int:
    signal.signal(signal.SIGINT, lambda *_: None)  # we share the console in which we press Ctrl-C
    sys.stdout.reconfigure(line_buffering=True, encoding="utf-8")  # type: ignore[union-attr]
    failed = []
    for name in sys.argv[1:] or CHECKS:
        started = time.monotonic()
        with tempfile.TemporaryDirectory(prefix="Zoë's booth ", ignore_cleanup_errors=True) as folder:
            try:
                CHECKS[name](Path(folder))
            except Exception:
                traceback.print_exc(file=sys.stdout)
                failed.append(name)
        print(f"{'FAILED' if name in failed else 'passed'}: {name}, in {time.monotonic() - started:.0f} s")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
