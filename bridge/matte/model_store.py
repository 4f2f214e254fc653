"""Keeps the files of the models that find people: where they are, whether they are whole, and their download."""

import hashlib
import os
import ssl
import urllib.request
from http.client import HTTPException
from pathlib import Path
from typing import NamedTuple

import certifi

from nreal_observer.bridge.storage.home import home
from nreal_observer.calibration.base.drafts import write_whole
from nreal_observer.calibration.base.errors import UserError, cannot_write, os_reason

FOLDER_VARIABLE = "NREAL_OBSERVER_MODELS"
STORE = "https://storage.googleapis.com/mediapipe-assets/modules/"
TIMEOUT_S = 10
MAX_BYTES = 16 << 20


class ModelFile(NamedTuple):
    """One model, with the address and the hash that MediaPipe's own build pins."""

    name: str
    sha256: str
    address: str  # within the store


DETECTOR = ModelFile(
    "pose_detection.tflite",
    "a63c614bef30d35947f13be361820b1e4e3bec9cfeebf4d11216a18373108e85",
    "pose_detection/pose_detection.tflite?generation=1782183650790966",
)
LITE = ModelFile(
    "pose_landmark_lite.tflite",
    "f17bfbecadb61c3be1baa8b8d851cc6619c870a87167b32848ad20db306b9d61",
    "pose_landmark/pose_landmark_lite.tflite?generation=1782183674047673",
)
FULL = ModelFile(
    "pose_landmark_full.tflite",
    "e9a5c5cb17f736fafd4c2ec1da3b3d331d6edbe8a0d32395855aeb2cdfd64b9f",
    "pose_landmark/pose_landmark_full.tflite?generation=1782183658450386",
)
MODELS = (DETECTOR, LITE, FULL)


def models_folder() -> Path:
    return Path(os.environ.get(FOLDER_VARIABLE) or home() / "models")


def read_model(model: ModelFile) -> bytes:
    """Returns a model's checked bytes. It never downloads, so it is safe during a shoot."""
    path = models_folder() / model.name
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES)
    except FileNotFoundError:
        fault = "is missing"
    except OSError as error:
        fault = f"cannot be read ({os_reason(error)})"
    else:
        if _is_whole(model, data):
            return data
        fault = "is damaged, or is another model"
    if os.environ.get(FOLDER_VARIABLE):
        fix = f"Put it there, or unset {FOLDER_VARIABLE} and run 'nreal-observer doctor'."
    else:
        fix = "Run 'nreal-observer doctor' with an internet connection."
    raise UserError(f"The model that finds people, {path}, {fault}. {fix}")


def fetch_models() -> None:
    """Downloads each model that is missing or damaged. A folder that the user has named is only checked."""
    for model in MODELS:
        try:
            read_model(model)
        except UserError:
            if os.environ.get(FOLDER_VARIABLE):
                raise
            data, path = _download(model), models_folder() / model.name
            try:
                write_whole(path, data)
            except OSError as error:
                raise UserError(str(cannot_write(path, error))) from None


def _download(model: ModelFile) -> bytes:
    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())  # some builds of Python know no authorities of their own
    fix = f"Run 'nreal-observer doctor' with an internet connection, or name a folder of models in {FOLDER_VARIABLE}."
    try:
        with urllib.request.urlopen(STORE + model.address, timeout=TIMEOUT_S, context=context) as reply:
            data: bytes = reply.read(MAX_BYTES)
    except (OSError, HTTPException) as error:
        reason = getattr(error, "reason", error)
        raise UserError(f"The model that finds people, {model.name}, was not downloaded ({reason}). {fix}") from None
    if not _is_whole(model, data):
        raise UserError(
            f"The download of {model.name} has the wrong hash. The network may have sent a login page instead. {fix}"
        )
    return data


def _is_whole(model: ModelFile, data: bytes) -> bool:
    return hashlib.sha256(data).hexdigest() == model.sha256
