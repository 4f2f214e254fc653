"""The service's end of the view connection, written from docs/reference/app-view-protocol.md alone."""

import io
import socket
import struct
import threading
from contextlib import suppress
from types import SimpleNamespace

import av
import numpy as np
from PIL import Image

from support.packed_frames import crc16
from support.service import wait_until
from support.shim_listener import BATCH, VIEW_OFFER, stop_listening

OPEN, OPENED, REQUEST, FEEDBACK, LAYER, SOUND, STATS = range(1, 8)
FROM_HEAD, LINEAR, HAS_DEPTH = 1, 2, 4
PAUSED, ENCODER, JPEG = range(3)
TICKET = bytes(range(24))
START_CODE = b"\0\0\0\1"


def unpacked(picture):
    """A packed frame's number, and its three pictures. Depth is in metres, and 0 where there is none."""
    height, width = picture.shape[0] * 4 // 9, picture.shape[1]
    cells = picture[2 * height + height // 32 :: height // 16, width // 4 + width * 3 // 128 :: width * 3 // 64]
    references = [(0, 0, 0)] * 4 + [(255, 255, 255)] * 4 + [(255, 0, 0)] * 4 + [(0, 0, 0)] * 4
    assert np.abs(cells[0] - np.array(references)).max() < 8
    data = np.packbits(cells[1:, :, 1] > 128).tobytes()
    assert crc16(data[:4]) == int.from_bytes(data[4:])
    grey = picture[2 * height :, : width // 4, 1] / 255
    depth = np.where(grey > 1 / 16, 25.6 / 2 ** (8 * grey - 1), 0)
    return int.from_bytes(data[:4]), {
        "color": picture[:height],
        "alpha": picture[height : 2 * height, :, 1],
        "depth": depth,
    }


def nal_units(payload):
    """What one RTP payload of packetization mode 1 adds to the H.264 byte stream."""
    kind = payload[0] & 31
    if kind == 28:
        return (START_CODE + bytes([payload[0] & 0xE0 | payload[1] & 31]) if payload[1] & 0x80 else b"") + payload[2:]
    if kind != 24:
        return START_CODE + payload
    stream, units = io.BytesIO(payload[1:]), b""
    while size := int.from_bytes(stream.read(2)):
        units += START_CODE + stream.read(size)
    return units


class ViewService:
    """It offers a view through a `Listener`, and keeps all that the shim sends."""

    def __init__(self, listener):
        self._listener = listener
        self._server = socket.create_server(("127.0.0.1", 0))
        self._rtp = socket.socket(type=socket.SOCK_DGRAM)
        self._rtp.bind(("127.0.0.1", 0))
        self._rtp.settimeout(0.2)
        self.port = self._server.getsockname()[1]
        self.ticket, self.wants_jpeg = TICKET, False
        self.connections = []  # the messages of each
        self.closings = 0
        self._socket, self._tag, self._pictures = None, 2**62, {}
        self._closed = threading.Event()
        for work in (self._serve, self._keep_alive, self._receive_rtp):
            threading.Thread(target=work, daemon=True).start()

    def bodies(self, kind):
        return [body for found, body in (self.connections or [[]])[-1][:] if found == kind]

    def stats(self):
        """The latest, as transport, width, height, rate, the app's frame time and a layer's cost."""
        return struct.unpack("<BHH3f", wait_until(lambda: self.bodies(STATS), "statistics")[-1])

    def headers(self):
        names = ("number", "tag", "time", "pose", "frustum", "flags", "jpeg")
        fields = [(*struct.unpack_from("<IqQ28s16sB", body), body[65:]) for body in self.bodies(LAYER)]
        return [SimpleNamespace(**dict(zip(names, one, strict=True))) for one in fields]

    def request(self, pose=(0, 0, 0, 0, 0, 0, 1), frustum=(0.5, 0.5, 0.3, 0.3), width=1280, flags=0):
        wait_until(lambda: self.bodies(OPEN), "a view connection")
        self._tag += 1
        self.send(REQUEST, struct.pack("<q7f4fHB", self._tag, *pose, *frustum, width, flags))
        return self._tag

    def layer(self, *request, **options):
        """Asks as a camera does, again and again, until a layer has come whole."""

        def whole():
            for header in (one for one in self.headers() if one.tag >= first_tag):
                if header.jpeg:
                    return header, np.asarray(Image.open(io.BytesIO(header.jpeg)))
                if header.number in self._pictures:
                    return header, self._pictures[header.number]
            self.request(*request, **options)
            self._closed.wait(0.05)
            return None

        first_tag = self._tag + 1
        header, picture = wait_until(whole, "a layer", timeout=30)
        number, parts = unpacked(picture)
        assert number == header.number
        return SimpleNamespace(**vars(header), **parts, picture=picture)

    def send(self, kind, body):
        self._socket.sendall(struct.pack("<IB", len(body), kind) + body)

    def hang_up(self):
        self._socket.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._closed.set()
        stop_listening(self._server)

    def _serve(self):
        with suppress(OSError):
            while True:
                accepted, _ = self._server.accept()
                self.connections.append(messages := [])
                with suppress(OSError), accepted, accepted.makefile("rb") as stream:
                    while len(prefix := stream.read(5)) == 5:
                        length, kind = struct.unpack("<IB", prefix)
                        if kind == OPEN:
                            self._socket = accepted
                            self.send(OPENED, struct.pack("<H", self._rtp.getsockname()[1]))
                        messages.append((kind, stream.read(length)))
                self.closings += 1

    def _keep_alive(self):
        while not self._closed.wait(0.05):
            with suppress(OSError):
                if self._listener.bodies(BATCH):
                    self._listener.send(VIEW_OFFER, struct.pack("<H", self.port) + self.ticket)
                if self._socket:
                    self.send(FEEDBACK, bytes([self.wants_jpeg]))

    def _receive_rtp(self):
        decoder, unit = av.CodecContext.create("h264", "r"), b""
        decoder.thread_count = 1
        with self._rtp:
            while not self._closed.is_set():
                with suppress(TimeoutError, av.FFmpegError):
                    packet = self._rtp.recv(2048)
                    assert packet[1] & 127 == 96
                    unit += nal_units(packet[12:])
                    if packet[1] & 128:  # the marker ends a picture
                        whole, unit = unit, b""
                        for frame in decoder.decode(av.Packet(whole)):
                            picture = frame.to_ndarray(format="rgb24")
                            self._pictures = dict([*self._pictures.items(), (unpacked(picture)[0], picture)][-4:])
