"""The reply to `/api/status`, which docs/reference/http.md describes."""

import os
import secrets
import time
from dataclasses import asdict, replace
from pathlib import Path

from nreal_observer.bridge.ipc.events import AppViewStatus, CameraStatus, HeadsetStatus, RecordingStatus, ShimStatus
from nreal_observer.bridge.ipc.settings import Settings
from nreal_observer.bridge.web.camera_routes import programme_of
from nreal_observer.bridge.web.checklist import USUAL_SCENE_FILE, ChecklistInputs, checklist
from nreal_observer.bridge.web.control import Control
from nreal_observer.bridge.web.links import Links
from nreal_observer.bridge.web.phone_link import PhoneLink
from nreal_observer.bridge.web.renders import Renders
from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.devices.network.addresses import vpn_names

NETWORK_CHECK_EVERY_S = 5.0
PHONE_FIELDS = ("id", "description", "transport", "dropped", "overflowed")
PRIVATE_FIELDS = ("position_ns", "alignment", "undecodable", "device", "typed_delay_ms")
PRIVATE_HEADSET_FIELDS = ("world", "measured", "is_worn", "is_connected")
TRANSPORTS = {"encoder": " by the encoder", "jpeg": " as JPEG"}
NO_VIEW_CONNECTION = (
    "Meshes are shown, because the app has not opened app view. Update its shim and switch Send App View on, "
    "and let Python through the laptop's firewall."
)
ALIGNMENT_FIELDS = ("headset", "error_cm", "error_degrees", "error_px")


class StatusReply:
    """Builds the reply from the latest status of the relay, the studio, the phones and the render."""

    def __init__(self, control: Control, phones: PhoneLink, renders: Renders, links: Links) -> None:
        self._control = control
        self._phones = phones
        self._renders = renders
        self._links = links
        self._run = secrets.token_hex(4)  # by which a page can tell that the service has been restarted
        self._network: tuple[float, list[str], list[str]] | None = None

    def addresses_and_vpns(self) -> tuple[list[str], list[str]]:
        """Returns the laptop's addresses and VPNs. They are looked up regularly, as a laptop changes networks."""
        if self._network is None or time.monotonic() - self._network[0] > NETWORK_CHECK_EVERY_S:
            self._network = (time.monotonic(), self._links.hosts(), vpn_names())
        return self._network[1:]

    def reply(self) -> dict[str, object]:
        control, phones = self._control, self._phones
        relay, studio, recording = control.relay, control.studio, control.studio.recording
        addresses, vpns = self.addresses_and_vpns()
        free, outcome = control.library.free_bytes(), control.last_recording
        bytes_per_minute = 60 * control.settings.usual_bytes_per_s
        ports = replace(control.settings.addresses, web_port=self._links.web_port)
        if control.ports:
            ports = replace(ports, sharing_port=control.ports.sharing_port, discovery_port=control.ports.discovery_port)
        cameras = [control.camera(number) for number, _ in enumerate(control.settings.cameras, 1)]
        progress = {camera: phones.progress_of(camera) for camera in phones.cameras}
        real_cameras = cameras if control.settings.has_real_camera else []
        inputs = ChecklistInputs(
            ports,
            addresses,
            vpns,
            relay,
            real_cameras,
            progress,
            studio,
            control.scene_file,
            _unused_scene_file(control.scene_file),
            {camera: phone.microphone for camera in phones.cameras if (phone := phones.phone_of(camera))},
        )
        return {
            "run": self._run,
            "now_ms": time.perf_counter_ns() / MILLISECOND,
            "stalled": control.stalled(),
            "checklist": checklist(inputs),
            "camera": self._camera(studio.on_air),
            "cameras": list(map(self._camera, cameras)),
            "programme": programme_of(studio),
            "is_camera_absent": studio.is_camera_absent,
            "has_real_camera": control.settings.has_real_camera,
            "matte": studio.matte,
            "hide_anchor": studio.hides_anchor,
            "quality": {"level": studio.quality, "is_lowered": studio.is_quality_lowered},
            "outputs": studio.outputs,
            "recording": recording
            and {
                "name": recording.path.name,
                "seconds": recording.seconds,
                "elapsed_s": _elapsed_s(recording) if phones.cameras else recording.seconds,
                "finishing": recording.finishing,
                "minutes_left": recording.minutes_left,
                "needs_sync_mark": recording.needs_sync_mark,
                "warnings": control.recording_warnings,
            },
            "last_recording": outcome and {name: value for name, value in vars(outcome).items() if name != "recorded"},
            "render": self._renders.status,
            "waiting_renders": self._renders.waiting,
            "disk": None if free is None else {"free_bytes": free, "minutes_left": free / bytes_per_minute},
            "phone_urls": [self._links.phone(host) for host in addresses if phones.cameras],
            "phone": self._phone(phones.cameras[0]) if phones.cameras else None,
            "waiting_phones": [
                {"number": waiting.number, "description": waiting.description}
                for waiting in phones.pairing.waiting(time.perf_counter_ns())
            ],
            "headsets": list(map(self._headset, relay.headsets)),
            "waiting_headsets": relay.waiting,
            "key_mismatches": [
                {"name": one.name, "address": one.address, "text": f"{one.problem}. {one.advice}"}
                for one in relay.key_mismatches
            ],
            "objects": relay.objects,
            "models": studio.models,
            "locked": relay.locked,
            "markers": control.setup.markers if control.setup else [],
            "warnings": list(control.warnings),
        } | {key: value() for key, value in control.extra_status.items()}

    def _camera(self, camera: CameraStatus) -> dict[str, object]:
        measured, saved = camera.alignment, self._control.saved_maps.get(camera.number)
        alignment = measured and {name: getattr(measured, name) for name in ALIGNMENT_FIELDS}
        return {name: value for name, value in vars(camera).items() if name not in PRIVATE_FIELDS} | {
            "alignment": measured and alignment and alignment | {"in_use": self._control.is_in_use(measured)},
            "is_phone": camera.number in self._phones.cameras,
            "phone": self._phone(camera.number),
            "saved_map": saved and {"path": saved.path.absolute(), "markers": saved.markers},
        }

    def _phone(self, camera: int) -> dict[str, object] | None:
        phone = self._phones.phone_of(camera)
        return {name: getattr(phone, name) for name in PHONE_FIELDS} if phone else None

    def _headset(self, headset: HeadsetStatus) -> dict[str, object]:
        views = [view for view in self._control.studio.app_views if view.headset == headset.name]
        texts = [_describe_view(view, self._control.settings) for view in views]
        if headset.shim and self._control.settings.cameras and all(view.kind != "app view" for view in views):
            texts.append(NO_VIEW_CONNECTION)
        added = {
            "shim": headset.shim is not None,
            "worn": headset.is_worn,
            "views": views,
            "view_text": " ".join(texts),
        }
        public = {name: value for name, value in vars(headset).items() if name not in PRIVATE_HEADSET_FIELDS}
        return public | asdict(headset.shim or ShimStatus()) | added


def _elapsed_s(recording: RecordingStatus) -> float:
    """Returns a live take's length by the clock. Its video stands still while a phone may yet send what it has kept."""
    return max((recording.until_ns or time.perf_counter_ns()) - recording.from_ns, 0) / SECOND


def _unused_scene_file(in_use: Path | None) -> Path | None:
    """Returns the scene file that lies in the working folder, if the service was started with none."""
    return USUAL_SCENE_FILE if in_use is None and os.path.isfile(USUAL_SCENE_FILE) else None  # noqa: PTH113  (it does not raise)


def _describe_view(view: AppViewStatus, settings: Settings) -> str:
    name = view.kind.capitalize()
    if view.is_shown and view.size:
        cost = "" if view.cost_ms is None else f", costs the app {view.cost_ms:.1f} ms a frame"
        return (
            f"{name}: {view.size[0]}x{view.size[1]} at {view.fps} fps{TRANSPORTS.get(view.transport or '', '')}{cost}."
        )
    if view.kind != "app view":
        return f"{name}: no picture has come in the last second."
    if not settings.uses_app_view:
        return "Meshes are shown, as --content asks."
    if view.transport == "paused":
        return "Meshes are shown, because app view would slow the app too much."
    if view.fps:
        return "Meshes are shown, because the app's pictures come too late."
    return "App view has no picture. The app draws only while the camera on air is located."
