"""What a phone's page is told about its camera, in the reply to each ping."""

from nreal_observer.bridge.ipc.events import CameraStatus
from nreal_observer.bridge.ipc.processes import STUDIO
from nreal_observer.bridge.web.control import Control
from nreal_observer.calibration.base.units import MILLISECOND
from nreal_observer.calibration.geometry.pose import Pose, rotate

LOW_DISK_MINUTES = 5


def camera_status(control: Control, number: int) -> dict[str, object]:
    """Returns the keys of a ping's reply that are about the camera with this number."""
    camera = control.camera(number)
    failed = camera.undecodable
    return {
        "camera": number,
        "is_on_air": control.studio.programme == number,
        "is_alone": len(control.settings.cameras) == 1,
        "hint": _hint(control, camera),
        "undecodable": failed and {"codec": failed.codec, "t_ms": failed.t_ns / MILLISECOND},
        "sideways": camera.pose is not None and _is_sideways(camera.pose),
        "size": control.setup and control.setup.wanted_sizes[number - 1],
        "ready": control.setup is not None,
        "is_stalled": STUDIO in control.stalled(),
    }


def _hint(control: Control, camera: CameraStatus) -> str | None:
    recording, programme = control.studio.recording, control.studio.programme
    if recording and recording.minutes_left is not None and recording.minutes_left < LOW_DISK_MINUTES:
        return f"The laptop's disk is full in under {int(recording.minutes_left) + 1} min"
    if recording and programme not in (0, camera.number) and not control.camera(programme).has_picture:
        return f"Camera {programme} is on air, and has no picture"
    if camera.calibration and camera.calibration.state in ("collecting", "solving"):
        return camera.calibration.text
    if camera.has_picture and (camera.pose is None or camera.basis == "fading"):
        return "Point at the anchor"
    if not control.relay.headsets:
        return "The glasses are not connected yet"
    shown = [headset for headset in control.relay.headsets if control.studio.headset in (None, headset.name)]
    if not shown:
        return "The chosen glasses have left. Choose others on the dashboard"
    if all(headset.link == "not responding" for headset in shown):
        return "The glasses are not responding"
    return None


def _is_sideways(anchor_from_camera: Pose) -> bool:
    """Returns whether the anchor's up axis points to a side of the picture. It is False for a view straight down."""
    right, up, _ = rotate(anchor_from_camera.inverse().rotation, (0, 1, 0))
    return abs(right) > max(2 * abs(up), 0.5)
