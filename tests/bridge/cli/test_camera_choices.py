"""How `--camera`, `--lens` and `--delay` are paired."""

import pytest

from nreal_observer.bridge.cli.camera_choices import camera_choices
from nreal_observer.calibration.base.errors import UserError


@pytest.mark.parametrize(
    ("cameras", "lenses", "delays", "complaint"),
    [
        (["phone", "0"], ["a.yml"], [], "--lens auto"),
        (["phone"], [], [1, 2], "2 of --delay"),
        (["None", "0"], [], [], "cannot go with"),
        (["0", "0"], [], [], "only once"),
        (["phone"] * 9, [], [], "8 is the most"),
    ],
)
def test_cameras_and_their_options_must_pair_up(cameras, lenses, delays, complaint):
    with pytest.raises(UserError, match=complaint):
        camera_choices(cameras, lenses, delays)
