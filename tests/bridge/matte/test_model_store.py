"""The download and the checks of the models' files, against a store on loopback."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from nreal_observer.bridge.ipc.events import CameraStatus, RelayStatus
from nreal_observer.bridge.ipc.settings import Addresses
from nreal_observer.bridge.matte import model_store
from nreal_observer.bridge.matte.learned.live import live_finder
from nreal_observer.bridge.matte.model_store import ModelFile, fetch_models, read_model
from nreal_observer.bridge.scene.matte_style import MatteStyle
from nreal_observer.bridge.storage.home import home
from nreal_observer.bridge.web.checklist import ChecklistInputs, checklist
from nreal_observer.calibration.base.errors import UserError
from support.wearer import MatteHarness, Person

MODEL = ModelFile("a.tflite", hashlib.sha256(b"weights").hexdigest(), "folder/a.tflite?generation=1")


class Store(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        status, body = self.server.reply
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def store(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Store) as server:
        server.asked, server.reply = [], (200, b"weights")
        monkeypatch.setattr(model_store, "STORE", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setattr(model_store, "MODELS", (MODEL,))
        monkeypatch.delenv("NREAL_OBSERVER_MODELS")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_a_model_is_fetched_once_and_again_only_if_it_is_damaged(store):
    fetch_models()
    fetch_models()
    assert (read_model(MODEL), store.asked) == (b"weights", ["/folder/a.tflite?generation=1"])
    (home() / "models/a.tflite").write_bytes(b"weigh")
    with pytest.raises(UserError, match=r"a.tflite, is damaged.*doctor"):
        read_model(MODEL)
    fetch_models()
    assert (read_model(MODEL), len(store.asked)) == (b"weights", 2)


@pytest.mark.parametrize(("reply", "cause"), [((200, b"<html>Log in"), "wrong hash"), ((404, b""), "Not Found")])
def test_a_failed_download_names_its_cause_and_leaves_no_file(store, reply, cause):
    store.reply = reply
    with pytest.raises(UserError, match=cause):
        fetch_models()
    assert not list(home().rglob("*.tflite"))


def test_a_named_folder_is_only_checked(store, monkeypatch, tmp_path, write):
    monkeypatch.setenv("NREAL_OBSERVER_MODELS", str(tmp_path))
    with pytest.raises(UserError, match=r"is missing.*NREAL_OBSERVER_MODELS"):
        fetch_models()
    write("a.tflite", b"weights")
    fetch_models()
    assert store.asked == []


def test_a_shoot_without_the_models_fetches_nothing_and_uses_the_room_and_the_checklist_says_so(store):
    harness = MatteHarness(finder=live_finder())
    harness.wait(1)
    assert harness.show([Person(0.3)]) > 0.9
    assert store.asked == []

    def steps():
        camera = CameraStatus(matte_problem=harness.matte.model_problem)
        inputs = ChecklistInputs(Addresses(), ["127.0.0.1"], [], RelayStatus(), [camera], {})
        return [step for step in checklist(inputs) if step.id == "people"]

    assert steps()[0].state == "todo" and "nreal-observer doctor" in steps()[0].advice[0]
    harness.matte.restyle(MatteStyle("background"))
    assert steps() == []
