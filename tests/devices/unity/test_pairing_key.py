"""The pairing key, from `shim --out` to an app under Mono."""

import hashlib
import hmac
import re
import shutil
import socket
import threading
from contextlib import closing, suppress
from pathlib import Path

import pytest

from support.mono import App, build_app, build_engine
from support.service import Running, wait_until
from support.shim_listener import WANT
from support.wire import Glasses, frame, hello


def key_of(folder):
    return re.search(r'"([0-9a-f]{32})"', (folder / "PairingKey.cs").read_text())[1]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """The folder in which `shim --out` was run, with that laptop's home."""
    folder = tmp_path_factory.mktemp("project")
    Running(["shim", "--out", "Shim"], cwd=folder).finish()
    return folder


@pytest.fixture(scope="module")
def program(project, tmp_path_factory):
    return build_app(project, "2.x", build_engine(tmp_path_factory.mktemp("engine")), project / "Shim")


@pytest.fixture
def app(program):
    app = App(program, "light-01")
    app.do("Spawn Sign", "Tag Sign", "AddSign Sign")
    yield app
    app.quit()


def has_model(status):
    return any(thing["key"] == "Sign" and thing["has_model"] for thing in status["objects"])


def answer_discovery(asked, ports):
    """Plays laptops that answer a broadcast, always in this order."""
    with suppress(OSError):
        while True:
            asker = asked.recvfrom(100)[1]
            for answer in ("nonsense:x", *(f"127.0.0.1:{port}" for port in ports)):
                asked.sendto(answer.encode(), asker)


def test_it_passes_over_laptops_without_its_key_and_is_on_air_at_its_own_with_no_click(project, start, listener, app):
    own = start("serve", "--camera", "none", env={"NREAL_OBSERVER_HOME": str(project / "home")})
    other = start("serve", "--camera", "none")
    with socket.socket(type=socket.SOCK_DGRAM) as asked:
        asked.bind(("127.0.0.1", 0))
        ports = [listener.address.split(":")[1], other.sharing_port, own.sharing_port]
        threading.Thread(target=answer_discovery, args=(asked, ports), daemon=True).start()
        app.do(f"Discover 127.0.0.1:{asked.getsockname()[1]}")
        own.status_when(lambda status: has_model(status) or listener.batches())
    assert [[kind for kind, _ in frames] for frames in listener.connections] == [[20000, 20012]]
    assert bytes.fromhex(key_of(project / "Shim")) not in b"".join(body for _, body in listener.connections[0])
    assert (own.api("status")["headsets"][0]["paired"], other.api("status")["headsets"]) == (True, [])
    assert key_of(project / "Shim") not in own.output + other.output + str(own.api("status"))

    # The same exchange by hand, from docs/reference/protocols.md, after another device has taken the first place.
    def sign(purpose, nonces):
        return hmac.digest(bytes.fromhex(key_of(project / "Shim")), purpose + nonces, hashlib.sha256)

    first, proofs = Glasses(own.sharing_port, "127.0.0.2"), []
    for name, address in (("paired", "127.0.0.3"), ("replayed", "127.0.0.4")):
        link = socket.create_connection(("127.0.0.1", own.sharing_port), 30, (address, 0))
        link.sendall(hello(name) + frame(20012, b"n" * 16 + sign(b"challenge", b"n" * 16)))
        answer = link.recv(92, socket.MSG_WAITALL)[44:]
        assert answer[16:] == sign(b"answer", b"n" * 16 + answer[:16])
        proofs.append((link, sign(b"proof", b"n" * 16 + answer[:16])))
        link.sendall(frame(20014, proofs[0][1]) + frame(1, b"\n" + bytes([len(name)]) + name.encode()))
    status = own.status_when(lambda status: len(status["headsets"] + status["waiting_headsets"]) == 4)
    assert [one["name"] for one in status["headsets"] if one["paired"]] == ["light-01", "paired"]
    assert "replayed" in [one["name"] for one in status["waiting_headsets"]]
    first.socket.close()


def test_a_forged_answer_gets_no_mesh(app):
    with socket.create_server(("127.0.0.1", 0)) as server:
        app.do(f"Connect 127.0.0.1:{server.getsockname()[1]}")
        with closing(server.accept()[0]) as link:
            challenge = link.recv(44 + 19 + 44 + 48, socket.MSG_WAITALL)[-48:]
            link.sendall(frame(20013, challenge) + frame(20002, bytes(8)) + frame(WANT, bytes(20)))
            with suppress(ConnectionResetError):
                assert link.recv(100) == b""
        assert "pairing key" in wait_until(lambda: app.do("Problem"))


def test_a_mismatch_is_named_at_both_ends_and_pair_mends_it(project, start, app, tmp_path):
    service = start("serve", "--camera", "none")
    app.do(f"Connect 127.0.0.1:{service.sharing_port}")
    status = service.status_when(lambda status: status["headsets"] or status["key_mismatches"])
    assert "The pairing key of light-01 at 127.0.0.1 does not match" in str(status["checklist"])
    wait_until(lambda: "does not match this app's" in app.do("Problem"))

    # As an editor on Windows may have saved it.
    (tmp_path / "PairingKey.cs").write_text((project / "Shim/PairingKey.cs").read_text(), "utf-16", newline="\r\n")
    assert key_of(project / "Shim") not in start("pair", "PairingKey.cs").finish()
    assert service.status_when(has_model)["key_mismatches"] == []
    assert (app.do("Problem"), (tmp_path / "home/pairing-keys.json").stat().st_mode & 0o077) == ("", 0)


def test_an_update_on_another_laptop_keeps_the_copys_key(project, start, tmp_path):
    start("shim", "--out", "Own").finish()
    shutil.copytree(project / "Shim", tmp_path / "Shim")
    (tmp_path / "Shim/Observer.cs").write_text("// an older release")
    assert "Observer.cs: differs" in start("shim", "--out", "Shim").error()
    assert "keeps the pairing key" in start("shim", "--out", "Shim", "--force").finish()
    assert key_of(tmp_path / "Shim") == key_of(project / "Shim") != key_of(tmp_path / "Own")
    assert (tmp_path / "Shim/Observer.cs").read_bytes() == (project / "Shim/Observer.cs").read_bytes()
    (tmp_path / "Shim/PairingKey.cs").write_text('Hex = "12";')
    assert "holds no pairing key" in start("shim", "--out", "Shim", "--force").error()


def test_no_copy_goes_into_a_take(start, tmp_path):
    take = shutil.copytree(Path(__file__).parents[2] / "bridge/take/versions/1.take", tmp_path / "a.take")
    before = sorted(take.rglob("*"))
    assert "inside the take" in start("shim", "--out", "a.take", "--force").error()
    assert sorted(take.rglob("*")) == before
