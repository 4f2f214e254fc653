"""The evidence from a person's motion, on a textured block before a textured background that pans."""

import cv2
import numpy as np

from nreal_observer.bridge.matte.learned.crop import Crop
from nreal_observer.bridge.matte.learned.edges import refined
from nreal_observer.bridge.matte.learned.flow import MaskFlow
from nreal_observer.bridge.matte.learned.outline import Outline
from nreal_observer.bridge.matte.learned.pose_model import Skeleton

# Both have the same colours, so that only motion tells them apart.
NOISE = np.random.default_rng(0).integers(0, 256, (600, 300, 3), np.uint8)
WALL, CLOTH = np.split(cv2.GaussianBlur(NOISE, (0, 0), 1), 2)
LIMB, GAP = np.s_[100:150, 150:165], np.s_[100:150, 190:205]


def outline(pan, step):
    """The block spans columns 100 to 170 after its step. The mask doubts its right side, and a strip of the wall."""
    pixels, mask = WALL[:256, pan : pan + 256].copy(), np.zeros((256, 256), np.uint8)
    pixels[60:200, 100 + step : 170 + step] = CLOTH[60:200, 100:170]
    mask[60:200, 100 + step : 145 + step] = 255
    mask[60:200, 145 + step : 170 + step], mask[60:200, 185:210] = 100, 150
    return Outline(0, Crop(128, 128, 256), pixels, mask, Skeleton(np.zeros((39, 2)), np.ones(39, bool), 10))


def test_a_doubtful_limb_that_moves_is_kept_and_a_doubtful_gap_that_pans_with_the_wall_is_not():
    mask = refined(MaskFlow().blend(outline(4, 0), outline(0, -26), 0.01), 0.5).mask
    assert np.mean(mask[LIMB] > 127) > 0.8 and np.mean(mask[GAP] > 127) < 0.2


def test_someone_who_keeps_still_is_not_doubted_for_it():
    assert MaskFlow().blend(outline(4, 0), outline(0, 4), 0.01).motion is None
