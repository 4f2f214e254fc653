"""The least of a service, written from docs/reference/protocols.md. It shows what the shim puts on the wire."""

import io
import socket
import struct
import threading
from contextlib import suppress
from types import SimpleNamespace

from support.service import wait_until
from support.wire import HEADER, frame

HELLO, PING, PONG, BATCH, ACK, SIGHTING, WANT, CHUNK, NOTES, CALL, GOODBYE = 20000, *range(20002, 20012)
LOGIN, VIEW_OFFER, SIGHTING_PROBLEM = 1, 20015, 20016
UNLIT, BLENDED, CUT_OUT, DOUBLE_SIDED, ADDITIVE, BLACK_IS_CLEAR, CLAMP_U, CLAMP_V = (1 << bit for bit in range(8))
VISIBLE, GRABBED, LOST, TELEPORTED, PINCHING = 1, 2, 4, 8, 512


def split_frames(stream):
    """(id, body) for each frame."""
    while len(header := stream.read(HEADER.size)) == HEADER.size:
        kind, length, _ = HEADER.unpack(header)
        if len(body := stream.read(length)) == length:
            yield kind, body


def read_batch(body):
    stream = io.BytesIO(body)

    def number(size, signed=False):
        return int.from_bytes(stream.read(size), "little", signed=signed)

    batch = SimpleNamespace(sequence=number(4), time=number(8), gap=number(4), epoch=number(2), is_key=number(1))
    batch.samples = {}
    while stream.tell() < len(body):
        sample = batch.samples[number(3)] = {}
        contents = number(1)
        sample["removed"] = bool(contents & 1)
        if sample["removed"]:
            continue
        sample |= {"position": tuple(number(3, True) / 10000 for _ in "xyz"), "rotation": number(6), "flags": number(4)}
        if contents & 2:
            sample["scale"] = struct.unpack("<3f", stream.read(12))
        if contents & 4:
            sample["color"] = tuple(stream.read(4))
        if contents & 16:
            sample |= {"parent": number(3), "key": stream.read(number(1)).decode()}
            if sample["parent"]:
                sample |= {"material": number(1), "mesh": stream.read(16), "texture": stream.read(16)}
    return batch


def stop_listening(server):
    """Closing alone would not wake a thread that waits in `accept`."""
    with suppress(OSError):
        server.shutdown(socket.SHUT_RDWR)
    server.close()


class Listener:
    """It pings, and acknowledges nothing unless told to."""

    def __init__(self):
        self._server = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._server.getsockname()[1]}"
        self.connections = []  # the frames of each
        self.is_silent = False
        self._socket = None
        self._closed = threading.Event()
        threading.Thread(target=self._serve, daemon=True).start()
        threading.Thread(target=self._ping, daemon=True).start()

    def bodies(self, kind, connection=-1):
        return [body for found, body in (self.connections or [[]])[connection][:] if found == kind]

    def batches(self, connection=-1):
        return [read_batch(body) for body in self.bodies(BATCH, connection)]

    def living(self):
        """The latest state of everything, by key."""
        things = {}
        for batch in self.batches():
            for number, sample in batch.samples.items():
                things[number] = things.get(number, {"id": number}) | sample
        return {
            f"{things[thing['parent']]['key']}/{thing['key']}" if thing["parent"] else thing["key"]: thing
            for thing in things.values()
            if not thing["removed"]
        }

    def until(self, key, **wanted):
        def found():
            thing = self.living().get(key)
            return thing and all(thing[name] == value for name, value in wanted.items()) and thing

        return wait_until(found, lambda: f"{key} with {wanted} in {self.living()}", timeout=30)

    def until_note(self, words):
        """All the notes, once one has these words."""

        def found():
            notes = b"".join(self.bodies(NOTES)[-1:]).decode()
            return words in notes and notes.splitlines()

        return wait_until(found, lambda: f"{words!r} in {self.bodies(NOTES)}", timeout=30)

    def has(self, asset_hash):
        count = len(self.bodies(CHUNK))
        self.send(WANT, asset_hash + bytes(4))
        return len(wait_until(lambda: self.bodies(CHUNK)[count:], "a chunk")[0]) > 24

    def download(self, asset_hash):
        content, size = b"", None
        while len(content) != size:
            count = len(self.bodies(CHUNK))
            self.send(WANT, asset_hash + struct.pack("<I", len(content)))
            chunk = wait_until(lambda count=count: self.bodies(CHUNK)[count:], "a chunk")[0]
            echo, size, offset = struct.unpack_from("<16sII", chunk)
            assert (echo, offset) == (asset_hash, len(content))
            assert len(chunk) <= 24 + 16384
            content += chunk[24:]
        return content

    def send(self, kind, body):
        self.send_bytes(frame(kind, body))

    def send_bytes(self, data):
        self._socket.sendall(data)

    def close(self):
        self._closed.set()
        stop_listening(self._server)

    def _serve(self):
        with suppress(OSError):
            while True:
                self._socket, _ = self._server.accept()
                self.connections.append([])
                self.is_silent = False
                with suppress(OSError), self._socket, self._socket.makefile("rb") as stream:
                    for received in split_frames(stream):
                        self.connections[-1].append(received)

    def _ping(self):
        while not self._closed.wait(0.02):
            if self._socket and not self.is_silent:
                with suppress(OSError):
                    self.send(PING, b"12345678")
