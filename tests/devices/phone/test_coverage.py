"""How much of a take a phone's video does not cover."""

import pytest

from nreal_observer.devices.phone.coverage import Coverage

MS = 1_000_000


@pytest.mark.parametrize(
    ("take_s", "gaps_s", "end_s"),
    [((101, 109), 0, 0), ((105, 130), 11, 0), ((115, 140), 6, 10), ((95, 105), 0, 0), ((120.5, 130.5), 0, 0)],
)
def test_only_the_gaps_inside_a_take_count(take_s, gaps_s, end_s):
    coverage = Coverage()
    for t_ms in [*range(100_000, 110_001, 40), *range(121_000, 130_001, 40)]:
        coverage.add(t_ms * MS, "page")
    assert coverage.loss(*(round(t_s * 1000) * MS for t_s in take_s)) == (gaps_s * 1000 * MS, end_s * 1000 * MS)
