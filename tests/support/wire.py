"""Sharing, written from the protocol's description and sharing no code with the product."""

import socket
import struct
import threading
import time
import uuid

HEADER = struct.Struct("<ii36s")


def varint(value):
    value &= (1 << 64) - 1
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + varint(value >> 7)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    value = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(value)) + value


def fields(data):
    """Each field of a protobuf body, as (number, int or bytes)."""
    data, found = bytearray(data), []

    def read():
        byte = data.pop(0)
        return byte if byte < 0x80 else byte & 0x7F | read() << 7

    while data:
        tag, value = read(), read()
        if tag & 7 == 2:
            value = bytes(data.pop(0) for _ in range(value))
        elif value >> 63:
            value -= 1 << 64
        found.append((tag >> 3, value))
    return found


def net_objects(body):
    """(key, id, owner) for each object of a 112 or a 1043."""
    listed = [dict(fields(item)) for _, item in fields(body)]
    return [(item[1].decode(), item[2], item[3].decode()) for item in listed]


def frame(kind, body=b"", target="Server"):
    return HEADER.pack(kind, len(body), target.encode().ljust(36, b"_")) + body


def parse(data):
    kind, length, target = HEADER.unpack_from(data)
    assert len(data) == HEADER.size + length, "not exactly one frame"
    return kind, target.rstrip(b"_").decode(), data[HEADER.size :]


def values(object_id, data):
    return struct.pack("<ii", 1, object_id) + data


def rpc(object_id, name):
    return struct.pack("<ii", 2, object_id) + name.encode()


def transform(position, rotation=(0, 0, 0, 1)):
    return struct.pack("<7f", *position, *rotation)


class Glasses:
    """A logged-in client over a real socket."""

    def __init__(self, port, source="127.0.0.1", greeting=b"", guid=None):
        self.guid = guid or str(uuid.uuid4())
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=30, source_address=(source, 0))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket.sendall(greeting)
        self.send(1, field(1, self.guid))
        self.send(111, field(1, 1))
        self.until(112)

    def send(self, kind, body=b"", target="Server"):
        self.socket.sendall(frame(kind, body, target))

    def receive(self):
        header = self._read(HEADER.size)
        return parse(header + self._read(HEADER.unpack(header)[1]))

    def _read(self, size):
        data = b""
        while len(data) < size:
            piece = self.socket.recv(size - len(data))
            if not piece:
                raise ConnectionError("closed by the server")
            data += piece
        return data

    def until(self, kind):
        while (received := self.receive())[0] != kind:
            pass
        return received[2]

    def create(self, key):
        self.send(1042, field(1, key))
        while (created := net_objects(self.until(1043))[0])[2] != self.guid:
            pass
        return created[1]

    def move(self, object_id, position, rotation=(0, 0, 0, 1), rest=b""):
        self.send(1100, values(object_id, transform(position, rotation) + rest), "Everyone")

    def keep_sending(self, poses):
        """Creates an object for each key, and sends its Unity pose at 30 Hz until the server goes."""
        ids = {key: self.create(key) for key in poses}

        def run():
            with self.socket:
                try:
                    while True:
                        for key, pose in poses.items():
                            self.move(ids[key], *pose)
                        time.sleep(1 / 30)
                except OSError:
                    pass

        threading.Thread(target=run, daemon=True).start()


class Shim(Glasses):
    """An app with the shim, from docs/reference/protocols.md. It has one object, and its clock is ours."""

    def __init__(self, port, device="light", run=1, source="127.0.0.1", guid=None):
        super().__init__(port, source, hello(device, run), guid)
        self._batches = 0
        self.send(20003, self.until(20002) + struct.pack("<Q", time.perf_counter_ns() // 1000))

    def sight(self, position):
        self.send(20006, struct.pack("<QH", time.perf_counter_ns() // 1000, 0) + transform(position))

    def place(self, key, position):
        self._batches += 1
        head = struct.pack("<IQIHB", self._batches, time.perf_counter_ns() // 1000, 0, 0, 1)
        steps = b"".join(round(side * 10000).to_bytes(3, "little", signed=True) for side in position)
        sample = b"\1\0\0\x10" + steps + bytes.fromhex("fffffe7fff3f") + struct.pack("<I", 1)  # unturned, visible
        self.send(20004, head + sample + bytes(3) + bytes([len(key)]) + key.encode())


def hello(device, run=1):
    return frame(20000, struct.pack("<HQB", 1, run, len(device)) + device.encode())


def as_nreal_sees(reads):
    """The frames that Nreal's client would see: in each read, it takes every frame for a copy of the first."""
    seen = []
    for data in reads:
        size = HEADER.size + HEADER.unpack_from(data)[1] if len(data) >= HEADER.size else 0
        if not HEADER.size <= size <= len(data):
            break  # it has lost step for good
        seen += [data[:size]] * (len(data) // size)
    return seen
