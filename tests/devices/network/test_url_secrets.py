"""No password or key in a URL reaches a take, a status, a message or a command line."""

import base64
import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress

import psutil
import pytest

from nreal_observer.devices.network.urls import shown_url
from support.camera_servers import MotionJpeg, serving
from support.service import wait_until

SECRET = "hunter2"


def free_port(kind=socket.SOCK_STREAM):
    with socket.socket(type=kind) as unused:
        unused.bind(("127.0.0.1", 0))
        return unused.getsockname()[1]


def command_lines(service):
    lines = []
    for process in [psutil.Process(service.process.pid), *service.children()]:
        with suppress(psutil.NoSuchProcess):
            lines.append(" ".join(process.cmdline()))
    return lines


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("rtsp://admin:hunter2@10.0.0.5:554/stream1", "rtsp://10.0.0.5:554/stream1"),
        ("rtsp://admin:hun/te@r#2?x@10.0.0.5/live", "rtsp://10.0.0.5/live"),
        ("rtsp://admin:12/hunter2@10.0.0.5/live", "rtsp://10.0.0.5/live"),
        ("rtsp://admin:hunter/2@cam.local/live", "rtsp://cam.local/live"),
        ("rtsp://admin:hun@ter/2@cam.local/live", "rtsp://***"),
        ("http://10.0.0.5/user=admin&password=hun@ter2&channel=1", "http://10.0.0.5/***"),
        ("http://cam.local:81/video?password=hun@ter2", "http://cam.local:81/video"),
        ("http://cam.local:8x/video?password=hun@ter2", "http://***"),
        ("http://nvr:1984/video?src=rtsp://admin:hunter2@10.0.0.5", "http://***"),
        ("http://[::1]/hunter2/video", "http://[::1]/***"),
        ("http://10.0.0.5/video#hunter2", "http://10.0.0.5/***"),
        ("http://10.0.0.5#hunter2", "http://10.0.0.5/***"),
        ("rtsp://admin:hunter2", "rtsp://***"),
        ("admin:hunter2@rtsp://10.0.0.5", "***"),
        ("rtmp://10.0.0.5/live/cam1", "rtmp://10.0.0.5/live/***"),
        ("rtmp://10.0.0.5/hunter2/live", "rtmp://10.0.0.5/***"),
    ],
)
def test_only_the_host_and_common_words_are_shown(url, shown):
    assert shown_url(url) == shown


def test_a_url_may_come_from_a_file_and_its_password_may_hold_any_character(start, write):
    requests = []

    class NeedsLogin(MotionJpeg):
        def read_request(self):
            requests.append(request := super().read_request())
            if "Authorization" not in request:
                self.wfile.write(b'HTTP/1.0 401 No\r\nWWW-Authenticate: Basic realm="camera"\r\n\r\n')
                raise ConnectionError

    login = f"127.0.0.1:{SECRET}/@#?x"  # with this user's name, only loopback is tried if the password is misread
    with serving(NeedsLogin) as port:
        file = write("camera.txt", f"\ufeffhttp://{login}@127.0.0.1:{port}/video\r\n")
        status = start("serve", "--camera", f"@{file}").status_when(lambda status: status["camera"]["has_picture"])
    assert status["camera"]["name"] == f"http://127.0.0.1:{port}/video"
    assert base64.b64encode(login.encode()).decode() in requests[1]


@pytest.mark.realtime
def test_cameras_keep_their_secrets_out_of_the_take_the_status_and_the_terminal(start, tmp_path):
    with serving(MotionJpeg) as port:
        host = f"127.0.0.1:{port}"
        urls = [f"http://{host}/user=admin&password={SECRET}&channel={channel}" for channel in (1, 2)]
        urls.append(f"http://admin:{SECRET}@{host}/video?token={SECRET}")
        service = start("serve", *(f"--camera={url}" for url in urls))
        service.status_when(lambda status: all(camera["has_picture"] for camera in status["cameras"]))
        service.api("record/start", "POST")
        service.expect("was lost")
        status = service.status_when(lambda status: status["recording"] and status["recording"]["seconds"] > 0.3)
        service.api("record/stop", "POST")
        service.end()  # so that no draft comes or goes while the files are read
    names = {camera["name"] for camera in status["cameras"]}
    assert len(names) == 3 and all(host in name for name in names)
    assert SECRET not in json.dumps(status) + service.output
    assert list(tmp_path.glob("recordings/*.take/take.json"))
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    (holder,) = [path for path in files if SECRET.encode() in bytes(path) + path.read_bytes()]
    assert holder.parent == tmp_path / "home/setups"  # the next run needs the URLs
    assert os.name == "nt" or holder.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    "arguments",
    [
        ["serve", "--camera", "rtmp://127.0.0.1:{port}/live/hunter2"],
        ["serve", "--camera", "admin:hunter2@127.0.0.1/video"],
        ["serve", "--stream", "rtmp://127.0.0.1:0/hunter2/key"],
        ["serve", "rtmp://127.0.0.1:{port}/live/hunter2"],
        ["info", "http://admin:hunter2@127.0.0.1:{port}/video"],
    ],
    ids=["closed-port", "no-scheme", "bad-port", "no-option", "not-a-file"],
)
def test_an_error_does_not_repeat_a_secret(start, arguments):
    command = start(*(argument.format(port=free_port()) for argument in arguments))
    command.expect("Error: ")
    assert SECRET not in command.finish(command.process.wait())


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")
@pytest.mark.skipif(sys.platform == "win32", reason="Windows keeps a process's command line as it was")
def test_a_stream_key_is_in_no_command_line_and_still_reaches_the_server(start, tmp_path):
    srt = f"srt://127.0.0.1:{free_port(socket.SOCK_DGRAM)}?passphrase={SECRET * 2}"
    rtmp, unreachable = f"rtmp://127.0.0.1:{free_port()}/live/{SECRET}", f"rtmp://127.0.0.1:{free_port()}/live/{SECRET}"
    urls = [rtmp, f"{srt}&streamid=#!::r={SECRET}&latency=50000", unreachable + "a", unreachable + "b"]
    with ExitStack() as stack:
        logs = [tmp_path / "rtmp.log", tmp_path / "srt.log"]
        sources = [["-listen", "1", "-i", rtmp.replace(SECRET, "other")], ["-i", f"{srt}&mode=listener"]]
        for source, log in zip(sources, logs, strict=True):
            command = ["ffmpeg", "-v", "verbose", "-nostdin", *source, "-c", "copy", "-f", "null", "-"]
            stack.callback(
                stack.enter_context(subprocess.Popen(command, stderr=stack.enter_context(log.open("w")))).kill
            )
        port = stack.enter_context(serving(MotionJpeg))
        options = ["--camera", f"http://127.0.0.1:{port}/video", "--token", SECRET + "t"]
        service = start("serve", *options, *(f"--stream={url}" for url in urls))
        states = ["live", "live", "reconnecting", "reconnecting"]
        status = service.status_when(lambda status: [output["state"] for output in status["outputs"]] == states)
        lines = command_lines(service)
        assert any("srt://" in line and "latency=50000" in line for line in lines[1:])
        assert SECRET not in str(lines) + json.dumps([status["outputs"], status["warnings"]])
        assert len({output["name"] for output in status["outputs"]}) == 4
        wait_until(lambda: all(SECRET in log.read_text().partition("Input #0")[0] for log in logs))
