"""Reading JSON requests, and writing JSON replies and refusals."""

from pathlib import Path
from typing import TypeVar

import msgspec
from aiohttp import web

from nreal_observer.calibration.errors import readable

STATIC = Path(__file__).with_name("static")

Body = TypeVar("Body")


class RefusalError(Exception):
    """Becomes a reply with this status, and the text as its `error`."""

    def __init__(self, status: int, text: str) -> None:
        super().__init__(text)
        self.status = status


def to_json(value: object) -> bytes:
    """NaN becomes null, which a browser can parse. Any text may hold a file's name, and so bytes that are no UTF-8."""
    return msgspec.json.encode(_readable(msgspec.to_builtins(value, enc_hook=str)))


def _readable(value: object) -> object:
    match value:
        case str() if not value.isascii():
            return readable(value)
        case dict():
            return {_readable(key): _readable(item) for key, item in value.items()}
        case list() | tuple():
            return [_readable(item) for item in value]
    return value


def json_reply(value: object, status: int = 200) -> web.Response:
    return web.Response(body=to_json(value), status=status, content_type="application/json")


def page(name: str) -> web.Response:
    return web.Response(body=(STATIC / name).read_bytes(), content_type="text/html", charset="utf-8")


async def read_body(request: web.Request, schema: type[Body]) -> Body:
    try:
        return msgspec.json.decode(await request.read() or b"{}", type=schema)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise RefusalError(400, f"The request's JSON is wrong: {error}.") from None
