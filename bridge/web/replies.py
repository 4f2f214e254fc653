"""Reads JSON requests, and makes JSON and HTML replies."""

import json
from pathlib import Path
from typing import TypeVar

import msgspec
from aiohttp import web

from nreal_observer.bridge.ipc.commands import RefusalError
from nreal_observer.bridge.web.body_errors import explain
from nreal_observer.calibration.base.errors import readable

STATIC = Path(__file__).with_name("static")
NOT_JSON = "The request is not valid JSON. Put keys and texts in double quotes, and write decimals with a point."

Body = TypeVar("Body")


class _NoKeys(msgspec.Struct, forbid_unknown_fields=True):
    pass


def to_json(value: object) -> bytes:
    """Encodes JSON that a browser can parse. NaN becomes null, and a file name that is not UTF-8 is made readable."""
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
    data = await request.read() or b"{}"
    try:  # Windows saves files with a BOM, or as UTF-16, and curl sends them as they are
        return msgspec.json.decode(data.decode(json.detect_encoding(data)), type=schema)
    except msgspec.ValidationError as error:
        raise RefusalError(400, explain(error, schema)) from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise RefusalError(400, NOT_JSON) from None


async def expect_no_body(request: web.Request) -> None:
    """Refuses any key, as the caller must have expected it to have an effect."""
    await read_body(request, _NoKeys)
