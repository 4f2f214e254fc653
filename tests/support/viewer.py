"""A viewer without a browser. It reads the feed's stream, and shares no code with the product."""

import http.client
import io
import socket
import ssl
import threading
from contextlib import suppress
from urllib.parse import urlsplit

import av


class Viewer:
    """Reads the stream of a `/feed?token=` link on a thread. With `keeps`, it also keeps each stream for `open`."""

    def __init__(self, url, keeps=False):
        parts = urlsplit(url)
        assert parts.hostname == "127.0.0.1"
        self.bytes = self.fragments = self.pictures = self.headers = 0
        self.error = None
        self.streams = []
        self.is_reading = threading.Event()
        self.is_reading.set()
        self._keeps = keeps
        self._is_closed = False
        self._connection = http.client.HTTPSConnection(
            parts.netloc, timeout=60, context=ssl._create_unverified_context()
        )
        self._connection.request("GET", f"/feed/stream?{parts.query}")
        self._socket = self._connection.sock
        self._response = self._connection.getresponse()
        self.status = self._response.status
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def open(self, index=-1):
        """Opens what has come of one stream, from its header on, with FFmpeg."""
        return av.open(io.BytesIO(self.streams[index]))

    def close(self):
        self._is_closed = True
        self.is_reading.set()
        with suppress(OSError):
            socket.socket.shutdown(self._socket, socket.SHUT_RDWR)
        self._thread.join()
        self._response.close()
        self._connection.close()

    def _run(self):
        try:
            if self.status != 200:
                raise ConnectionError(self._response.read().decode())
            while self.is_reading.wait():
                self._read_segment()
        except (OSError, http.client.HTTPException) as error:
            self.error = None if self._is_closed else error

    def _read_segment(self):
        box = self._read_box()
        if box[4:8] == b"ftyp":
            self.streams += [box + self._read_box()]
            self.headers += 1
        elif box[4:8] == b"moof":
            data = self._read_box()
            if self._keeps:
                self.streams[-1] += box + data
            self.fragments += 1
            track, run = box.find(b"tfhd") + 8, box.find(b"trun") + 8
            if int.from_bytes(box[track : track + 4]) == 1:
                self.pictures += int.from_bytes(box[run : run + 4])

    def _read_box(self):
        start = self._response.read(8)
        if len(start) < 8:
            raise ConnectionError("The stream has ended.")
        box = start + self._response.read(int.from_bytes(start[:4]) - 8)
        self.bytes += len(box)
        return box
