from collections import namedtuple
from itertools import pairwise

import pytest

from nreal_observer.bridge.cli.camera_choices import camera_choices
from nreal_observer.bridge.render.quality import Quality
from nreal_observer.bridge.studio.disk import DiskWatch
from nreal_observer.bridge.studio.governor import Governor
from nreal_observer.calibration.errors import UserError

MS = 10**6


def play(governor, seconds, cost_ms, other_ms=5, now_ms=0.0, stall_ms=0):
    """A 30 fps camera with a queue of 15. Returns each picture's quality, how many were dropped, and the time."""
    qualities, taken, dropped, end_ms = [], now_ms * 0.03, 0, now_ms + 1000 * seconds
    while now_ms < end_ms:
        drawing_ms = cost_ms[governor.quality] + stall_ms * (len(qualities) in (5, 8))
        now_ms, taken = max(now_ms, taken / 0.03) + drawing_ms + other_ms, taken + 1
        excess = max(int(now_ms * 0.03 - taken) - 15, 0)
        taken, dropped = taken + excess, dropped + excess
        waiting = max(int(now_ms * 0.03 - taken + 1), 0)
        governor.hear(round(now_ms * MS), 1000 * MS / 30, waiting, (drawing_ms + other_ms) * MS, drawing_ms * MS)
        qualities.append(governor.quality)
    return qualities, dropped, now_ms


def test_quality_falls_only_as_far_as_it_must_and_rises_when_the_load_goes():
    governor = Governor()
    qualities, dropped, now_ms = play(governor, 60, [8, 20, 35, 50])
    assert set(qualities[60:]) == {Quality.LOW}
    assert (dropped, governor.is_lowered) == (0, True)
    play(governor, 30, [2, 3, 4, 5], now_ms=now_ms)
    assert (governor.quality, governor.is_lowered) == (Quality.LIVE, False)


def test_a_step_up_that_fails_is_tried_less_and_less():
    qualities, dropped, _ = play(Governor(), 300, [5, 10, 45, 60])
    rises = sum(after > before for before, after in pairwise(qualities))
    assert 2 <= rises <= 7
    assert dropped == 0


def test_quality_is_kept_if_it_was_chosen_or_drawing_is_not_the_trouble():
    assert set(play(Governor(Quality.BEST), 5, [50] * 5)[0]) == {Quality.BEST}
    assert set(play(Governor(), 5, [1] * 4, other_ms=50)[0]) == {Quality.LIVE}
    assert set(play(Governor(), 5, [20] * 4, stall_ms=300)[0]) == {Quality.LIVE}


def test_pictures_that_only_wait_for_their_poses_do_not_lower_it():
    governor = Governor()
    for index in range(300):
        governor.hear(index * 33 * MS, 33 * MS, 1 + (index % 7 == 0), 22 * MS, 12 * MS)
    assert governor.quality == Quality.LIVE


def test_the_disk_is_warned_of_at_ten_minutes_and_at_two(monkeypatch, tmp_path):
    watch, said = DiskWatch(tmp_path), {}
    for second in range(1, 900):
        free = namedtuple("Usage", "free")(5e6 * (900 - second))
        monkeypatch.setattr("shutil.disk_usage", lambda _, free=free: free)
        if warning := watch.look(second * 10**9):
            said[(900 - second) / 60] = warning
    assert list(said) == pytest.approx([10, 2], abs=0.05)
    assert "about 10 minutes" in next(iter(said.values()))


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
