"""What the status says of a model. It loads no NumPy, as the relay shares the status's types."""

from dataclasses import dataclass

from nreal_observer.calibration.geometry.pose import Vector


@dataclass(frozen=True)
class ModelSummary:
    """What the dashboard says of a model file that is in use."""

    key: str
    file: str
    size_m: Vector  # its width, height and depth as it is drawn at rest, before any scale from the app
    clips: tuple[str, ...]  # their names, or their numbers where they have none
