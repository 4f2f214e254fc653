"""Finds a segmentation model's files, and reads how it wants its pictures."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nreal_observer.bridge.matte.style import is_hub_id
from nreal_observer.calibration.errors import UserError
from nreal_observer.calibration.lens import Floats
from nreal_observer.calibration.text_files import read_utf8
from nreal_observer.calibration.user_files import blaming

INSTALL = 'needs packages that are not installed. Run: pip install "nreal-observer[matte]"'
PREPROCESSOR, CONFIG = "preprocessor_config.json", "config.json"
PERSON_LABELS = ("person", "people", "human", "foreground")


@dataclass(frozen=True)
class ModelFiles:
    onnx: Path
    gain: Floats  # from a channel's 0 to 255 to the model's input
    offset: Floats
    size: tuple[int, int] | None  # width and height
    shortest_edge: int | None
    multiple: int
    person: int | None  # its class, of many


def find_model(name: str) -> ModelFiles:
    path = _from_hub(name) if is_hub_id(name) else Path(name)
    if path.is_dir():
        path /= _preferred([file.relative_to(path).as_posix() for file in _onnx_files(path)])
    folders = [path.parent, path.parent.parent] if path.parent.name == "onnx" else [path.parent]
    preprocessor, config = (_settings(folders, file) for file in (PREPROCESSOR, CONFIG))
    try:
        return _described(path, preprocessor, config)
    except (TypeError, ValueError, AttributeError, OverflowError):
        raise UserError(
            f"its {PREPROCESSOR} or {CONFIG} has a size, mean, deviation or label that cannot be used. Correct it."
        ) from None


def _described(path: Path, preprocessor: dict[str, Any], config: dict[str, Any]) -> ModelFiles:
    rescale = float(preprocessor.get("rescale_factor", 1 / 255)) if preprocessor.get("do_rescale", True) else 1.0
    mean, deviation = np.zeros(3), np.ones(3)
    if preprocessor.get("do_normalize", "image_mean" in preprocessor):
        mean = mean + np.array(preprocessor.get("image_mean", 0.5), float)
        deviation = deviation * np.array(preprocessor.get("image_std", 0.5), float)
    size = preprocessor.get("size") or {}
    if not isinstance(size, dict):
        height, width = size if isinstance(size, list) else (size, size)
        size = {"height": height, "width": width}
    sides = {key: int(size[key]) for key in ("width", "height", "shortest_edge") if size.get(key)}
    multiple = int(preprocessor.get("size_divisibility") or preprocessor.get("size_divisor") or 32)
    is_sound = mean.shape == deviation.shape == (3,) and np.isfinite([*mean, rescale]).all() and deviation.min() > 0
    if not is_sound or not all(1 <= side <= 4096 for side in (multiple, *sides.values())):
        raise ValueError
    labels = config.get("id2label") or {}
    return ModelFiles(
        path,
        gain=rescale / deviation,
        offset=-mean / deviation,
        size=(sides["width"], sides["height"]) if {"width", "height"} <= set(sides) else None,
        shortest_edge=sides.get("shortest_edge"),
        multiple=multiple,
        person=next((int(index) for index, label in labels.items() if label.lower() in PERSON_LABELS), None),
    )


def _onnx_files(folder: Path) -> list[Path]:
    return [*folder.glob("*.onnx"), *folder.glob("*/*.onnx")]


def _preferred(names: list[str]) -> str:
    """Quantised variants have longer names than the plain model."""
    if not names:
        raise UserError("holds no .onnx file. Name a model that has been exported to ONNX.")
    return min(names, key=lambda name: (Path(name).name != "model.onnx", len(name), name))


def _settings(folders: list[Path], name: str) -> dict[str, Any]:
    for path in (folder / name for folder in folders):
        if path.is_file():
            with blaming(name):
                try:
                    return dict(json.loads(read_utf8(path)))
                except (ValueError, TypeError, RecursionError):
                    raise UserError("is not a JSON object. Correct it, or download it again.") from None
    return {}


def _from_hub(name: str) -> Path:
    """A copy from an earlier run is used without asking the hub, as a venue may have no internet."""
    try:
        import huggingface_hub as hub
    except ImportError:
        raise UserError(INSTALL) from None
    # The client's errors come from whichever HTTP library its version uses.
    try:
        folder = Path(hub.snapshot_download(name, local_files_only=True, allow_patterns=[PREPROCESSOR, CONFIG]))
        if _onnx_files(folder):
            return folder
    except Exception:
        pass
    try:
        files = hub.list_repo_files(name)
        onnx = _preferred([file for file in files if file.endswith(".onnx") and file.count("/") < 2])
        # The model comes last, so that a copy which has it is whole.
        beside = [file for file in files if Path(file).name in (PREPROCESSOR, CONFIG) or file.startswith(onnx + "_")]
        for file in (*beside, *({onnx + ".data"} & set(files))):
            hub.hf_hub_download(name, file)
        return Path(hub.hf_hub_download(name, onnx))
    except UserError:
        raise
    except Exception as error:
        raise UserError(
            f"is no folder beside the scene file, and could not be downloaded ({type(error).__name__}). "
            "Check the name and the internet connection."
        ) from None
