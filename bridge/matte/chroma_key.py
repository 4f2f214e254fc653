"""The chroma key: finds people in front of a green or blue screen."""

import cv2
import numpy as np

from nreal_observer.bridge.matte.foreground import Foreground, despeckled, largest_channel
from nreal_observer.bridge.matte.view import u8
from nreal_observer.calibration.base.arrays import Image

# Hues are in 256ths of a turn.
GREEN_TO_BLUE = (55, 185)
KEY_HUE_TOLERANCE = 22  # a camera does not show a screen in the colour on its label
HUE_TOLERANCE = 18
MIN_SATURATION, MIN_VALUE = 70, 35
MIN_SCREEN_SHARE = 0.03
MIN_PIECE = 0.05  # of the screen's largest piece; anything smaller is some other green thing


def chroma_key(picture: Image, key: tuple[int, ...] | None, sensitivity: float) -> Foreground | None:
    """Returns the foreground, or None if no screen is in view.

    With no `key` colour, the screen's hue is the commonest saturated green or blue.
    """
    hsv = u8(cv2.cvtColor(picture, cv2.COLOR_RGB2HSV_FULL))
    samples = hsv[::6, ::6].reshape(-1, 3)
    is_screen = (samples[:, 1] > MIN_SATURATION) & (samples[:, 2] > MIN_VALUE)
    if key:
        key_hue = cv2.cvtColor(np.array([[key]], np.uint8), cv2.COLOR_RGB2HSV_FULL)[0, 0, 0]
        is_screen &= _hue_distances(int(key_hue))[samples[:, 0]] < KEY_HUE_TOLERANCE
    else:
        is_screen &= (samples[:, 0] > GREEN_TO_BLUE[0]) & (samples[:, 0] < GREEN_TO_BLUE[1])
    counts = np.bincount(samples[is_screen, 0], minlength=256)
    hue = int(np.argmax(sum(np.roll(counts, step) * (6 - abs(step)) for step in range(-5, 6))))
    is_screen &= _hue_distances(hue)[samples[:, 0]] < HUE_TOLERANCE
    if is_screen.mean() < MIN_SCREEN_SHARE:
        return None

    scale = 2 ** (1 - 2 * sensitivity)
    saturation = float(np.median(samples[is_screen, 1])) * 0.5 / scale**0.5
    hues = np.where(_hue_distances(hue) < HUE_TOLERANCE * scale, 255, 0).astype(np.uint8)
    screen = u8(cv2.LUT(cv2.extractChannel(hsv, 0), hues))
    screen = despeckled(screen & u8(cv2.inRange(hsv, np.array([0, saturation, MIN_VALUE]), np.full(3, 255.0))))
    pieces = cv2.findContours(screen, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    if not pieces:
        return None
    # The room around the screen does not have its colour either, so everything outside the screen's hull is unknown.
    min_area = MIN_PIECE * max(map(cv2.contourArea, pieces))
    hull = cv2.convexHull(np.concatenate([piece for piece in pieces if cv2.contourArea(piece) >= min_area]))
    unknown = np.full_like(screen, 255)
    cv2.fillConvexPoly(unknown, hull, 0)
    color = np.median(picture[::6, ::6].reshape(-1, 3)[is_screen], axis=0)
    flat_screen = np.tile(color.astype(np.uint8), (1, picture.shape[1], 1)).repeat(picture.shape[0], axis=0)
    return Foreground(picture, ~screen, largest_channel(cv2.absdiff(picture, flat_screen)), unknown)


def _hue_distances(hue: int) -> np.ndarray:
    return np.abs((np.arange(256) - hue + 128) % 256 - 128)
