"""Makes the files that Unity wants beside the shim's own: assembly definitions, and a .meta file for each asset."""

import json
import uuid
from collections.abc import Collection, Iterable
from pathlib import Path

from nreal_observer.calibration.base.output_files import real_path

GUID_NAMESPACE = uuid.UUID("5c1f0c0e-6d0b-4b53-9a55-7f3f1f6b8e14")  # users' scenes depend on it, so it never changes
ASSEMBLY = "NrealObserver"


def assembly_definitions(out: Path, own_files: Collection[Path]) -> dict[Path, bytes]:
    """Returns the shim's assembly definitions, by their paths within it, if the project's NRSDK has one.

    App code that has its own can then refer to the shim. An older NRSDK keeps the types that the shim needs internal,
    so there the shim has to be compiled with it.
    """
    assets = next((folder for folder in real_path(out).parents if folder.name == "Assets"), None)
    if assets is None or not any(assets.rglob("NRSDK.asmdef")):
        return {}
    # A definition would take in the user's own scripts too, or clash with the user's own definition.
    if any(path.suffix in (".cs", ".asmdef") and path not in own_files for path in out.rglob("*")):
        return {}
    editor = {"name": f"{ASSEMBLY}.Editor", "references": [ASSEMBLY], "includePlatforms": ["Editor"]}
    definitions = {
        Path(f"{ASSEMBLY}.asmdef"): {"name": ASSEMBLY, "references": ["NRSDK"]},
        Path(f"Editor/{ASSEMBLY}.Editor.asmdef"): editor,
    }
    return {path: f"{json.dumps(content, indent=4)}\n".encode() for path, content in definitions.items()}


def meta_files(assets: Iterable[Path]) -> dict[Path, bytes]:
    """Returns a .meta file for each path within the shim. Its GUID is the same in every copy of the shim."""
    guids = {path: uuid.uuid5(GUID_NAMESPACE, path.as_posix()).hex for path in assets}
    return {Path(f"{path}.meta"): f"fileFormatVersion: 2\nguid: {guid}\n".encode() for path, guid in guids.items()}
