"""Runs a TensorFlow Lite model on one picture: with LiteRT, or with OpenCV where LiteRT has no wheel."""

from collections.abc import Callable
from importlib.util import find_spec

import cv2
import numpy as np
from numpy.typing import NDArray

from nreal_observer.calibration.base.errors import UserError
from nreal_observer.devices.capture.native_stderr import captured

Tensor = NDArray[np.float32]
Network = Callable[
    [Tensor], list[Tensor]
]  # takes rows of RGB pixels, and gives its outputs in the order of their names


def has_litert() -> bool:
    return find_spec("ai_edge_litert") is not None


def load_network(model: bytes) -> Network:
    """Returns a model as a function, which only one thread may use at a time."""
    try:
        return _with_litert(model) if has_litert() else _with_opencv(model)
    except (ImportError, OSError, RuntimeError, ValueError, cv2.error) as error:
        raise UserError(f"The model that finds people cannot be run ({error}). Install nreal-observer again.") from None


def _with_litert(model: bytes) -> Network:
    with captured():  # it announces its delegate on standard error, at any log level
        from ai_edge_litert.interpreter import Interpreter

        interpreter = Interpreter(model_content=model, num_threads=1)
        interpreter.allocate_tensors()
    (source,) = interpreter.get_input_details()
    outputs = sorted(interpreter.get_output_details(), key=lambda output: output["name"])

    def run(pixels: Tensor) -> list[Tensor]:
        interpreter.set_tensor(source["index"], pixels[None])
        interpreter.invoke()
        return [interpreter.get_tensor(output["index"]) for output in outputs]

    return run


def _with_opencv(model: bytes) -> Network:
    net = cv2.dnn.readNetFromTFLite(np.frombuffer(model, np.uint8))
    names = sorted(net.getUnconnectedOutLayersNames())

    def run(pixels: Tensor) -> list[Tensor]:
        net.setInput(cv2.dnn.blobFromImage(pixels))
        return [np.array(output, np.float32) for output in net.forward(names)]

    return run
