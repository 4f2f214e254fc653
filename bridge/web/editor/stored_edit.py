"""Reads and changes the edit beside a take, for the page. The page knows files by their names, never by a path."""

from pathlib import Path

from msgspec import Struct

from nreal_observer.bridge.ipc.commands import RefusalError
from nreal_observer.bridge.scene.files import MODEL_SUFFIXES
from nreal_observer.bridge.scene.styles import PRIMITIVES
from nreal_observer.bridge.take.edit import (
    ClipEdit,
    CropPlace,
    Edit,
    InsetEdit,
    Move,
    ObjectEdit,
    SoundEdit,
    edit_as_table,
    edit_beside,
    edit_from_table,
    read_edit,
    write_edit,
)
from nreal_observer.bridge.web.editor.media import stored_file
from nreal_observer.calibration.base.errors import UserError, printable
from nreal_observer.calibration.base.user_files import Table

Keys = tuple[str, ...]
MAX_DEPTH = 3  # as in objects.KEY.x
SCHEMAS: dict[Keys, type[Struct]] = {
    (): Edit,
    ("move",): Move,
    ("crop",): CropPlace,
    ("inset",): InsetEdit,
    ("clip",): ClipEdit,
    ("sound",): SoundEdit,
}


def stored_edit(take: Path) -> Edit:
    path = edit_beside(take)
    return read_edit(path) if path.exists() else Edit()


def shown_edit(edit: Edit) -> object:
    """Returns an edit as JSON, with each file's name in place of its path."""

    def shown(value: object, keys: Keys) -> object:
        if isinstance(value, dict):
            return {key: shown(one, (*keys, key)) for key, one in value.items()}
        return Path(value).name if isinstance(value, str) and _names_a_file(keys, value) else value

    return shown(edit_as_table(edit), ())


def change_edit(take: Path, patch: Table) -> Edit:
    """Applies a JSON merge patch (RFC 7396), in which null resets a key. Two pages can thus edit one take."""
    path, table = edit_beside(take), edit_as_table(stored_edit(take))
    try:
        edit = edit_from_table(_merged(table, patch, (), take), path.parent)
    except UserError as error:
        raise RefusalError(400, str(error)) from None
    write_edit(path, edit)
    return edit


def _merged(old: object, patch: object, keys: Keys, take: Path) -> object:
    if not isinstance(patch, dict) or len(keys) == MAX_DEPTH:
        if patch is None or not _names_a_file(keys, patch):
            return patch
        path = stored_file(take, patch)
        if keys[-1] == "model" and path.suffix.lower() not in MODEL_SUFFIXES:
            raise UserError(f"{printable(path.name)} is not a glTF model. Export it as a .glb file, and choose that.")
        return str(path)
    old = old if isinstance(old, dict) else {}
    # The file's reader takes a key in any case, and skips a null. Neither may let a path or a wrong key through here.
    schema = SCHEMAS.get(keys) or (ObjectEdit if keys[0] == "objects" and len(keys) == 2 else None)
    if schema and (unknown := sorted(patch.keys() - set(schema.__struct_fields__))):
        raise UserError(f"An edit has no key '{printable('.'.join((*keys, unknown[0])))}'.")
    return old | {key: _merged(old.get(key), one, (*keys, key), take) for key, one in patch.items()}


def _names_a_file(keys: Keys, value: object) -> bool:
    match keys:
        case ("sound", "music") | ("clip", "file" | "lens"):
            return True
        case ("objects", _, "model"):
            return value not in PRIMITIVES
    return False
