"""All that is mapped, and how well it explains a picture."""

from dataclasses import dataclass, field

import numpy as np

from nreal_observer.calibration.lens import Floats
from nreal_observer.calibration.tracking.cloud import Cloud
from nreal_observer.calibration.tracking.imaging import Optics, Projection, image_of
from nreal_observer.calibration.tracking.marker_map import MarkerMap
from nreal_observer.calibration.tracking.sights import Flags, Ints, Sights
from nreal_observer.calibration.tracking.view import View

UNMAPPED_NOISE = 0.4  # pixels: a new marker is sharper than the poses that it is first placed from


@dataclass(frozen=True, slots=True)
class Matches:
    """Those sights that are mapped, each as a corner of the print or else as a point of the cloud."""

    kept: Flags  # among all the sights
    sights: Sights
    on_print: Flags
    print_rows: Ints
    cloud_rows: Ints


@dataclass
class Scene:
    optics: Optics
    markers: MarkerMap
    cloud: Cloud = field(default_factory=Cloud)

    def match(self, sights: Sights) -> Matches:
        print_rows, cloud_rows = self.markers.rows(sights.ids), self.cloud.rows(sights.ids)
        on_print = print_rows >= 0
        kept = on_print | (cloud_rows >= 0)
        if (is_unmapped := (cloud_rows >= 0) & (sights.ids < 0) & ~on_print).any():
            floor = is_unmapped * UNMAPPED_NOISE * self.optics.unit_px
            sights = Sights(sights.ids, sights.pixels, np.maximum(sights.noise, floor))
        return Matches(kept, sights[kept], on_print[kept], print_rows[on_print], cloud_rows[kept & ~on_print])

    def project(self, matches: Matches, axes: Floats, centres: Floats, twist: Floats) -> tuple[Projection, Floats]:
        """Also how the pixels of the cloud's points change with those points' unknowns."""
        on_print, count = matches.on_print, len(matches.sights)
        in_cloud = ~on_print
        from_print, from_cloud = (centres, centres) if centres.ndim == 1 else (centres[on_print], centres[in_cloud])
        towards, nearness = np.empty((count, 3)), np.ones(count)
        towards[on_print] = self.markers.points[matches.print_rows] - from_print
        towards[in_cloud], nearness[in_cloud], slopes = self.cloud.seen_from(matches.cloud_rows, from_cloud)
        projection = image_of(self.optics, axes, towards, nearness, twist)
        return projection, projection.by_point[in_cloud] @ slopes

    def expected_quads(self, markers: list[int], view: View, twist: Floats) -> Floats:
        """NaN for a corner behind the camera."""
        corners = np.array([self.markers.corners[marker] for marker in markers]).reshape(-1, 3)
        projection = image_of(self.optics, view.axes, corners - view.centre, np.ones(len(corners)), twist)
        return np.where(projection.in_front[:, None], projection.pixels, np.nan).reshape(-1, 4, 2)

    def marker_errors(self, sights: Sights, view: View, twist: Floats) -> Floats:
        """For each marker, all of which must be mapped: the RMS distance from where it should be."""
        misses = self.expected_quads(sights.markers, view, twist) - sights.quads
        errors = np.sqrt(np.einsum("mij,mij->m", misses, misses) / 4)
        return np.where(np.isnan(errors), np.inf, errors)
