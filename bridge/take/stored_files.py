"""Reads and checks a take's scenes, board, logo and backgrounds. One that cannot be used gets a substitute."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from msgspec import structs

from nreal_observer.bridge.imaging.logo import Logo
from nreal_observer.bridge.imaging.logo_corners import CORNERS
from nreal_observer.bridge.matte.plate_file import NAME as PLATE_NAME
from nreal_observer.bridge.matte.plate_file import read_plate
from nreal_observer.bridge.models.gltf.loader import load_rig
from nreal_observer.bridge.scene.reader import Scene, scene_from_table
from nreal_observer.bridge.scene.styles import PRIMITIVES
from nreal_observer.bridge.take import folder as names
from nreal_observer.bridge.take.checksums import checksum_of
from nreal_observer.bridge.take.damage import MAX_TIME_NS, MIN_TIME_NS, Damage
from nreal_observer.bridge.take.index import LogIndex
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.base.user_files import Table, read_toml
from nreal_observer.calibration.markers.board import Anchor
from nreal_observer.calibration.markers.board_reader import read_anchor

FIRST_SCENE, SCENE_FILE = "scene", "scene.toml"
EDITED_SCENE = re.compile(r"scene-[0-9]{1,9}")
NO_MODEL = "that model is not used. Give 'render' a good copy with --models or --scene."


@dataclass(frozen=True)
class StoredScene:
    """One version of the scene, and the time from which it held."""

    from_ns: int
    until_ns: int
    folder: str
    scene: Scene


class StoredFiles:
    """A take's usable scenes, anchor, logo and backgrounds. `damage` lists what is wrong with their files."""

    def __init__(self, folder: Path, manifest: names.Manifest, log: LogIndex) -> None:
        self.damage: list[Damage] = []
        self._folder = folder.absolute()
        self._log = log
        self._is_loadable = cache(_is_loadable)  # the scenes share models
        self.scenes: list[StoredScene] = []
        starts = [(MIN_TIME_NS, FIRST_SCENE), *((change.t_ns, change.folder) for change in log.scene_changes)]
        ends_ns = [t_ns for t_ns, _ in starts[1:]] + [MAX_TIME_NS]
        for (from_ns, name), until_ns in zip(starts, ends_ns, strict=True):
            self.scenes.append(StoredScene(from_ns, until_ns, name, self._scene(name, (from_ns, until_ns))))
        self.anchor = self._anchor()  # None if the board and the marker maps are all lost
        self.logo_corner = manifest.logo_corner if manifest.logo_corner.lower() in CORNERS else "bottom-right"
        self.logo = self._logo(manifest.logo) if manifest.logo else None
        cameras = range(1, len(manifest.cameras) + 1)
        self.backgrounds = {camera: path for camera in cameras if (path := self._background(camera))}
        self.damage += list(self._changed_files())

    def _report(self, name: str, consequence: str, span: tuple[int, int] = (MIN_TIME_NS, MAX_TIME_NS)) -> None:
        state = "damaged" if _exists(self._folder / name) else "missing"
        self.damage.append(Damage(name, f"is {state}, so {consequence}", *span))

    def _scene(self, name: str, span: tuple[int, int]) -> Scene:
        earlier = self.scenes[-1].scene if self.scenes else None
        if earlier and not EDITED_SCENE.fullmatch(name):  # a take may come from anyone, and must not name other places
            self.damage.append(Damage(names.LOG, "names a scene outside the take, which is not used.", *span))
            return earlier
        path = self._folder / name / SCENE_FILE
        try:
            scene = scene_from_table(self._without_missing_models(read_toml(path), name, span, earlier), path)
        except UserError:
            substitute = "the scene before it stays" if earlier else "the default scene is used"
            self._report(f"{name}/{SCENE_FILE}", f"{substitute}. Give 'render' the scene with --scene.", span)
            scene = earlier or scene_from_table({}, path)
        return self._without_broken_models(scene, span, earlier)

    def _without_missing_models(self, table: Table, name: str, span: tuple[int, int], earlier: Scene | None) -> Table:
        def is_missing(entry: object) -> bool:
            model = entry.get("model") if isinstance(entry, dict) else None
            if not isinstance(model, str) or model.lower() in PRIMITIVES or _exists(self._folder / name / model):
                return False
            self._report(f"{name}/{model}", NO_MODEL, span)
            return True

        objects, furniture = table.get("object"), table.get("furniture")
        for key, entry in objects.items() if isinstance(objects, dict) else ():
            if is_missing(entry):
                del entry["model"]
                if earlier and (style := earlier.objects.get(key)) and style.model:
                    entry["model"] = style.model
        if isinstance(furniture, list):
            table["furniture"] = [piece for piece in furniture if not is_missing(piece)]
        return table

    def _without_broken_models(self, scene: Scene, span: tuple[int, int], earlier: Scene | None) -> Scene:
        """Leaves out the models that do not load. As it did live, such an object keeps its earlier model."""
        broken = {str(path) for path in scene.model_files() if not self._is_loadable(path)}
        for model in sorted(broken):
            name = Path(model).relative_to(self._folder) if Path(model).is_relative_to(self._folder) else Path(model)
            self._report(name.as_posix(), NO_MODEL, span)
        objects = dict(scene.objects)
        for key, style in scene.objects.items():
            if style.model in broken:
                before = earlier.objects.get(key) if earlier else None
                objects[key] = before if before and before.model else structs.replace(style, model=None)
        furniture = tuple(piece for piece in scene.furniture if piece.model not in broken)
        return replace(scene, objects=objects, furniture=furniture)

    def _anchor(self) -> Anchor | None:
        maps = [names.map_name(camera) for camera in sorted(self._log.cameras)]
        changed: Anchor | None = None
        for name in (names.BOARD, *maps):
            try:
                anchor = read_anchor(self._folder / name)
            except UserError:
                continue
            if name != names.BOARD:
                self._report(names.BOARD, f"the markers in {name} are used in its place.")
            elif self._has_changed(name):
                changed = anchor
                continue
            return anchor
        if changed is None:
            substitute = "the camera's live path is used, or else the default anchor."
            self._report(names.BOARD, f"{substitute} Render with --board if you have it.")
        return changed

    def _logo(self, name: str) -> Path | None:
        path = names.file_in_take(self._folder, name)
        with suppress(UserError):
            if path and Logo(path):
                return path
        self._report(name, "no logo is drawn. Give 'render' one with --logo.")
        return None

    def _background(self, camera: int) -> Path | None:
        """Returns the folder of a camera's background. A take has none if the room had not been learned by then."""
        folder = self._folder / names.background_name(camera)
        name = f"{folder.name}/{PLATE_NAME}"
        with suppress(UserError):
            if read_plate(folder):
                return folder
        if folder.exists() or name in self._log.checksums:
            self._report(name, "the empty room is learned from the video instead.")
        return None

    def _has_changed(self, name: str) -> bool:
        try:
            return name in self._log.checksums and checksum_of(self._folder / name) != self._log.checksums[name]
        except OSError:
            return True

    def _changed_files(self) -> Iterator[Damage]:
        """Yields the damage that only a checksum shows: a changed digit, or a lost model that is found by name."""
        reported = {damage.file for damage in self.damage}
        spans = {stored.folder: (stored.from_ns, stored.until_ns) for stored in self.scenes}
        for name in self._log.checksums:
            path = self._folder / name
            is_inside = ".." not in path.parts and path.is_relative_to(self._folder)
            if name in reported or not name.isprintable() or not is_inside:
                continue
            span = spans.get(name.partition("/")[0], (MIN_TIME_NS, MAX_TIME_NS))
            if not _exists(path):
                yield Damage(name, "is missing.", *span)
            elif self._has_changed(name):
                yield Damage(name, "is damaged, or was edited after the recording. It is used as it is now.", *span)


def _is_loadable(model: Path) -> bool:
    with suppress(UserError):
        load_rig(model)
        return True
    return False


def _exists(path: Path) -> bool:
    try:
        return path.is_file()
    except (OSError, ValueError):  # a damaged name may be no valid path
        return False
