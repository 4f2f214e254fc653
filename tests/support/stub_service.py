"""The real web server in the test's own process. The test plays the relay and the studio, so it starts in no time."""

import threading
from concurrent.futures import Future
from dataclasses import replace

from nreal_observer.bridge.encoding.result import Recorded
from nreal_observer.bridge.ipc import commands, events
from nreal_observer.bridge.ipc.settings import Addresses, CameraChoice, Settings
from nreal_observer.bridge.web.options import WebOptions
from nreal_observer.bridge.web.server import WebServer
from support.http import request


def camera(number=1, **changes):
    return replace(events.CameraStatus(number, "webcam", has_picture=True, size=(640, 360)), **changes)


def headset(name="light", **changes):
    return replace(events.HeadsetStatus(name, True, "ok", 1, 5.0, 1.0, 30.0, None, "sighting"), **changes)


def shared_object(key, owner="light", **changes):
    return replace(
        events.ObjectStatus(hash((key, owner)) % 10**9, key, owner, False, True, None, (), [], []), **changes
    )


class StubService:
    """Keeps the commands that the server sends. It starts and stops recordings, and answers from `results`."""

    def __init__(self, folder, sources=("0",), scene_file=None):
        self.commands, self.results = [], {}
        self.folder = folder / "recordings"
        self.relay, self.studio = events.RelayStatus(), events.StudioStatus()
        settings = Settings(cameras=tuple(map(CameraChoice, sources)), addresses=Addresses.any_free())
        options = WebOptions("token", None, None, None, self.folder, folder / "nudges.json", scene_file)
        self._server = WebServer(settings, options, self, lambda _: None)
        self.dashboard_url = f"http://127.0.0.1:{self._server.links.local_port}/"
        self.phone_url = self._server.links.phone("127.0.0.1")
        self.phone_link = self._server.phone
        self._server.__enter__()
        self._lock, self._closed = threading.Lock(), threading.Event()
        self.is_studio_hung = False
        self.send(events.StudioReady([], [None] * len(sources)))
        self.set_studio(cameras=tuple(camera(number) for number, _ in enumerate(sources, 1)))
        self._reporter = threading.Thread(target=self._report)
        self._reporter.start()

    def _report(self):
        while not self._closed.wait(0.25):
            self.set_relay()
            if not self.is_studio_hung:
                self.set_studio()

    def close(self):
        if not self._closed.is_set():
            self._closed.set()
            self._reporter.join()
            self._server.__exit__()

    def send(self, event):
        self._server.on_event(event)

    def set_studio(self, **changes):
        with self._lock:
            self.studio = replace(self.studio, **changes)
            self.send(self.studio)

    def set_relay(self, **changes):
        with self._lock:
            self.relay = replace(self.relay, **changes)
            self.send(self.relay)

    def call(self, path, body=None, method="POST"):
        return request(f"{self.dashboard_url}api/{path}", method, body)

    def status(self):
        return self.call("status", method="GET").json

    def sent(self, kind):
        return [command for command in self.commands if isinstance(command, kind)]

    def post(self, command):
        """Like `request`, it is the server's side of `Children`."""

    def request(self, command):
        self.commands.append(command)
        path, result, reply = self.folder / "take.mp4", self.results.get(type(command)), Future()
        if isinstance(command, commands.StartRecording):
            self.set_studio(
                recording=events.RecordingStatus(path, 5.0, False, needs_sync_mark=self.studio.is_camera_absent)
            )
            result = path
        elif isinstance(command, commands.StopRecording):
            self.set_studio(recording=None)
            self.send(result := result or Recorded(path, 150, 5.0))
        reply.set_result(result)
        return reply
