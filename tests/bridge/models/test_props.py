"""The field of view that the wearer's view, its crop and the request to an app all share."""

import cv2
import numpy as np
import pytest

from nreal_observer.bridge.models.props import wearer_lens


@pytest.mark.parametrize("size", [(1280, 720), (720, 1280), (500, 500)])
def test_the_wearers_view_spans_52_degrees_from_corner_to_corner(size):
    lens = wearer_lens(size)
    matrix = np.array([[lens.fx, 0, lens.cx], [0, lens.fy, lens.cy], [0, 0, 1]])
    corners = np.array([[(0, 0)], [size]]) - 0.5
    first, second = (np.append(ray, 1) for ray in cv2.undistortPoints(corners, matrix, None)[:, 0])
    cosine = first @ second / np.linalg.norm(first) / np.linalg.norm(second)
    assert np.degrees(np.arccos(cosine)) == pytest.approx(52)
