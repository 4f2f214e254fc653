"""The names under which a camera's lens and delay are remembered, and which of them stand for one physical camera.

| Camera | Name |
| a phone's | its browser's label and the phone's id: "Back Camera (phone 3fa9c2d1)" |
| a stream | its URL without secrets: "rtsp://10.0.0.5/***a1b2c3" |
| a webcam | "webcam 0", which is whatever camera has that index today |

A view is a name, followed by the zoom if the camera reports one.
"""

import re

from nreal_observer.devices.network.urls import HIDDEN, SCHEME, shown_url

ZOOM_MARK = " ×"  # as the phone's page writes it
PHONE_SUFFIX = re.compile(r" \(phone ([0-9a-f]+)\)\Z")
MAX_LABEL, MAX_ZOOM = 150, 24  # so that a view fits a packet's header


def split_view(view: str) -> tuple[str, str]:
    """Splits a view into the camera's name and its zoom, which may be empty."""
    camera, mark, zoom = view.rpartition(ZOOM_MARK)
    return (camera, zoom) if mark and not PHONE_SUFFIX.search(view) else (view, "")


def phone_view(lens: str, phone_id: str) -> str:
    """Returns the view of a phone's camera.

    `lens` is the label and zoom that the page sent, which many phones share.
    """
    label, zoom = split_view(lens)
    return f"{label[-MAX_LABEL:] or 'camera'} (phone {phone_id}){ZOOM_MARK + zoom[:MAX_ZOOM] if zoom else ''}"


def device_of_view(view: str) -> str:
    """Returns a name for the device that a view comes from. All the cameras of one phone give the same name."""
    camera = split_view(view)[0]
    phone = PHONE_SUFFIX.search(camera)
    return phone[1] if phone else camera


def is_unique(camera: str) -> bool:
    """Returns whether no other physical camera can have this name."""
    return bool(PHONE_SUFFIX.search(camera) or SCHEME.match(camera))


def shared_name(camera: str) -> str:
    """Returns the name without the phone's id or the URL's query. Earlier releases stored values under such names."""
    return camera.partition("?")[0] if _is_url(camera) else PHONE_SUFFIX.sub("", camera)


def stored_name(name: str) -> str:
    """Returns today's form of a name from a stored file, in which a stream's whole path may be written out."""
    return shown_url(name, with_digest=True) if _is_url(name) and HIDDEN not in name else name


def _is_url(camera: str) -> bool:
    return bool(SCHEME.match(camera)) and not PHONE_SUFFIX.search(camera)
