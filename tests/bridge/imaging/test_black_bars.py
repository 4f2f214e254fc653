"""Black bars are found, and a picture that is only dark has none."""

import cv2
import numpy as np
import pytest

from nreal_observer.bridge.imaging.black_bars import BarFinder

ROOM = cv2.resize(np.random.default_rng(1).integers(60, 220, (9, 16, 3), np.uint8), (640, 360))
ROWS, COLUMNS = np.mgrid[-1:1:360j, -1:1:640j]


def compressed(rgb):
    return cv2.imdecode(cv2.imencode(".jpg", rgb.astype(np.uint8), [cv2.IMWRITE_JPEG_QUALITY, 70])[1], cv2.IMREAD_COLOR)


def between_bars(rgb, area, black=0):
    left, top, right, bottom = area
    framed = np.full(rgb.shape, black, np.uint8)
    framed[top:bottom, left:right] = rgb[top:bottom, left:right]
    return framed


def area_after(*pictures):
    finder = BarFinder()
    for rgb in pictures:
        finder.update(compressed(rgb))
    return finder.area


@pytest.mark.parametrize(
    "area", [(80, 0, 560, 360), (219, 0, 421, 360), (0, 45, 640, 315), (83, 45, 557, 315), (0, 7, 640, 353)]
)
@pytest.mark.parametrize(("black", "gain"), [(0, 1), (16, 1), (0, 0.12)])
def test_bars_are_found_to_the_pixel(area, black, gain):
    assert area_after(between_bars(ROOM * gain, area, black)) == area


@pytest.mark.parametrize(
    "gain",
    [
        0 * ROWS,
        0 * ROWS + 0.04,
        np.clip(1 - 1.6 * COLUMNS**2, 0, 1),
        np.hypot(ROWS, COLUMNS * 1.8) < 0.8,
        COLUMNS > -0.6,
    ],
    ids=["black", "a fade", "a vignette", "a spotlight", "a black wall"],
)
def test_a_dark_picture_has_no_bars(gain):
    assert area_after(ROOM * gain[..., None]) is None


def test_bars_hold_through_darkness_and_end_when_the_picture_fills_them():
    boxed = between_bars(ROOM, (80, 0, 560, 360))
    spotlit = boxed * (np.hypot(ROWS, COLUMNS) < 0.3)[..., None]
    assert area_after(0 * ROOM, boxed, 0 * ROOM, spotlit) == (80, 0, 560, 360)
    assert area_after(boxed, ROOM) is None
    assert area_after(boxed, ROOM * 0.12) is None
