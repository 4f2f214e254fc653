"""A camera's lens, in OpenCV's conventions: pixel centres are at whole numbers."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import cv2
import numpy as np

from nreal_observer.calibration.base.arrays import Flags, Floats
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.geometry.encoder_crop import NO_CROP, EncoderCrop

LensModel = Literal["pinhole", "fisheye"]

TYPICAL_FOV_DEGREES = 65.0  # across the longer side: between a webcam's and a phone's main camera
SAME_SHAPE = 0.01  # relative difference in aspect ratio that rounding to even sizes can explain
MIN_ANAMORPHIC = 0.055  # log aspect ratio of pixels that are not square; the least in common use is 16:15
SQUARE_PIXELS = 0.03  # fx and fy may differ by this much; the standards for one format differ by 2.3%


@dataclass(frozen=True)
class Lens:
    """A camera's intrinsics and distortion, for pictures of one size."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    model: LensModel = "pinhole"
    distortion: tuple[float, ...] = ()

    @staticmethod
    def centred(width: int, height: int, focal: float) -> "Lens":
        return Lens(width, height, focal, focal, (width - 1) / 2, (height - 1) / 2)

    @staticmethod
    def typical(width: int, height: int) -> "Lens":
        return Lens.centred(width, height, max(width, height) / 2 / math.tan(math.radians(TYPICAL_FOV_DEGREES) / 2))

    @property
    def matrix(self) -> Floats:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]], dtype=np.float64)

    @property
    def is_distorted(self) -> bool:
        return self.model == "fisheye" or any(self.distortion)

    def resized(self, width: int, height: int) -> "Lens":
        """Returns the lens for the same field of view at another resolution."""
        x, y = width / self.width, height / self.height
        centre_x, centre_y = (self.cx + 0.5) * x - 0.5, (self.cy + 0.5) * y - 0.5
        return replace(self, width=width, height=height, fx=self.fx * x, fy=self.fy * y, cx=centre_x, cy=centre_y)

    def turned(self) -> "Lens":
        """Returns the lens for the camera on its side. The direction is unknown, so asymmetric terms are dropped."""
        radial = tuple(0.0 if index in (2, 3) or index > 7 else term for index, term in enumerate(self.distortion))
        distortion = self.distortion if self.model == "fisheye" else radial
        centre = ((self.height - 1) / 2, (self.width - 1) / 2)
        return Lens(self.height, self.width, self.fy, self.fx, *centre, self.model, distortion)

    def has_shape_of(self, width: int, height: int) -> bool:
        """Whether the lens has this aspect ratio, at once or after its pixels (`fx` over `fy`) are made square."""
        pixel_aspect = width / height * self.height / self.width
        if abs(1 / pixel_aspect - 1) <= SAME_SHAPE:
            return True
        return (
            abs(math.log(pixel_aspect)) > MIN_ANAMORPHIC and abs(pixel_aspect * self.fx / self.fy - 1) <= SQUARE_PIXELS
        )

    def project(self, rays: Floats) -> Floats:
        """Returns the pixels of the rays `(x/z, y/z)` of OpenCV's camera frame, in an array of the same shape."""
        shape = np.shape(rays)
        rays = np.asarray(rays, dtype=np.float64).reshape(-1, 2)
        if not self.is_distorted or not len(rays):
            return np.reshape(rays * (self.fx, self.fy) + (self.cx, self.cy), shape)
        coefficients = np.array(self.distortion or (0.0,) * 4)
        if self.model == "fisheye":
            pixels = cv2.fisheye.distortPoints(rays[:, None], self.matrix, coefficients)
        else:
            points = np.column_stack([rays, np.ones(len(rays))])
            pixels, _ = cv2.projectPoints(points, np.zeros(3), np.zeros(3), self.matrix, coefficients)
        return np.asarray(pixels, dtype=np.float64).reshape(shape)

    def unproject(self, pixels: Floats) -> Floats:
        """Inverts `project`. A pixel that no ray reaches, as in the corners of an overfitted lens, gives NaN."""
        shape = np.shape(pixels)
        pixels = np.asarray(pixels, dtype=np.float64).reshape(-1, 2)
        if not self.is_distorted or not len(pixels):
            return np.reshape((pixels - (self.cx, self.cy)) / (self.fx, self.fy), shape)
        coefficients = np.array(self.distortion or (0.0,) * 4)
        # OpenCV's default of five steps leaves errors of several pixels near the edge of a strongly distorted picture.
        stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 200, 1e-4)
        if self.model == "fisheye":
            found = cv2.fisheye.undistortPoints(pixels[:, None], self.matrix, coefficients, criteria=stop)
        else:
            undistort = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)  # its name in OpenCV 4, then 5
            found = undistort(pixels[:, None], self.matrix, coefficients, R=None, P=None, criteria=stop)
        rays = np.asarray(found, dtype=np.float64).reshape(-1, 2)
        missed = ~self._projects_to(rays, pixels)
        rays[missed] = np.nan
        missed &= np.isfinite(pixels).all(axis=1)
        if missed.any() and self.model == "pinhole":
            rays[missed] = self._unproject_by_newton(pixels[missed])
        return rays.reshape(shape)

    def _projects_to(self, rays: Floats, pixels: Floats) -> Flags:
        return np.asarray(np.linalg.norm(self.project(rays) - pixels, axis=1) < 0.1)

    def _unproject_by_newton(self, pixels: Floats) -> Floats:
        """Unprojects by Newton's method. OpenCV's iteration diverges where the distortion is steep."""
        radii = np.tan(np.linspace(0, 1.5, 150))
        distorted = (self.project(np.column_stack([radii, 0 * radii]))[:, 0] - self.cx) / self.fx
        unfolded = np.logical_and.accumulate(np.diff(distorted, prepend=-1) > 0)
        flat = (pixels - (self.cx, self.cy)) / (self.fx, self.fy)
        reach = np.linalg.norm(flat, axis=1, keepdims=True)
        with np.errstate(all="ignore"):
            rays = flat * np.interp(reach, distorted[unfolded], radii[unfolded], right=np.nan) / reach
            known = np.isfinite(rays[:, 0])
            for _ in range(5):
                near = rays[known]
                at, right, down = self.project(near + np.array([(0, 0), (1e-6, 0), (0, 1e-6)])[:, None])
                (a, c), (b, d), (x, y) = (right - at).T, (down - at).T, (pixels[known] - at).T
                rays[known] = near + 1e-6 * np.column_stack([d * x - b * y, a * y - c * x]) / (a * d - b * c)[:, None]
            rays[~self._projects_to(rays, pixels)] = np.nan
        return np.asarray(rays)


@dataclass(frozen=True)
class LensReading:
    """What a lens file says. Some formats leave out the size, or give a field of view alone."""

    source: str
    width: int | None = None
    height: int | None = None
    fx: float | None = None
    fy: float | None = None
    cx: float | None = None
    cy: float | None = None
    vertical_fov: float | None = None
    model: LensModel = "pinhole"
    distortion: tuple[float, ...] = ()
    note: str | None = None
    crop: EncoderCrop = NO_CROP  # the part of the file's field of view that the pictures lack

    @staticmethod
    def of(lens: Lens, source: str) -> "LensReading":
        intrinsics = (lens.fx, lens.fy, lens.cx, lens.cy)
        fov = vertical_fov(lens.height, lens.fy)
        return LensReading(source, lens.width, lens.height, *intrinsics, fov, lens.model, lens.distortion)


def vertical_fov(height: int, fy: float) -> float:
    """Returns the vertical field of view in degrees. As is usual, it takes the principal point to be in the middle."""
    return math.degrees(2 * math.atan(height / 2 / fy))


def _off_centre(lens: Lens) -> float:
    return max(abs(lens.cx / lens.width - 0.5), abs(lens.cy / lens.height - 0.5))


def lens_for_picture(reading: LensReading | None, width: int, height: int) -> tuple[Lens, str | None]:
    """Returns the lens for pictures of this size, and a message about anything that had to be assumed."""
    if reading is None:
        return Lens.typical(width, height), (
            f"No --lens was given, so a typical lens is assumed ({TYPICAL_FOV_DEGREES:.0f}° across, no distortion). "
            "Content far from the anchor may sit off its place."
        )
    if any(reading.crop):
        left, top, right, bottom = reading.crop
        whole, note = lens_for_picture(replace(reading, crop=NO_CROP), width + left + right, height + top + bottom)
        return replace(whole, width=width, height=height, cx=whole.cx - left, cy=whole.cy - top), note
    if reading.fx is None or reading.fy is None or reading.cx is None or reading.cy is None:
        assert reading.vertical_fov is not None
        return Lens.centred(width, height, height / 2 / math.tan(math.radians(reading.vertical_fov) / 2)), None
    size = (reading.width or width, reading.height or height)
    lens = Lens(*size, reading.fx, reading.fy, reading.cx, reading.cy, reading.model, reading.distortion)
    if reading.width is None and abs(math.log(ratio := lens.fx / lens.fy)) > MIN_ANAMORPHIC:
        # The lens may be for the picture as it was stored, before its pixels were made square.
        stored = replace(lens, width=round(width * min(ratio, 1)), height=round(height / max(ratio, 1)))
        lens = min(lens, stored, key=_off_centre)
    if reading.width is None and _off_centre(lens) > 0.12:
        raise UserError(
            f"{reading.source}: gives no picture size, and its centre ({lens.cx:.0f}, {lens.cy:.0f}) does not suit "
            f"the camera's {width}x{height}. Add image_width and image_height, or calibrate at this size."
        )
    if (lens.width, lens.height) == (width, height):
        return lens, None
    if lens.turned().has_shape_of(width, height) and not lens.has_shape_of(width, height):
        return lens.turned().resized(width, height), f"The lens was turned on its side, for {width}x{height} pictures."
    if not lens.has_shape_of(width, height):
        raise UserError(
            f"{reading.source}: is for {lens.width}x{lens.height} pictures, but the camera gives {width}x{height}, "
            "which is another shape. Set the camera to the lens's shape, or calibrate at this size."
        )
    return lens.resized(width, height), f"The lens was rescaled from {lens.width}x{lens.height} to {width}x{height}."
