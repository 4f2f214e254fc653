"""Fits a lens to pictures of a printed board."""

from nreal_observer.calibration.lens_fit.fitting import LensFit, ModelChoice
from nreal_observer.calibration.lens_fit.session import LensProgress, LensSession

__all__ = ["LensFit", "LensProgress", "LensSession", "ModelChoice"]
