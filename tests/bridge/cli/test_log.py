"""What the commands write to the log, and that no secret is among it."""

import json
import os
import re
import socket

import pytest

from support.http import request
from support.service import wait_until

# It is loaded into each of the service's processes. It stands in for a library that logs, or raises, every secret.
CARELESS_LIBRARY = """
import logging, os, pathlib, threading, time

def leak():
    while not (pathlib.Path("leak").exists() and logging.getLogger("nreal_observer").level):
        time.sleep(0.05)
    secrets = pathlib.Path("leak").read_text()
    logging.getLogger("aiohttp.server").error("careless %s", secrets)
    raise ValueError(secrets)

threading.Thread(target=leak, daemon=True).start()
"""


def logs_in(folder, name="*"):
    return "".join(path.read_text("utf-8") for path in sorted(folder.glob(f"home/logs/{name}-*.log")))


def test_the_service_logs_its_story_in_all_three_processes_and_no_secret(start, tmp_path, write):
    start("shim", "--out", "shim").finish()
    (pairing_key,) = json.loads((tmp_path / "home/pairing-keys.json").read_text())["keys"]
    (tmp_path / "site").mkdir()
    write("site/sitecustomize.py", CARELESS_LIBRARY)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        streams = ["--stream", f"rtmp://me:RtmpPassword@{address}/live/StreamKey"]
        path = os.pathsep.join(filter(None, [str(tmp_path / "site"), os.environ.get("PYTHONPATH")]))
        service = start("serve", "--dashboard-token", "Dash Token", *streams, env={"PYTHONPATH": path})
        phone_token = service.phone_url.partition("token=")[2]
        assert request(service.phone_url).status == 200
        start("simulate", "--connect", f"127.0.0.1:{service.sharing_port}", "--duration", 0.3).finish()
        service.expect("Headset .* left")
        secrets = [phone_token, "Dash Token", "RtmpPassword", "StreamKey", pairing_key]
        write("leak.draft", " ".join(secrets)).rename(tmp_path / "leak")
        for name in ("serve", "relay", "studio"):
            service.expect(f"of {name} has crashed .* log in {re.escape(str(tmp_path / 'home' / 'logs'))}")
            assert re.search(r"(?s)careless \*\*\*.*Traceback.*ValueError: \*\*\*", logs_in(tmp_path, name))
        relay_id = int(re.search(r"relay process has started, with id (\d+)", logs_in(tmp_path, "serve"))[1])
        next(child for child in service.children() if child.pid == relay_id).kill()
        wait_until(lambda: logs_in(tmp_path, "serve").count("relay process has started") == 2)
    story = [
        r"Packages: .*av-\d.*nreal_observer-\d",
        r"Python 3\.",
        rf"Command: serve .*camera=phone .*quality=auto .*stream=rtmp://{address}/live/\*\*\*",
        r"Camera 1: .*no picture",
        r"Headset \S+ connected",
        r"Headset \S+ left",
        r"relay process has ended, with status -?[1-9]",
        r"WARNING .* relay process ended unexpectedly",
    ]
    assert [line for line in story if not re.search(line, logs_in(tmp_path, "serve"))] == []
    assert [secret for secret in secrets if secret in logs_in(tmp_path)] == []
    assert "careless" not in service.output


@pytest.mark.parametrize(
    ("arguments", "status", "logged"),
    [
        (["--stream", "SECRET"], 1, "A live output is rtmp://"),
        (["--stream", "srt://127.0.0.1?passphrase=SECRET-SECRET"], 1, "needs a port"),
        (["--stream", "@url.txt"], 1, "needs a port"),
        (["--camera", "admin:SECRET@127.0.0.1/main"], 1, "is not a whole URL"),
        (["--token", "my", "SECRET"], 2, "unexpected extra argument"),
        (["--tokn", "SECRET"], 2, "No such option"),
    ],
)
def test_a_commands_error_is_logged_without_a_mistyped_secret(start, tmp_path, write, arguments, status, logged):
    write("url.txt", "srt://127.0.0.1?passphrase=SECRET-SECRET")
    assert logged in start("serve", *arguments).error(status)
    assert re.search(f"ERROR .*{logged}.*\n.*ended, with status {status}", log := logs_in(tmp_path))
    assert "SECRET" not in log


def test_a_home_folder_that_cannot_be_written_does_not_stop_the_service(start, tmp_path, write):
    write("home", "a file is in the folder's place")
    (temporary := tmp_path / "temporary").mkdir()
    service = start("serve", env={"TMPDIR": str(temporary)})
    service.expect("certificate.pem: cannot be written .* a new certificate at each start")
    assert request(service.phone_url).status == 200
    assert list(temporary.rglob("*.pem")) == []
