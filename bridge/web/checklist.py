"""The set-up checklist: which link is broken, and what to do about it."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from nreal_observer.bridge.ipc.events import ALIGNMENT_BASES, CameraStatus, HeadsetStatus, RelayStatus, StudioStatus
from nreal_observer.bridge.ipc.settings import Addresses
from nreal_observer.bridge.matte.status import WITHOUT_MODELS
from nreal_observer.bridge.scene.reader import style_key
from nreal_observer.bridge.storage.nudges import Nudge
from nreal_observer.calibration.base.errors import printable
from nreal_observer.devices.network.addresses import is_loopback, system_advice
from nreal_observer.devices.phone.packets import Microphone

ISOLATION = (
    "Venue and guest Wi-Fi often keeps its devices apart. If so, put the laptop, the glasses and the phone on a "
    "phone's hotspot instead."
)
USUAL_SCENE_FILE = Path("scene.toml")
MICROPHONE_PROBLEMS = {
    "refused": "Its microphone is not allowed. Allow it in that browser's settings.",
    "lost": "Its microphone does not work. The page keeps trying to open it.",
    "interrupted": "A call or another app interrupted it. Tap the notice on the phone.",
}

PhoneProgress = Literal["unseen", "opened", "paired"]


@dataclass(frozen=True)
class ChecklistItem:
    """One step of the set-up, with advice if it is not done."""

    id: str
    state: Literal["ok", "todo", "later"]  # later: an earlier step comes first
    title: str
    advice: tuple[str, ...] = ()


@dataclass(frozen=True)
class ChecklistInputs:
    """The state of the service from which the checklist is made."""

    ports: Addresses
    addresses: list[str]
    vpns: list[str]
    relay: RelayStatus
    cameras: list[CameraStatus]
    phones: dict[int, PhoneProgress]  # by camera
    studio: StudioStatus = field(default_factory=StudioStatus)
    scene_file: Path | None = None
    unused_scene_file: Path | None = None  # one that the user has written, but has not given to --scene
    microphones: dict[int, Microphone] = field(default_factory=dict)  # of the paired phones, by camera


def checklist(inputs: ChecklistInputs) -> list[ChecklistItem]:
    cameras = [
        _of_camera(step, camera.number) if len(inputs.cameras) > 1 else step
        for camera in inputs.cameras
        for step in (_camera(inputs, camera), *_sound(inputs, camera), _anchor(camera), *_lens(camera))
    ]
    # A headset that only casts has nothing to align, and an app that draws itself needs no models.
    relay, views = inputs.relay, inputs.studio.app_views
    casting = {view.headset for view in views if view.kind != "app view"}
    drawing = {view.headset for view in views if view.kind == "app view" and view.is_shown}
    headsets = tuple(one for one in relay.headsets if one.shim or one.objects or one.name not in casting)
    objects = tuple(replace(one, has_model=True) if one.headset in drawing else one for one in relay.objects)
    relay = replace(relay, headsets=headsets, objects=objects)
    needing_models = {style_key(one.key) for one in relay.objects if one.headset not in drawing}
    broken = {key: problem for key, problem in inputs.studio.broken_models if key in needing_models}
    return [
        _network(inputs),
        *cameras,
        *_people(inputs.cameras),
        _glasses(inputs),
        *_not_on_air(inputs.relay),
        *_turned_away(inputs.relay),
        *_chosen_headset(inputs),
        *_unused_scene(inputs.unused_scene_file),
        _alignment(relay, inputs.scene_file),
        _models(relay, broken, inputs.scene_file),
    ]


def _of_camera(step: ChecklistItem, number: int) -> ChecklistItem:
    title = f"Camera {number}: {step.title.removeprefix('Camera: ')}"
    return replace(step, id=step.id if number == 1 else f"{step.id}-{number}", title=title)


def _network(inputs: ChecklistInputs) -> ChecklistItem:
    if not all(map(is_loopback, inputs.addresses)):
        return ChecklistItem("network", "ok", f"The laptop is at {', '.join(inputs.addresses)}")
    if is_loopback(inputs.ports.bind):
        advice = "Start without --bind, so that real glasses and phones can reach it."
        return ChecklistItem("network", "ok", "Serving this laptop only", (advice,))
    return ChecklistItem(
        "network", "todo", "The laptop is on no network", ("Join the glasses' Wi-Fi, or a phone's hotspot.",)
    )


def _unreachable(inputs: ChecklistInputs, ports: str) -> tuple[str, ...]:
    vpn = (
        f"A VPN seems to be on here ({', '.join(inputs.vpns)})." if inputs.vpns else "A VPN can hide the local network."
    )
    return (
        f"In the laptop's firewall, allow incoming {ports} for Python. {system_advice()}".strip(),
        ISOLATION,
        f"{vpn} Pause it on both devices, or let it pass local traffic.",
    )


def _glasses(inputs: ChecklistInputs) -> ChecklistItem:
    relay, ports = inputs.relay, inputs.ports
    if silent := [headset.name for headset in relay.headsets if headset.link == "not responding"]:
        advice = "Wake the glasses and bring the app to the front. If the Wi-Fi dropped, restart the app."
        gone = "If it has left for good, press Dismiss under Headsets."
        return ChecklistItem("glasses", "todo", f"{', '.join(silent)} is not responding", (advice, gone))
    if relay.headsets:
        return ChecklistItem(
            "glasses", "ok", f"Glasses connected: {', '.join(headset.name for headset in relay.headsets)}"
        )
    if relay.waiting or relay.key_mismatches:
        removed = [
            f"{one.name} was removed. Press Accept under Headsets to put it on air."
            for one in relay.waiting
            if one.removed
        ]
        return ChecklistItem("glasses", "todo", "No glasses are on air", tuple(removed))
    if any(attempt.refusal for attempt in relay.attempts):  # `_turned_away` says why
        return ChecklistItem("glasses", "todo", "No glasses are on air")
    if relay.attempts:
        advice = (
            f"Glasses at {relay.attempts[-1].address} found the laptop, but did not connect. Fix, then restart the app."
        )
        firewall, _, vpn = _unreachable(inputs, f"TCP {ports.sharing_port}")
        return ChecklistItem("glasses", "todo", "Discovery heard, but no connection", (advice, firewall, vpn))
    advice = "Start the app, with the glasses on the laptop's network. Restart it if it has been connected before."
    both = f"UDP {ports.discovery_port} and TCP {ports.sharing_port}"
    return ChecklistItem(
        "glasses", "todo", "No discovery heard from the glasses", (advice, *_unreachable(inputs, both))
    )


def _not_on_air(relay: RelayStatus) -> list[ChecklistItem]:
    steps = []
    if waiting := [headset.name for headset in relay.waiting if not headset.removed]:
        advice = "It is not drawn or recorded. On the dashboard, press Accept if it is yours, and Ignore if it is not."
        steps.append(ChecklistItem("waiting", "todo", f"Waiting to be accepted: {', '.join(waiting)}", (advice,)))
    if relay.key_mismatches:
        latest = relay.key_mismatches[-1]
        steps.append(ChecklistItem("pairing", "todo", latest.problem, (latest.advice,)))
    return steps


def _turned_away(relay: RelayStatus) -> list[ChecklistItem]:
    unlock = ("To admit them, press Let new ones in, under Headsets.",) * relay.locked
    if refused := next((attempt for attempt in reversed(relay.attempts) if attempt.refusal), None):
        advice = f"They were turned away because {refused.refusal}. If they are yours, change that and restart the app."
        return [ChecklistItem("refused", "todo", f"Glasses at {refused.address} were refused", (advice, *unlock))]
    if relay.locked:
        return [ChecklistItem("lock", "ok" if relay.headsets else "todo", "New headsets are locked out", unlock)]
    return []


def _chosen_headset(inputs: ChecklistInputs) -> list[ChecklistItem]:
    chosen = inputs.studio.headset
    if chosen is None or any(headset.name == chosen for headset in inputs.relay.headsets):
        return []
    advice = "The picture has no content until it returns. Under the picture, choose another headset or all of them."
    return [ChecklistItem("chosen", "todo", f"Only {chosen} is shown, and it has left", (advice,))]


def _unused_scene(path: Path | None) -> list[ChecklistItem]:
    if path is None:
        return []
    advice = f"To use it, start the service again with --scene {path}."
    return [ChecklistItem("scene", "todo", f"{path} is not in use", (advice,))]


def _in_scene(scene_file: Path | None) -> str:
    """Returns the end of a sentence that tells the user to write something in the scene file."""
    if scene_file:
        return f"in {scene_file.name}."
    return f"in a file {USUAL_SCENE_FILE}, and start the service again with --scene {USUAL_SCENE_FILE}."


def _assumed_start(headsets: tuple[HeadsetStatus, ...]) -> str:
    """Describes an alignment that rests on nudges alone. Nudges that cancel out leave only the assumption."""
    is_moved = any(headset.nudge not in (None, Nudge()) for headset in headsets)
    return "Placed by eye, with nudges only" if is_moved else "Assumed to have started on the glasses' outline"


def _alignment(relay: RelayStatus, scene_file: Path | None) -> ChecklistItem:
    if not relay.headsets:
        return ChecklistItem("alignment", "later", "Align the glasses")
    shims = {headset.name: headset.shim for headset in relay.headsets if headset.shim}
    if problems := {
        name: shim.sighting_problem
        for name, shim in shims.items()
        if shim.sighting_problem and (shim.needs_sighting or shim.tracking_lost)
    }:
        title = f"{', '.join(problems)} cannot look for the anchor picture"
        return ChecklistItem("alignment", "todo", title, tuple(dict.fromkeys(problems.values())))
    if lost := [name for name, shim in shims.items() if shim.tracking_lost]:
        return ChecklistItem(
            "alignment", "todo", f"{', '.join(lost)} has lost tracking", ("Add light, and look slowly round the room.",)
        )
    bases = {one.name: ALIGNMENT_BASES[one.aligned_by] for one in relay.headsets if one.aligned_by}
    if len(set(bases.values())) > 1:
        aligned = "Aligned with the anchor: " + "; ".join(f"{name} by {basis}" for name, basis in bases.items())
    elif set(bases.values()) == {ALIGNMENT_BASES["nudges"]}:
        aligned = _assumed_start(relay.headsets)
    else:
        aligned = f"Aligned with the anchor, by {next(iter(bases.values()), '')}"
    # Even if the scene file places it: after a recentre, that place is wrong.
    if unsighted := [name for name, shim in shims.items() if shim.needs_sighting]:
        is_placed = all(headset.aligned for headset in relay.headsets)
        assumed = (
            "nudges" if all(bases.get(name) == ALIGNMENT_BASES["nudges"] for name in unsighted) else "the scene file"
        )
        title = f"Aligned only by {assumed}" if is_placed else "Connected, but not aligned"
        return ChecklistItem(
            "alignment", "todo", title, (f"Wearing {', '.join(unsighted)}, look at the anchor picture from nearby.",)
        )
    if unaligned := [headset.name for headset in relay.headsets if not headset.aligned]:
        advice = (
            "Restart the app with the glasses lying open on their outline, facing the arrow. Then press Nudge under "
            "the picture, and move the content into place.",
            f"Or say where {', '.join(unaligned)} started, under [headset] {_in_scene(scene_file)}",
        )
        return ChecklistItem("alignment", "todo", "Connected, but not aligned", advice)
    if restarted := [headset.name for headset in relay.headsets if headset.place_assumed_again]:
        advice = (
            f"{aligned}. That is right only if the app started at the same place as before, facing the same way.",
            "Check the picture. Nudge the content into place, or press Measure delay under Cameras, which finds the "
            "place too.",
        )
        return ChecklistItem(
            "alignment", "todo", f"{', '.join(restarted)} restarted, so its place is assumed again", advice
        )
    if any(headset.aligned_by in ("scene", "nudges") for headset in relay.headsets):
        return ChecklistItem(
            "alignment", "ok", aligned, ("That assumes where the app started. Nothing has measured it.",)
        )
    return ChecklistItem("alignment", "ok", aligned)


def _camera(inputs: ChecklistInputs, camera: CameraStatus) -> ChecklistItem:
    if camera.has_picture and camera.size:
        return ChecklistItem("camera", "ok", f"Camera: {camera.name}, {camera.size[0]}×{camera.size[1]}")
    if camera.number not in inputs.phones:
        problem = camera.problem or "starting"
        return ChecklistItem("camera", "todo", "No picture from the camera", (f"{problem[:1].upper()}{problem[1:]}.",))
    if camera.undecodable:
        advice = "Its page tries another codec by itself. If this stays, open the link in another browser."
        return ChecklistItem("camera", "todo", "The phone's video cannot be decoded", (advice,))
    if inputs.phones[camera.number] == "paired":
        advice = "Unlock the phone and bring its page to the front. If the Wi-Fi is weak, move closer to the router."
        return ChecklistItem("camera", "todo", "The phone is not sending", (advice,))
    if inputs.phones[camera.number] == "opened":
        advice = "Tap Start camera on the phone, and allow the camera and the microphone."
        return ChecklistItem("camera", "todo", "The phone has the page, but has not started", (advice,))
    advice = "Scan the QR code, with the phone on the laptop's network."
    return ChecklistItem(
        "camera", "todo", "No phone yet", (advice, *_unreachable(inputs, f"TCP {inputs.ports.web_port}"))
    )


def _sound(inputs: ChecklistInputs, camera: CameraStatus) -> list[ChecklistItem]:
    problem = MICROPHONE_PROBLEMS.get(inputs.microphones.get(camera.number, "on"))
    if not (problem and camera.has_picture):
        return []
    return [ChecklistItem("sound", "todo", "The phone sends no sound", (problem,))]


def _anchor(camera: CameraStatus) -> ChecklistItem:
    if not camera.has_picture:
        return ChecklistItem("anchor", "later", "Point the camera at the anchor")
    if camera.pose is None or camera.basis == "fading":
        reason = (camera.problem or "it has lost its place. Point it at the anchor").removeprefix("not located: ")
        return ChecklistItem(
            "anchor", "todo", "The camera cannot see the anchor", (f"{reason[:1].upper()}{reason[1:]}.",)
        )
    titles = {
        "tripod": "The camera stands still, and is located",
        "features": "The camera follows the room itself",
        "webxr": f"The phone tracks itself with WebXR{', and sees the anchor' if camera.markers else ''}",
    }
    return ChecklistItem("anchor", "ok", titles.get(camera.basis or "", "The camera sees the anchor"))


def _lens(camera: CameraStatus) -> list[ChecklistItem]:
    if camera.has_picture and camera.lens == "unconfirmed":
        advice = "If it is the same camera, start with --lens and the file that 'nreal-observer lens --list' names."
        return [
            ChecklistItem(
                "lens", "todo", "The lens may be another camera's", ("Press Calibrate lens under Cameras.", advice)
            )
        ]
    if camera.pose is None or camera.lens != "assumed":
        return []
    advice = "Carry the camera a few steps round the anchor, keeping it in view, and its lens is learned by itself."
    return [
        ChecklistItem("lens", "todo", "The lens is only guessed", (advice, "Or press Calibrate lens under Cameras."))
    ]


def _people(cameras: list[CameraStatus]) -> list[ChecklistItem]:
    if problem := next((camera.matte_problem for camera in cameras if camera.matte_problem), None):
        advice = (f"{problem} Then start the service again.", WITHOUT_MODELS)
        return [ChecklistItem("people", "todo", "People are found without the models", advice)]
    return []


def _models(relay: RelayStatus, broken: dict[str, str], scene_file: Path | None) -> ChecklistItem:
    if not relay.objects:
        return ChecklistItem("models", "later", "Give each object a model")
    notes = tuple(dict.fromkeys(note for headset in relay.headsets if headset.shim for note in headset.shim.notes))
    if broken:
        title = f"The model of {', '.join(map(printable, list(broken)[:3]))} cannot be read"
        advice = "Save the file again, or replace it. It is read as soon as it changes."
        return ChecklistItem("models", "todo", title, (*dict.fromkeys(broken.values()), advice, *notes))
    if without_model := list(dict.fromkeys(printable(shared.key) for shared in relay.objects if not shared.has_model)):
        place = f"beside {scene_file.name}" if scene_file else "in the folder in which you started the service"
        advice = f"Put {without_model[0]}.glb {place}. Until then it is a placeholder."
        in_scene = f"Or give it a model under [object.{without_model[0]}] {_in_scene(scene_file)}"
        more = f" and {len(without_model) - 3} more" if len(without_model) > 3 else ""
        return ChecklistItem(
            "models", "todo", f"No model for {', '.join(without_model[:3])}{more}", (advice, in_scene, *notes)
        )
    if notes:
        return ChecklistItem("models", "todo", "Some things in the app cannot be shown", notes)
    return ChecklistItem("models", "ok", "Every object has a model")
