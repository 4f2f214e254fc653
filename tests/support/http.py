"""Plain HTTP calls, with full control of the headers."""

import http.client
import json
import ssl
from contextlib import closing
from typing import NamedTuple
from urllib.parse import urlsplit


class Reply(NamedTuple):
    status: int
    body: bytes
    headers: http.client.HTTPMessage

    @property
    def json(self):
        return json.loads(self.body)


def request(url, method="GET", body=None, headers=None, context=None):
    parts = urlsplit(url)
    assert parts.hostname == "127.0.0.1"
    if parts.scheme == "https":
        connection = http.client.HTTPSConnection(
            parts.netloc, timeout=150, context=context or ssl._create_unverified_context()
        )
    else:
        connection = http.client.HTTPConnection(parts.netloc, timeout=150)
    with closing(connection):
        data = json.dumps(body) if isinstance(body, dict) else body
        connection.request(method, url.partition(parts.netloc)[2], data, headers or {})
        response = connection.getresponse()
        return Reply(response.status, response.read(), response.headers)
