"""The camera's exposure time, softness and grain are measured in footage that was made with known ones."""

import math
from functools import cache

import cv2
import numpy as np
import pytest

from nreal_observer.bridge.look.meter import LookMeter

WIDTH, HEIGHT, RATE = 480, 270, 30
PIXEL_SIGMA = math.sqrt(1 / 12)


@cache
def wall():
    """Returns overlapping boxes, at twice the footage's resolution."""
    random, picture = np.random.default_rng(3), np.full((1200, 2000), 128, np.uint8)
    for radius in sorted(random.uniform(25, 140, 400), reverse=True):
        box = (random.uniform(0, 2000, 2), radius * random.uniform(0.6, 2, 2), random.uniform(0, 90))
        cv2.fillConvexPoly(picture, cv2.boxPoints(box).astype(int), int(random.uniform(30, 220)), cv2.LINE_AA)
    return picture


def measured(exposure_s=0.0, blur_px=0.0, noise=0.0, sway=1.0, picture=None, side=WIDTH):
    """Films a swaying camera in six bursts of three frames, and returns the look that is measured."""
    meter, random, picture = LookMeter(2 * 10**9), np.random.default_rng(1), wall() if picture is None else picture
    for index in (burst * 10 + offset for burst in range(6) for offset in range(3)):
        moments = index / RATE + exposure_s * ((np.arange(12) + 0.5) / 12 - 0.5 if exposure_s else np.zeros(1))
        places = np.rint([500, 320] + sway * np.sin(moments[:, None] * (2.3, 1.7) + (0, 1)) * (330, 200)).astype(int)
        fine = np.mean([picture[y:, x:][: 2 * HEIGHT, : 2 * WIDTH] for x, y in places], axis=0, dtype=np.float32)
        fine = cv2.GaussianBlur(fine, None, 2 * blur_px) if blur_px else fine
        gray = cv2.resize(fine, (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA) + random.normal(
            0, noise, (HEIGHT, WIDTH)
        )
        meter.add(round(index * 1e9 / RATE), np.dstack([gray.clip(0, 255).round().astype(np.uint8)] * 3))
    return meter.look(side)


@pytest.mark.parametrize(("exposure_ms", "blur_px", "noise"), [(0, 0, 0), (0, 1.6, 3), (10, 0.6, 5), (25, 0.8, 1.5)])
def test_exposure_softness_and_noise_are_told_apart(exposure_ms, blur_px, noise):
    look = measured(exposure_ms / 1000, blur_px, noise)
    print(look)
    assert look.exposure_s * 1000 == pytest.approx(exposure_ms, rel=0.15)
    assert look.softness_px == pytest.approx(math.hypot(blur_px, PIXEL_SIGMA), abs=0.12)
    assert (look.grain.luma.sigma, look.grain.chroma.sigma) == pytest.approx((noise, 0), rel=0.1)


def test_a_still_camera_shows_no_exposure_time_and_its_fine_texture_is_not_grain():
    carpet = np.random.default_rng(2).normal(128, 20, wall().shape).astype(np.uint8)
    look = measured(0.02, noise=2, sway=0, picture=carpet)
    assert (look.exposure_s, look.grain.luma.sigma) == (0, pytest.approx(2, rel=0.1))


def test_a_soft_texture_does_not_pass_for_a_soft_lens():
    clouds = cv2.resize(
        np.random.default_rng(2).uniform(80, 170, (30, 50)), (2000, 1200), interpolation=cv2.INTER_CUBIC
    )
    for left in (750, 1000, 1250):
        clouds[500:680, left : left + 160], clouds[540:640, left + 40 : left + 120] = 235, 20
    look = measured(picture=clouds.astype(np.uint8))
    assert (look.exposure_s, look.softness_px) == (0, pytest.approx(0, abs=0.4))


def test_an_enlarged_picture_is_softer_and_a_reduced_one_has_less_noise():
    large, small = (measured(blur_px=1, noise=4, sway=0, side=side) for side in (2 * WIDTH, WIDTH // 2))
    assert (large.softness_px, small.softness_px) == pytest.approx((2.08, 0.52), rel=0.1)
    assert (large.grain.luma.sigma, small.grain.luma.sigma) == pytest.approx((4, 2), rel=0.1)


@pytest.mark.parametrize("size", [(2, 2), (40, 20), (320, 180)])
def test_a_blank_or_tiny_picture_gives_no_look(size):
    meter = LookMeter(0)
    for index in range(3):
        meter.add(index * 10**9 // RATE, np.zeros((*size[::-1], 3), np.uint8))
    assert meter.look(100) == LookMeter(0).look(100)
