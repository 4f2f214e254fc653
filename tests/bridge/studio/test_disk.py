"""The warnings before the disk is full."""

from collections import namedtuple

import pytest

from nreal_observer.bridge.studio.disk import DiskWatch


def test_the_disk_is_warned_of_at_ten_minutes_and_at_two(monkeypatch, tmp_path):
    watch, said = DiskWatch(tmp_path), {}
    for second in range(1, 900):
        free = namedtuple("Usage", "free")(5e6 * (900 - second))
        monkeypatch.setattr("shutil.disk_usage", lambda _, free=free: free)
        if warning := watch.poll(second * 10**9):
            said[(900 - second) / 60] = warning
    assert list(said) == pytest.approx([10, 2], abs=0.05)
    assert "about 10 minutes" in next(iter(said.values()))
