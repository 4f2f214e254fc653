"""A take's scenes, board, logo and backgrounds. Each is checked, and one that cannot be used gets a substitute."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import structs

from nreal_observer.bridge.matte.plate_file import NAME as PLATE_NAME
from nreal_observer.bridge.matte.plate_file import read_plate
from nreal_observer.bridge.outputs.logo import CORNERS, Logo
from nreal_observer.bridge.render.gltf.loader import load_rig
from nreal_observer.bridge.scene import PRIMITIVES, Scene, scene_from_table
from nreal_observer.bridge.take import folder as names
from nreal_observer.bridge.take.checksums import checksum_of
from nreal_observer.bridge.take.damage import EARLIEST_NS, LATEST_NS, Damage
from nreal_observer.bridge.take.index import LogIndex
from nreal_observer.calibration.board import Anchor
from nreal_observer.calibration.board_files import read_anchor
from nreal_observer.calibration.errors import UserError
from nreal_observer.calibration.user_files import Table, read_toml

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
    """Reads the files when it is made, and lists what is wrong with them in `damage`."""

    def __init__(self, folder: Path, manifest: names.Manifest, log: LogIndex) -> None:
        self.damage: list[Damage] = []
        self._folder = folder.absolute()
        self._log = log
        self._is_loadable: dict[str, bool] = {}
        self.scenes: list[StoredScene] = []
        starts = [(EARLIEST_NS, FIRST_SCENE), *((change.t_ns, change.folder) for change in log.scene_changes)]
        ends_ns = [t_ns for t_ns, _ in starts[1:]] + [LATEST_NS]
        for (from_ns, name), until_ns in zip(starts, ends_ns, strict=True):
            self.scenes.append(StoredScene(from_ns, until_ns, name, self._scene(name, (from_ns, until_ns))))
        self.anchor = self._anchor()  # None if the take no longer says what it was
        self.logo_corner = manifest.logo_corner if manifest.logo_corner.lower() in CORNERS else "bottom-right"
        self.logo = self._logo(manifest.logo) if manifest.logo else None
        cameras = range(1, len(manifest.cameras) + 1)
        self.backgrounds = {camera: path for camera in cameras if (path := self._background(camera))}
        self.damage += list(self._changed_files())

    def _report(self, name: str, consequence: str, span: tuple[int, int] = (EARLIEST_NS, LATEST_NS)) -> None:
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
        """As it did live, an object whose new model is broken keeps the model that it had."""
        broken = {str(path) for path in scene.model_files() if not self._loads(path)}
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

    def _loads(self, model: Path) -> bool:
        if str(model) not in self._is_loadable:
            try:
                load_rig(model)
                self._is_loadable[str(model)] = True
            except UserError:
                self._is_loadable[str(model)] = False
        return self._is_loadable[str(model)]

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
            substitute = (
                "the camera's live path is used, or else the default anchor. Render with --board if you have it."
            )
            self._report(names.BOARD, substitute)
        return changed

    def _logo(self, name: str) -> Path | None:
        path = names.inside(self._folder, name)
        try:
            if path and Logo(path):
                return path
        except UserError:
            pass
        self._report(name, "no logo is drawn. Give 'render' one with --logo.")
        return None

    def _background(self, camera: int) -> Path | None:
        """A take has none if the room had not been learned when it began."""
        folder = self._folder / names.background_name(camera)
        name = f"{folder.name}/{PLATE_NAME}"
        try:
            if read_plate(folder):
                return folder
        except UserError:
            pass
        if folder.exists() or name in self._log.checksums:
            self._report(name, "the empty room is learned from the video instead.")
        return None

    def _has_changed(self, name: str) -> bool:
        try:
            return name in self._log.checksums and checksum_of(self._folder / name) != self._log.checksums[name]
        except OSError:
            return True

    def _changed_files(self) -> Iterator[Damage]:
        """Finds what reading could not: a changed digit, or a lost model that the scene file does not name."""
        reported = {damage.file for damage in self.damage}
        spans = {stored.folder: (stored.from_ns, stored.until_ns) for stored in self.scenes}
        for name in self._log.checksums:
            path = self._folder / name
            if (
                name in reported
                or not name.isprintable()
                or ".." in path.parts
                or not path.is_relative_to(self._folder)
            ):
                continue
            span = spans.get(name.partition("/")[0], (EARLIEST_NS, LATEST_NS))
            if not _exists(path):
                yield Damage(name, "is missing.", *span)
            elif self._has_changed(name):
                yield Damage(name, "is damaged, or was edited after the recording. It is used as it is now.", *span)


def _exists(path: Path) -> bool:
    try:
        return path.is_file()
    except (OSError, ValueError):  # a damaged name may be no valid path
        return False
