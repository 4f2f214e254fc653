"""The scene, the anchor and the alignments to render with: the take's own, unless the user gave others."""

from collections.abc import Callable
from dataclasses import replace

from msgspec import structs

from nreal_observer.bridge.edit.options import RenderOptions, chosen
from nreal_observer.bridge.outputs.logo import Logo
from nreal_observer.bridge.scene import Scene, read_scene
from nreal_observer.bridge.take import folder as names
from nreal_observer.bridge.take.reader import Take
from nreal_observer.calibration.board import Anchor
from nreal_observer.calibration.board_files import read_anchor
from nreal_observer.calibration.errors import UserError, printable
from nreal_observer.calibration.pose import Pose

Warn = Callable[[str], None]


def scene_for(take: Take, options: RenderOptions, warn: Warn) -> Scene:
    if options.scene:
        scene = read_scene(options.scene, options.models)
    elif kept := take.kept(names.SCENE):
        scene = read_scene(kept, options.models)
    else:
        warn("The take lacks its scene, as it was cut short. Give --scene to draw the models.")
        scene = read_scene(None, options.models)
    method = options.matte or (None if take.has_matte else "off")
    if method is None:
        return scene
    color = scene.matte.color if method == "chroma" else None
    return replace(scene, matte=structs.replace(scene.matte, method=method, model=None, color=color))


def anchor_for(take: Take, options: RenderOptions) -> Anchor:
    return read_anchor(options.board or take.kept(names.BOARD))


def logo_for(take: Take, options: RenderOptions) -> Logo | None:
    manifest = take.manifest
    kept = names.inside(take.folder, manifest.logo) if manifest.logo and options.keeps_logo else None
    path = options.logo or kept
    return Logo(path, options.logo_corner or manifest.logo_corner or "bottom-right") if path else None


def alignments_for(take: Take, scene: Scene, options: RenderOptions) -> dict[int, Pose | None]:
    """A [headset] that differs from the take's own is a correction, and replaces whatever was in use."""
    if strangers := sorted(name for name in options.nudges if name and name not in take.headsets.values()):
        known = ", ".join(map(printable, dict.fromkeys(take.headsets.values()))) or "none"
        raise UserError(f"--nudge names '{strangers[0]}', which is not in the take. Its headsets: {known}.")
    recorded = _recorded_scene(take) if options.scene else scene
    alignments = dict(take.alignments)
    for world, headset in take.headsets.items():
        given = scene.anchor_from_world(headset)
        if given and given != recorded.anchor_from_world(headset):
            alignments[world] = given
        if nudge := chosen(options.nudges, headset):
            alignments[world] = nudge.pose @ (alignments.get(world) or Pose())
    return alignments


def _recorded_scene(take: Take) -> Scene:
    try:
        return read_scene(kept) if (kept := take.kept(names.SCENE)) else Scene()
    except UserError:
        return Scene()
