"""The set-up checklist: which link is broken, and what to do about it."""

from dataclasses import dataclass, replace
from typing import Literal

from nreal_observer.bridge.reports import ALIGNMENT_BASES, CameraStatus, RelayStatus
from nreal_observer.bridge.settings import Addresses
from nreal_observer.calibration.errors import printable
from nreal_observer.devices.network import is_loopback, system_advice

ISOLATION = (
    "Venue and guest Wi-Fi often keeps its devices apart. If so, put the laptop, the glasses and the phone on a "
    "phone's hotspot instead."
)

PhoneProgress = Literal["unseen", "opened", "paired"]


@dataclass(frozen=True)
class Step:
    id: str
    state: Literal["ok", "todo", "later"]  # later: an earlier step comes first
    title: str
    advice: tuple[str, ...] = ()


@dataclass(frozen=True)
class Facts:
    ports: Addresses
    addresses: list[str]
    vpns: list[str]
    relay: RelayStatus
    cameras: list[CameraStatus]
    phones: dict[int, PhoneProgress]  # by camera


def checklist(facts: Facts) -> list[Step]:
    cameras = [
        _of_camera(step, camera.number) if len(facts.cameras) > 1 else step
        for camera in facts.cameras
        for step in (_camera(facts, camera), _anchor(camera), *_lens(camera))
    ]
    return [
        _network(facts),
        *cameras,
        _glasses(facts),
        *_not_on_air(facts.relay),
        _alignment(facts.relay),
        _models(facts.relay),
    ]


def _of_camera(step: Step, number: int) -> Step:
    title = f"Camera {number}: {step.title.removeprefix('Camera: ')}"
    return replace(step, id=step.id if number == 1 else f"{step.id}-{number}", title=title)


def _network(facts: Facts) -> Step:
    if not all(map(is_loopback, facts.addresses)):
        return Step("network", "ok", f"The laptop is at {', '.join(facts.addresses)}")
    if is_loopback(facts.ports.bind):
        advice = "Start without --bind, so that real glasses and phones can reach it."
        return Step("network", "ok", "Serving this laptop only", (advice,))
    return Step("network", "todo", "The laptop is on no network", ("Join the glasses' Wi-Fi, or a phone's hotspot.",))


def _unreachable(facts: Facts, ports: str) -> tuple[str, ...]:
    vpn = f"A VPN seems to be on here ({', '.join(facts.vpns)})." if facts.vpns else "A VPN can hide the local network."
    return (
        f"In the laptop's firewall, allow incoming {ports} for Python. {system_advice()}".strip(),
        ISOLATION,
        f"{vpn} Pause it on both devices, or let it pass local traffic.",
    )


def _glasses(facts: Facts) -> Step:
    relay, ports = facts.relay, facts.ports
    if silent := [headset.name for headset in relay.headsets if headset.link == "not responding"]:
        advice = "Wake the glasses and bring the app to the front. If the Wi-Fi dropped, restart the app."
        return Step("glasses", "todo", f"{', '.join(silent)} is not responding", (advice,))
    if relay.headsets:
        return Step("glasses", "ok", f"Glasses connected: {', '.join(headset.name for headset in relay.headsets)}")
    if relay.waiting or relay.key_mismatches:
        removed = [f"{one.name} was removed. Press Accept to put it on air." for one in relay.waiting if one.removed]
        return Step("glasses", "todo", "No glasses are on air", tuple(removed))
    if refused := next((knock for knock in relay.knocks if knock.refusal), None):
        advice = f"They were turned away because {refused.refusal}. Put that right, and restart the app."
        return Step("glasses", "todo", f"Glasses at {refused.address} were refused", (advice,))
    if relay.knocks:
        advice = (
            f"Glasses at {relay.knocks[-1].address} found the laptop, but did not connect. Fix, then restart the app."
        )
        firewall, _, vpn = _unreachable(facts, f"TCP {ports.sharing_port}")
        return Step("glasses", "todo", "Discovery heard, but no connection", (advice, firewall, vpn))
    advice = "Start the app, with the glasses on the laptop's network. Restart it if it has been connected before."
    both = f"UDP {ports.discovery_port} and TCP {ports.sharing_port}"
    return Step("glasses", "todo", "No discovery heard from the glasses", (advice, *_unreachable(facts, both)))


def _not_on_air(relay: RelayStatus) -> list[Step]:
    steps = []
    if waiting := [headset.name for headset in relay.waiting if not headset.removed]:
        advice = "It is not drawn or recorded. On the dashboard, press Accept if it is yours, and Ignore if it is not."
        steps.append(Step("waiting", "todo", f"Waiting to be accepted: {', '.join(waiting)}", (advice,)))
    if relay.key_mismatches:
        latest = relay.key_mismatches[-1]
        steps.append(Step("pairing", "todo", latest.problem, (latest.advice,)))
    return steps


def _alignment(relay: RelayStatus) -> Step:
    if not relay.headsets:
        return Step("alignment", "later", "Align the glasses")
    shims = {headset.name: headset.shim for headset in relay.headsets if headset.shim}
    if lost := [name for name, shim in shims.items() if shim.tracking_lost]:
        return Step(
            "alignment", "todo", f"{', '.join(lost)} has lost tracking", ("Add light, and look slowly round the room.",)
        )
    bases = {one.name: ALIGNMENT_BASES[one.aligned_by] for one in relay.headsets if one.aligned_by}
    if len(set(bases.values())) > 1:
        aligned = "Aligned with the anchor: " + "; ".join(f"{name} by {basis}" for name, basis in bases.items())
    else:
        aligned = f"Aligned with the anchor, by {next(iter(bases.values()), '')}"
    # Even if the scene file places it: after a recentre, that place is wrong.
    if blind := [name for name, shim in shims.items() if shim.needs_sighting]:
        is_placed = all(headset.aligned for headset in relay.headsets)
        assumed = "nudges" if all(bases.get(name) == ALIGNMENT_BASES["nudges"] for name in blind) else "the scene file"
        title = f"Aligned only by {assumed}" if is_placed else "Connected, but not aligned"
        return Step(
            "alignment", "todo", title, (f"Wearing {', '.join(blind)}, look at the anchor picture from nearby.",)
        )
    if loose := [headset.name for headset in relay.headsets if not headset.aligned]:
        advice = (
            f"Say where {', '.join(loose)} started, under [headset] in the scene file.",
            "Or restart the app with the glasses on the anchor's centre, facing its far edge, and nudge the rest.",
        )
        return Step("alignment", "todo", "Connected, but not aligned", advice)
    if restarted := [headset.name for headset in relay.headsets if headset.place_assumed_again]:
        advice = (
            f"{aligned}. That is right only if the app started at the same place as before, facing the same way.",
            "Check the picture. Nudge the content into place, or press Measure delay, which measures the place too.",
        )
        return Step("alignment", "todo", f"{', '.join(restarted)} restarted, so its place is assumed again", advice)
    if any(headset.aligned_by in ("scene", "nudges") for headset in relay.headsets):
        return Step("alignment", "ok", aligned, ("That assumes where the app started. Nothing has measured it.",))
    return Step("alignment", "ok", aligned)


def _camera(facts: Facts, camera: CameraStatus) -> Step:
    if camera.has_picture and camera.size:
        return Step("camera", "ok", f"Camera: {camera.name}, {camera.size[0]}×{camera.size[1]}")
    if camera.number not in facts.phones:
        problem = camera.problem or "starting"
        return Step("camera", "todo", "No picture from the camera", (f"{problem[:1].upper()}{problem[1:]}.",))
    if camera.undecodable:
        advice = "Its page tries another codec by itself. If this stays, open the link in another browser."
        return Step("camera", "todo", "The phone's video cannot be decoded", (advice,))
    if facts.phones[camera.number] == "paired":
        advice = "Unlock the phone and bring its page to the front. If the Wi-Fi is weak, move closer to the router."
        return Step("camera", "todo", "The phone is not sending", (advice,))
    if facts.phones[camera.number] == "opened":
        advice = "Tap Start camera on the phone, and allow the camera and the microphone."
        return Step("camera", "todo", "The phone has the page, but has not started", (advice,))
    advice = "Scan the QR code, with the phone on the laptop's network. If the page does not load:"
    return Step("camera", "todo", "No phone yet", (advice, *_unreachable(facts, f"TCP {facts.ports.web_port}")))


def _anchor(camera: CameraStatus) -> Step:
    if not camera.has_picture:
        return Step("anchor", "later", "Point the camera at the anchor")
    if camera.pose is None or camera.basis == "fading":
        reason = (camera.problem or "it has lost its place. Point it at the anchor").removeprefix("not located: ")
        return Step("anchor", "todo", "The camera cannot see the anchor", (f"{reason[:1].upper()}{reason[1:]}.",))
    titles = {"tripod": "The camera stands still, and is located", "features": "The camera follows the room itself"}
    return Step("anchor", "ok", titles.get(camera.basis or "", "The camera sees the anchor"))


def _lens(camera: CameraStatus) -> list[Step]:
    if camera.has_picture and camera.lens == "unconfirmed":
        advice = "If it is the same camera, start with --lens and the file that 'nreal-observer lens --list' names."
        return [Step("lens", "todo", "The lens may be another camera's", ("Press Calibrate lens.", advice))]
    if camera.pose is None or camera.lens != "assumed":
        return []
    advice = "Carry the camera a few steps round the anchor, keeping it in view, and its lens is learned by itself."
    return [Step("lens", "todo", "The lens is only guessed", (advice, "Or press Calibrate lens."))]


def _models(relay: RelayStatus) -> Step:
    if not relay.objects:
        return Step("models", "later", "Give each object a model")
    notes = tuple(note for headset in relay.headsets if headset.shim for note in headset.shim.notes)
    if bare := list(dict.fromkeys(printable(shared.key) for shared in relay.objects if not shared.has_model)):
        advice = (
            f"Put {bare[0]}.glb beside the scene file, or add [object.{bare[0]}] with a model to it. "
            "Until then it is a placeholder."
        )
        more = f" and {len(bare) - 3} more" if len(bare) > 3 else ""
        return Step("models", "todo", f"No model for {', '.join(bare[:3])}{more}", (advice, *notes))
    if notes:
        return Step("models", "todo", "Some things in the app cannot be shown", notes)
    return Step("models", "ok", "Every object has a model")
