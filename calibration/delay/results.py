"""What a measurement of the delay reports. It needs no NumPy, so any process can read it."""

from dataclasses import dataclass

from nreal_observer.calibration.geometry.pose import Pose

MAX_DELAY_MS = 2000


@dataclass(frozen=True)
class DelayProgress:
    """How much of the needed motion has been seen, and what the wearer should do next."""

    share: float  # from 0 to 1
    hint: str
    is_enough: bool


@dataclass(frozen=True)
class AlignmentError:
    """How far an alignment is from the measured one."""

    cm: float  # measured at the head's mean position
    degrees: float
    px: float  # what those centimetres span in the picture, at the anchor's distance
    is_significant: bool  # more than the measurement's own uncertainty explains


@dataclass(frozen=True)
class DelayFit:
    """The measured delay of a camera, and the alignment that was measured with it. Uncertainties are one sigma."""

    delay_ns: int  # a picture stamped `t_ns` shows the scene at `t_ns - delay_ns`
    delay_uncertainty_ms: float
    pictures: int
    residual_px: float
    # These are all None if the motion does not determine the alignment. The last is also None if none was given.
    anchor_from_world: Pose | None = None
    uncertainty_cm: float | None = None
    uncertainty_degrees: float | None = None
    alignment_error: AlignmentError | None = None
