"""Runs an ONNX person-segmentation model."""

import cv2
import numpy as np

from nreal_observer.bridge.matte.evidence import Evidence, above
from nreal_observer.bridge.matte.model_files import INSTALL, find_model
from nreal_observer.bridge.matte.view import Pixels, u8
from nreal_observer.calibration.errors import UserError, printable

INPUT_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(uint8)": np.uint8}
SHORTEST_EDGE = 256  # where neither the model nor its files say
VOC_CLASSES, VOC_PERSON = 21, 15


class Segmenter:
    """Raises UserError, on loading or on any picture, if the model is of no use. ONNX Runtime's errors have no base."""

    def __init__(self, name: str) -> None:
        try:
            import onnxruntime
        except ImportError:
            raise UserError(INSTALL) from None
        self._files = find_model(name)
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # the encoder needs the cores too
        try:
            self._session = onnxruntime.InferenceSession(str(self._files.onnx), options, ["CPUExecutionProvider"])
        except Exception as error:
            raise UserError(f"cannot be loaded ({printable(str(error), 160)}). Name another ONNX model.") from None
        inputs = self._session.get_inputs()
        shape = inputs[0].shape if len(inputs) == 1 and inputs[0].type in INPUT_TYPES else []
        if len(shape) not in (3, 4) or any(
            isinstance(shape[at], int) and shape[at] != 1 for at in range(len(shape) - 3)
        ):
            raise UserError("does not take one RGB picture as its only input. Name a person-segmentation model.")
        self._input = inputs[0]
        self._channels_first = shape[-1] != 3
        self._gives_logits = False
        self.segment(np.zeros((72, 128, 3), np.uint8), np.zeros((72, 128, 3), np.uint8), 0.5)

    def segment(self, rgb: Pixels, picture: Pixels, sensitivity: float) -> Evidence:
        """`picture` is the small copy of `rgb`."""
        tensor = self._tensor(rgb, picture)
        try:
            output = self._session.run([self._session.get_outputs()[0].name], {self._input.name: tensor})[0]
            scores = np.squeeze(np.nan_to_num(np.asarray(output, dtype=np.float32)))
        except Exception as error:
            raise UserError(f"cannot be run ({printable(str(error), 160)}). Name another ONNX model.") from None
        chance = self._chance(scores, is_whole_numbers=output.dtype.kind in "iub")
        strength = u8(cv2.convertScaleAbs(cv2.resize(chance.astype(np.float32), picture.shape[1::-1]), alpha=255))
        return Evidence(picture, above(strength, 255 * (0.8 - 0.6 * sensitivity)), strength)

    def _tensor(self, rgb: Pixels, picture: Pixels) -> np.ndarray:
        files, shape = self._files, self._input.shape
        scale = (files.shortest_edge or SHORTEST_EDGE) / min(rgb.shape[:2])
        free = files.size or [
            max(round(side * scale / files.multiple), 1) * files.multiple for side in rgb.shape[1::-1]
        ]
        fixed = (shape[-2:] if self._channels_first else shape[-3:-1])[::-1]
        width, height = (
            side if isinstance(side, int) and side > 0 else own for side, own in zip(fixed, free, strict=True)
        )
        source = picture if width <= picture.shape[1] and height <= picture.shape[0] else rgb
        tensor = cv2.resize(source, (width, height), interpolation=cv2.INTER_LINEAR)
        kind = INPUT_TYPES[self._input.type]
        if kind is not np.uint8:
            tensor = cv2.transform(tensor.astype(np.float32), np.column_stack([np.diag(files.gain), files.offset]))
        tensor = tensor.transpose(2, 0, 1) if self._channels_first else tensor
        return np.ascontiguousarray(tensor[None] if len(shape) == 4 else tensor, dtype=kind)

    def _chance(self, scores: np.ndarray, is_whole_numbers: bool) -> np.ndarray:
        """That each pixel is a person's, from a matte, a map of labels, or each class's logits or probabilities."""
        if scores.ndim not in (2, 3) or sorted(scores.shape)[-2] < 8:
            raise UserError(f"gives numbers of shape {scores.shape}, not a mask. Name a person-segmentation model.")
        person = self._files.person
        if scores.ndim == 2 and is_whole_numbers:
            return np.asarray(scores == person if person is not None else scores > (127 if scores.max() > 127 else 0))
        # One picture's logits may all happen to lie between 0 and 1, so this is remembered.
        self._gives_logits |= bool(scores.min() < -0.05 or (scores.ndim == 3 and scores.max() > 1.05))
        if scores.ndim == 2:
            scores = scores / 255 if scores.max() > 1.5 and not self._gives_logits else scores
            return np.asarray(0.5 + 0.5 * np.tanh(scores / 2) if self._gives_logits else scores.clip(0, 1))
        is_last = scores.shape[2] < scores.shape[0] if min(scores.shape) < 32 else not self._channels_first
        classes = np.moveaxis(scores, 2, 0) if is_last else scores
        if self._gives_logits:
            classes = np.exp(classes - classes.max(axis=0))
            classes /= classes.sum(axis=0)
        if person is None and len(classes) == VOC_CLASSES:
            person = VOC_PERSON
        # Otherwise the first class is the background, and the rest are parts of a person.
        return np.asarray(classes[person] if person is not None and person < len(classes) else 1 - classes[0]).clip(
            0, 1
        )
