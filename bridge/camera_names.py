"""The names under which a camera's lens and delay are remembered, and which of them stand for one physical camera.

| Camera | Name |
| a phone's | its browser's label and the phone's id: "Back Camera (phone 3fa9c2d1)" |
| a stream | its URL without secrets: "rtsp://10.0.0.5/***a1b2c3" |
| a webcam | "webcam 0", which is whatever camera has that index today |

A view is a name, followed by the zoom if the camera reports one.
"""

import re

from nreal_observer.devices.urls import HIDDEN, SCHEME, shown_url

ZOOM_MARK = " ×"  # as the phone's page writes it
PHONE_SUFFIX = re.compile(r" \(phone ([0-9a-f]+)\)\Z")
MAX_LABEL, MAX_ZOOM = 150, 24  # so that a view fits a packet's header


def split_view(view: str) -> tuple[str, str]:
    """The camera's name and its zoom."""
    camera, mark, zoom = view.rpartition(ZOOM_MARK)
    return (camera, zoom) if mark and not PHONE_SUFFIX.search(view) else (view, "")


def phone_view(lens: str, phone_id: str) -> str:
    """`lens` is the label and zoom that the page sent. Many phones send the same."""
    label, zoom = split_view(lens)
    return f"{label[-MAX_LABEL:] or 'camera'} (phone {phone_id}){ZOOM_MARK + zoom[:MAX_ZOOM] if zoom else ''}"


def device_of(camera: str) -> str:
    """It is the same for all the cameras of one phone."""
    phone = PHONE_SUFFIX.search(camera)
    return phone[1] if phone else camera


def device_of_view(view: str) -> str:
    """Like `device_of`, for a name that may end in a zoom."""
    return device_of(split_view(view)[0])


def is_unique(camera: str) -> bool:
    """Whether no other physical camera has this name."""
    return bool(PHONE_SUFFIX.search(camera) or SCHEME.match(camera))


def shared_name(camera: str) -> str:
    """The name without the phone's id or the URL's query. Stored values may have such a name."""
    return camera.partition("?")[0] if _is_url(camera) else PHONE_SUFFIX.sub("", camera)


def stored_name(name: str) -> str:
    """A name that was read from a file, where a stream's path may be spelt out."""
    return shown_url(name, with_digest=True) if _is_url(name) and HIDDEN not in name else name


def _is_url(camera: str) -> bool:
    return bool(SCHEME.match(camera)) and not PHONE_SUFFIX.search(camera)
