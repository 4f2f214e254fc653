"""An RTMP server on loopback, written from Adobe's specification. It keeps each message that a publisher sends."""

import socketserver
import struct
from collections import defaultdict, namedtuple

AUDIO, VIDEO, METADATA, COMMAND = 8, 9, 18, 20
Message = namedtuple("Message", "kind ms body")


def amf(value):
    if value is None:
        return b"\5"
    if isinstance(value, dict):
        return b"\3" + b"".join(amf(name)[1:] + amf(each) for name, each in value.items()) + b"\0\0\x09"
    if isinstance(value, str):
        return b"\2" + struct.pack(">H", len(value)) + value.encode()
    return b"\0" + struct.pack(">d", value)


def number_in(metadata, name):
    return struct.unpack(">d", metadata.partition(amf(name)[1:] + b"\0")[2][:8])[0]


def rtmp_server(connections):
    """Returns a request handler. Each connection appends its list of messages to `connections`.

    The stream key says how it is refused: `error` with an error that quotes the key, `close` by closing the connection,
    and `late` by closing it after half a second of video. Any other key is accepted.
    """

    class Rtmp(socketserver.StreamRequestHandler):
        def handle(self):
            self.wfile.write(b"\3" + bytes(1536) + self.read(1537)[1:])
            self.read(1536)
            connections.append(messages := [])
            key = ""
            for message in self.messages():
                if message.kind != COMMAND:
                    messages.append(message)
                    if key.startswith("late") and message.ms > 500:
                        return
                    continue
                end = 3 + message.body[2]
                name, (call,) = message.body[3:end], struct.unpack(">d", message.body[end + 1 : end + 9])
                if name in (b"connect", b"createStream"):
                    self.send("_result", call, None, 1)
                elif name == b"publish":
                    key = message.body[end + 13 :][: message.body[end + 12]].decode()
                    if key.startswith("close"):
                        return
                    refusal = {"level": "error", "code": "NetStream.Publish.BadName", "description": f"no such {key}"}
                    welcome = {"level": "status", "code": "NetStream.Publish.Start"}
                    self.send("onStatus", 0, None, refusal if key.startswith("error") else welcome)

        def read(self, count):
            if len(data := self.rfile.read(count)) < count:
                raise ConnectionResetError
            return data

        def send(self, *values):
            body = b"".join(map(amf, values))
            chunks = (body[at : at + 128] for at in range(0, len(body), 128))
            self.wfile.write(b"\3\0\0\0" + len(body).to_bytes(3) + bytes([COMMAND, 0, 0, 0, 0]) + b"\xc3".join(chunks))

        def messages(self):
            chunk_size, streams = 128, defaultdict(lambda: {"body": b"", "ms": 0})
            while True:
                form, number = divmod(self.read(1)[0], 64)
                stream, header = streams[number], self.read((11, 7, 3, 0)[form])
                if form < 3:
                    stream["step"] = int.from_bytes(header[:3])
                if form < 2:
                    stream["size"], stream["kind"] = int.from_bytes(header[3:6]), header[6]
                if not stream["body"]:
                    stream["ms"] = stream["step"] + stream["ms"] * (form > 0)
                stream["body"] += self.read(min(chunk_size, stream["size"] - len(stream["body"])))
                if len(stream["body"]) == stream["size"]:
                    body, stream["body"] = stream["body"], b""
                    if stream["kind"] == 1:
                        chunk_size = int.from_bytes(body)
                    yield Message(stream["kind"], stream["ms"], body)

    return Rtmp
