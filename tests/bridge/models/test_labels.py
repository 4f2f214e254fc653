"""The order in which a label's right-to-left and left-to-right parts are drawn."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont, features

from nreal_observer.bridge.models import fonts


def ink(text, font):
    """Returns the text as Pillow draws it, cropped to its pixels."""
    image = Image.new("L", (600, 80))
    ImageDraw.Draw(image).text((10, 60), text, font=font, fill=255, anchor="ls")
    return np.asarray(image.crop(image.getbbox())).astype(int)


@pytest.mark.skipif(not features.check("raqm"), reason="Pillow has no FriBiDi here")
@pytest.mark.parametrize(("text", "leftmost"), [("אב 12", "12"), ("نقاط: 1.5", "1.5"), ("A אב 12 גד", "A גד")])
def test_a_right_to_left_line_with_a_number_is_one_run_that_pillow_orders(text, leftmost):
    if fonts.missing_letters(text):
        pytest.skip("no font here has these letters")
    ((run, font),) = fonts.font_runs(text)
    line, start = ink(run, font), ink(leftmost, font)
    columns = start.shape[1]
    assert line[:, :columns].sum(axis=0) == pytest.approx(start.sum(axis=0), abs=0.1 * start.sum(axis=0).max())


@pytest.mark.parametrize(
    ("text", "runs"),
    [("אב 2: กข", ["กข", "אב 2: "]), ("กข אב 5", ["กข", " אב 5"]), ("אב, กข!", ["!", "กข", "אב, "])],
)
def test_with_a_third_script_numbers_and_punctuation_stay_with_the_right_to_left_text(text, runs):
    if fonts.missing_letters(text):
        pytest.skip("no font here has these letters")
    if len(found := fonts.font_runs(text)) == 1:
        pytest.skip("one font here has both Hebrew and Thai")
    mark = "\u200e" if text.startswith("ก") else "\u200f"
    assert [run.removeprefix(mark) for run, _ in found] == runs
    assert all(run.startswith(mark) == (font.layout_engine == ImageFont.Layout.RAQM) for run, font in found)
