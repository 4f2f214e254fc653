"""A phone without a browser, which can send whatever a test needs."""

import json
import struct
import time

import cv2
import numpy as np

from support.http import request


def packet(header, payload=b""):
    text = json.dumps(header).encode()
    return struct.pack("<II", len(text), len(payload)) + text + payload


def ping(**state):
    return packet({"kind": "ping", "sent_ms": 1} | state)


def now_ms():
    return time.perf_counter() * 1000  # the service's clock too


def video(seq, payload=None, level=90, **changes):
    jpeg = cv2.imencode(".jpg", np.full((48, 64, 3), level, np.uint8))[1].tobytes()
    header = {"kind": "video", "seq": seq, "frame": seq, "codec": "jpeg", "key": True, "width": 64, "height": 48}
    return packet(header | {"t_ms": now_ms()} | changes, jpeg if payload is None else payload)


class Phone:
    def __init__(self, service, name="test-phone", session=None):
        self._url = service.phone_url.replace("?", f"/PATH?phone={name}&session={session or name}&")

    def call(self, method, path, body=None):
        return request(self._url.replace("/PATH?", f"/{path}?"), method, body)

    def send(self, *packets):
        reply = self.call("POST", "packets", b"".join(packets))
        assert reply.status == 200, reply.body
        return reply.json
