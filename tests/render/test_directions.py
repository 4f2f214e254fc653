import pytest

from nreal_observer.bridge.render.directions import left_to_right


@pytest.mark.parametrize(
    ("text", "runs"),
    [
        ("نقاط: 1.5", ["1.5", " :", "نقاط"]),
        ("אב (3)", ["(", "3", ") ", "אב"]),
        ("Hi אב กข", ["Hi ", "אב", " ", "กข"]),
        ("A אב 12 גד", ["A ", "גד", " ", "12", " ", "אב"]),
        ("אב Unity 5!", ["!", "Unity 5", " ", "אב"]),
    ],
)
def test_stretches_in_different_fonts_are_set_in_the_order_that_their_reader_expects(text, runs):
    assert [run for run, _ in left_to_right(text, [letter.isascii() for letter in text])] == runs
