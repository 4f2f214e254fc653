"""The reply to `/api/status`, which docs/http.md describes."""

import time
from dataclasses import asdict, replace

from nreal_observer.bridge.reports import CameraStatus, HeadsetStatus, ShimStatus
from nreal_observer.bridge.web.camera_routes import programme_of
from nreal_observer.bridge.web.checklist import Facts, checklist
from nreal_observer.bridge.web.control import Control
from nreal_observer.bridge.web.links import Links
from nreal_observer.bridge.web.phone_link import PhoneLink
from nreal_observer.bridge.web.renders import Renders
from nreal_observer.devices.network import vpn_names

NETWORK_CHECK_EVERY_S = 5.0
PHONE_FIELDS = ("id", "description", "transport", "dropped", "overflowed")
PRIVATE_FIELDS = ("position_ns", "alignment", "undecodable")
PRIVATE_HEADSET_FIELDS = ("world", "measured")
ALIGNMENT_FIELDS = ("headset", "error_cm", "error_degrees", "error_px")


class Status:
    def __init__(self, control: Control, phones: PhoneLink, renders: Renders, links: Links) -> None:
        self._control = control
        self._phones = phones
        self._renders = renders
        self._links = links
        self._network: tuple[float, list[str], list[str]] | None = None

    def addresses_and_vpns(self) -> tuple[list[str], list[str]]:
        """Looked up again and again, as a laptop changes networks."""
        if self._network is None or time.monotonic() - self._network[0] > NETWORK_CHECK_EVERY_S:
            self._network = (time.monotonic(), self._links.hosts(), vpn_names())
        return self._network[1:]

    def reply(self) -> dict[str, object]:
        control, phones = self._control, self._phones
        relay, studio, recording = control.relay, control.studio, control.studio.recording
        addresses, vpns = self.addresses_and_vpns()
        ports = replace(control.settings.addresses, web_port=self._links.web_port)
        if control.ports:
            ports = replace(ports, sharing_port=control.ports.sharing_port, discovery_port=control.ports.discovery_port)
        cameras = [control.camera(number) for number, _ in enumerate(control.settings.cameras, 1)]
        progress = {camera: phones.progress_of(camera) for camera in phones.cameras}
        facts = Facts(ports, addresses, vpns, relay, cameras if control.settings.has_real_camera else [], progress)
        return {
            "checklist": checklist(facts),
            "camera": self._camera(studio.on_air),
            "cameras": list(map(self._camera, cameras)),
            "programme": programme_of(studio),
            "matte": studio.matte,
            "quality": {"level": studio.quality, "is_lowered": studio.is_quality_lowered},
            "outputs": studio.outputs,
            "recording": recording
            and {
                "name": recording.path.name,
                "seconds": recording.seconds,
                "finishing": recording.finishing,
                "minutes_left": recording.minutes_left,
            },
            "render": self._renders.status,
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
            "locked": relay.locked,
            "markers": control.setup.markers if control.setup else [],
            "warnings": list(control.warnings),
        }

    def _camera(self, camera: CameraStatus) -> dict[str, object]:
        measured = camera.alignment
        alignment = measured and {name: getattr(measured, name) for name in ALIGNMENT_FIELDS}
        return {name: value for name, value in vars(camera).items() if name not in PRIVATE_FIELDS} | {
            "alignment": measured and alignment and alignment | {"in_use": self._control.is_in_use(measured)},
            "phone": self._phone(camera.number),
        }

    def _phone(self, camera: int) -> dict[str, object] | None:
        phone = self._phones.phone_of(camera)
        return {name: getattr(phone, name) for name in PHONE_FIELDS} if phone else None

    def _headset(self, headset: HeadsetStatus) -> dict[str, object]:
        added = {"shim": headset.shim is not None}
        public = {name: value for name, value in vars(headset).items() if name not in PRIVATE_HEADSET_FIELDS}
        return public | asdict(headset.shim or ShimStatus()) | added
