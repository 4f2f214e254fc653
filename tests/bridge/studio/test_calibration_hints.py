"""A calibration's first hint names the printed page that it needs."""

import re

import cv2
import numpy as np
import pypdfium2

from nreal_observer.bridge.printing.documents import sheets_pdf
from nreal_observer.calibration.delay.session import DelaySession
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.calibration.lens_fit.session import LensSession
from nreal_observer.calibration.markers.pnp import Located
from support.footage import floor_picture, small_camera, view_from


def markers_on_the_page_named_in(hint, dictionary):
    page = pypdfium2.PdfDocument(sheets_pdf("a4", spares=0))[int(re.search(r"page (\d+)", hint)[1]) - 1]
    detector = cv2.aruco.ArucoDetector(cv2.aruco.getPredefinedDictionary(dictionary))
    _, ids, _ = detector.detectMarkers(page.render(1.5, grayscale=True).to_numpy().squeeze().copy())
    return set() if ids is None else set(ids.ravel())


def test_the_hints_name_the_pages_with_the_lens_sheet_and_the_marker_for_the_glasses():
    assert len(markers_on_the_page_named_in(LensSession().progress().hint, cv2.aruco.DICT_5X5_100)) > 10
    delay = DelaySession()
    delay.add_picture(np.zeros((48, 64, 3), np.uint8), 0, Located(Pose(), Lens.typical(64, 48), 0, 4))
    assert markers_on_the_page_named_in(delay.progress().hint, cv2.aruco.DICT_4X4_50) == {49}


def test_the_lens_sheet_is_still_asked_for_while_only_the_anchor_is_in_view():
    session = LensSession()
    session.add(small_camera().shoot(view_from((0, 0.9, 1.1)), floor_picture()), 0)
    assert session.progress().views == 1
    assert "page 8" in session.progress().hint
