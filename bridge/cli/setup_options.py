"""Combines `serve`'s options with the saved set-up, forgets parts of it, and says what it holds."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from msgspec import structs

from nreal_observer.bridge.cli.camera_choices import camera_choices, is_played_file
from nreal_observer.bridge.imaging.quality import Quality
from nreal_observer.bridge.ipc.settings import NO_CAMERA, PHONE, WEARERS_VIEW, Addresses, CameraChoice
from nreal_observer.bridge.storage.booth_settings import BoothSettings
from nreal_observer.bridge.storage.setup_file import PATH_KEYS, Setup, SetupCamera, absolute, with_paths
from nreal_observer.calibration.base.errors import UserError, printable
from nreal_observer.calibration.base.units import MILLISECOND
from nreal_observer.devices.network.urls import shown_url

QUALITIES = ["auto", *(quality.name.lower() for quality in Quality)]
SAME_AS_OPTIONS = (
    *("microphone", "print_scale", "content", "cast", "inset", "hide_anchor", "logo_corner", "quality"),
    *("bind", "web_port", "view_port", "token", "viewer_token"),
)
ALL = "all"
# The keys that each word of --forget resets. "devices", "lens" and "delay" also reach into the cameras.
FORGOTTEN_KEYS = {
    "devices": ("token", "viewer_token"),
    "camera": ("camera", "starts_on_wearer"),
    "lens": (),
    "delay": (),
    "board": ("board", "print_scale", "anchor_on"),
    "measured": ("print_scale",),
    "logo": ("logo", "logo_corner"),
    "lock": ("locked_in",),
    "cert": ("cert", "key"),
} | {
    key.replace("_", "-"): (key,)
    for key in (
        *("microphone", "anchor_on", "scene", "content", "cast", "inset", "people_in_front", "hide_anchor"),
        *("quality", "recordings", "allow", "bind", "web_port", "view_port", "viewer_token", "booth"),
    )
}


def without(setup: Setup, word: str) -> Setup:
    """Returns the set-up without the part that a word of --forget names."""
    setup = structs.replace(setup, **{key: getattr(Setup(), key) for key in FORGOTTEN_KEYS[word]})
    if word == "devices":
        setup = structs.replace(setup, booth=structs.replace(setup.booth, screen_key=""))
        cameras = [SetupCamera(one.source, one.lens) if one.phone else one for one in setup.camera]
    elif key := {"lens": "lens", "delay": "delay_ms"}.get(word):
        cameras = [structs.replace(one, **{key: None}) for one in setup.camera]
    else:
        return setup
    return structs.replace(setup, camera=tuple(cameras))


def overridden(saved: Setup, given: Mapping[str, Any]) -> Setup:
    """Returns the set-up with the options that were typed in its place. `given` has only those, by parameter name."""
    paths = {key: str(given[key].absolute()) for key in PATH_KEYS if key in given}
    for key in ("board", "cert"):  # what belongs to the old one does not fit another
        if key in paths and absolute(paths[key]) != getattr(saved, key):
            saved = without(saved, key)
    changes: dict[str, Any] = paths | {key: given[key] for key in SAME_AS_OPTIONS if key in given}
    if "is_anchor_on_wall" in given:
        changes["anchor_on"] = "wall" if given["is_anchor_on_wall"] else "table"
    if "allow" in given:
        changes["allow"] = tuple(map(str, given["allow"]))
    if sources := given.get("camera"):
        changes["starts_on_wearer"] = sources[0].lower() == WEARERS_VIEW
        if [source.lower() for source in sources] == [NO_CAMERA]:
            changes.setdefault("cast", False)
    elif saved.camera and str(saved.camera[0].source).lower() == WEARERS_VIEW:
        changes["starts_on_wearer"] = True
    return with_paths(structs.replace(saved, camera=_cameras(saved, given), **changes), absolute)


def chosen_cameras(setup: Setup, given: Mapping[str, Any]) -> tuple[CameraChoice, ...]:
    """Returns the cameras of a set-up that `overridden` has made. A lens that was typed keeps its spelling."""
    choices = camera_choices([str(one.source) for one in setup.camera], given.get("lens", ()), ())
    return tuple(
        replace(
            choice,
            lens=choice.lens or one.lens,
            delay_ns=None if one.delay_ms is None else round(one.delay_ms * MILLISECOND),
            device=one.phone,
            is_delay_remembered="delay" not in given,
        )
        for choice, one in zip(choices, setup.camera, strict=False)
    )


def restored_part(setup: Setup, given: Mapping[str, Any]) -> Setup:
    """Returns what a run has from the file alone, and not from its options."""
    keys = [key for key in (*SAME_AS_OPTIONS, *PATH_KEYS, "allow") if key in given]
    keys += ["anchor_on"] * ("is_anchor_on_wall" in given) + ["starts_on_wearer"] * ("camera" in given)
    setup = structs.replace(setup, **{key: getattr(Setup(), key) for key in keys})
    for word in {"lens", "delay"} & given.keys():
        setup = without(setup, word)
    is_bare = all(one.lens is None and one.delay_ms is None for one in setup.camera)
    is_usual = "camera" in given or [one.source for one in setup.camera] == [PHONE]
    return structs.replace(setup, camera=()) if is_bare and is_usual else setup


def check_restored(restored: Setup) -> None:
    """Refuses a remembered file that is gone, as a run without its board or its lens would be wrong."""
    named = [(word, getattr(restored, word)) for word in ("board", "scene", "logo", "cert")] + [("cert", restored.key)]
    for one in restored.camera:
        named += [("camera", str(one.source)[1:])] if str(one.source).startswith("@") else []
        named += [("lens", one.lens)] if one.lens and not Path(one.lens.rpartition("#")[0]).is_file() else []
    for word, name in named:
        if name and not os.path.exists(name):  # noqa: PTH110  (it never raises)
            raise UserError(
                f"names the {word} {printable(name, 300)}, which is gone.\n"
                f"Put it back, give another with --{word}, or go without it: serve --forget {word}"
            )
    if restored.quality not in (None, *QUALITIES):
        raise UserError(f"'quality' should be one of: {', '.join(QUALITIES)}.")


def described(setup: Setup) -> list[str]:
    """Names each part of a set-up that is not the default, and no secret."""
    parts = [_described_camera(one) for one in setup.camera]
    parts += [f"{key} {Path(name).name}" for key in ("scene", "board", "logo", "cert") if (name := getattr(setup, key))]
    valued = {
        "microphone {}": setup.microphone,
        "the anchor at {:.0%} of its size": setup.print_scale,
        "the anchor on a {}": setup.anchor_on,
        "quality {}": None if setup.quality == "auto" else setup.quality,
        "recordings in {}": setup.recordings,
        "only headsets at {}": " and ".join(setup.allow) or None,
        "only the address {}": None if setup.bind == Addresses.bind else setup.bind,
        "web port {}": None if setup.web_port == Addresses.web_port else setup.web_port,
        "view port {}": None if setup.view_port == Addresses.view_port else setup.view_port,
    }
    parts += [text.format(value) for text, value in valued.items() if value is not None]
    return [printable(part, 200) for part in (*parts, *_switches(setup))]


def _switches(setup: Setup) -> Iterator[str]:
    booth, usual = setup.booth, BoothSettings()
    switches = {
        "meshes only": setup.content == "meshes",
        "casts": setup.cast,
        "the wearer's view on air": setup.starts_on_wearer,
        "the inset": setup.inset,
        "People in front off": not setup.people_in_front,
        "Hide anchor": setup.hide_anchor,
        "new headsets locked out": setup.locked_in is not None,
        "automatic takes": booth.auto_takes,
        f"a {booth.social_cut} cut of each take": booth.social_cut != usual.social_cut,
        "replays": booth.replays,
        "visitors' links": booth.share_links,
        "the viewers' link": setup.viewer_token,
    }
    return (text for text, is_on in switches.items() if is_on)


def _described_camera(camera: SetupCamera) -> str:
    source = str(camera.source)
    details = [f"lens {Path(camera.lens).name}"] if camera.lens else []
    details += [] if camera.delay_ms is None else [f"delay {camera.delay_ms:g} ms"]
    shown = shown_url(source) if "://" in source else source
    return f"camera {shown} ({', '.join(details)})" if details else f"camera {shown}"


def _cameras(saved: Setup, given: Mapping[str, Any]) -> tuple[SetupCamera, ...]:
    """Returns the run's cameras. One that is named again keeps its lens, its delay and its phone."""
    sources: Sequence[str] = given.get("camera") or [str(one.source) for one in saved.camera] or [PHONE]
    choices = camera_choices(sources, given.get("lens", ()), given.get("delay", ()))
    typed = [source for source in sources if source.lower() != WEARERS_VIEW] or [WEARERS_VIEW]
    earlier, cameras = list(saved.camera), []
    for choice, source in zip(choices, typed, strict=False):
        name = choice.source
        if source.startswith("@"):  # a URL that was given in a file stays in that file
            name = absolute(source) if is_played_file(source) else f"@{absolute(source[1:])}"
        camera = next((one for one in earlier if one.source in (name, source)), None)
        if camera:
            earlier.remove(camera)
        changes: dict[str, Any] = {"source": name} | ({"lens": choice.lens} if "lens" in given else {})
        changes |= {} if choice.delay_ns is None else {"delay_ms": choice.delay_ns / MILLISECOND}
        cameras.append(structs.replace(camera or SetupCamera(name), **changes))
    return tuple(cameras) or (SetupCamera(NO_CAMERA),)
