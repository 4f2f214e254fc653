"""The calls that the phone and the dashboard both have."""

from aiohttp import web

from nreal_observer.bridge.web.control import Control
from nreal_observer.bridge.web.replies import json_reply


async def preview_reply(control: Control, request: web.Request, name: str) -> web.Response:
    seen = request.query.get("seen", "")
    preview = await control.next_preview(name, int(seen) if seen.isascii() and seen.isdigit() and len(seen) < 16 else 0)
    if preview is None:
        return web.Response(status=204)
    return web.Response(body=preview[1], content_type="image/jpeg", headers={"Picture-Number": str(preview[0])})


async def record_reply(control: Control, action: str) -> web.Response:
    """It names the file, but not the folder, which is no business of the phone's."""
    if action == "start":
        return json_reply({"name": (await control.start_recording()).path.name})
    recorded = await control.stop_recording()
    return json_reply(
        {
            "name": recorded.path.name,
            "frames": recorded.frames,
            "seconds": recorded.seconds,
            "missing_s": recorded.missing_s,
        }
    )
