"""The loaded models that one camera's tracker uses."""

from dataclasses import dataclass

from nreal_observer.bridge.matte.learned.detector import PoseDetector
from nreal_observer.bridge.matte.learned.network import has_litert
from nreal_observer.bridge.matte.learned.pose_model import PoseModel
from nreal_observer.bridge.matte.model_store import DETECTOR, ModelFile, read_model


@dataclass(frozen=True)
class PoseModels:
    """A landmark model, and the detector if it can be run. OpenCV cannot read the detector's sparse weights."""

    pose: PoseModel
    detector: PoseDetector | None

    @staticmethod
    def load(landmark_model: ModelFile) -> "PoseModels":
        """Raises `UserError` if a file is missing or damaged."""
        pose = PoseModel(read_model(landmark_model))
        return PoseModels(pose, PoseDetector(read_model(DETECTOR)) if has_litert() else None)
