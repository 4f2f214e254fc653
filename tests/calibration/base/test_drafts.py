"""Locks and drafts, under the conditions that the commands' tests cannot arrange."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from nreal_observer.calibration.base.drafts import put_in_place
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.base.output_files import Outputs

COUNTER = """
import sys
from pathlib import Path
from nreal_observer.calibration.base import drafts
drafts.UPDATE_WAIT_S = 200  # so that the result does not depend on the machine's speed
path = Path(sys.argv[1])
for _ in range(50):
    drafts.update_file(path, lambda: b"%d" % (int(path.read_bytes()) + 1))
"""


def test_no_update_is_lost_between_processes(write, tmp_path):
    path = write("count", "0")
    counters = [subprocess.Popen([sys.executable, "-c", COUNTER, path]) for _ in range(4)]
    assert [counter.wait() for counter in counters] == [0] * 4
    assert path.read_text() == "200"
    assert list(tmp_path.iterdir()) == [path]


def test_the_longest_name_can_be_written(tmp_path):
    path = tmp_path / ("é" * 125 + ".csv")
    with Outputs(force=False) as outputs:
        outputs.file(path).write(b"new")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"new"]


def test_finished_work_is_saved_aside_if_windows_will_not_replace_an_open_file(write, tmp_path, monkeypatch):
    old, replace = write("a.mp4", "old"), Path.replace

    def as_on_windows(draft, target):
        if target == old:
            raise PermissionError
        return replace(draft, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    with pytest.raises(UserError, match=r"a-2\.mp4"), Outputs(force=True) as outputs:
        outputs.file(old).write(b"new")
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"a.mp4": "old", "a-2.mp4": "new"}


def test_a_file_that_windows_has_open_for_a_moment_is_still_replaced(monkeypatch, write):
    draft, path = write("draft", "new"), write("settings", "old")
    refusals, replace = [PermissionError] * 3, os.replace

    def replace_unless_busy(*paths):
        if refusals:
            raise refusals.pop()
        replace(*paths)

    monkeypatch.setattr(os, "replace", replace_unless_busy)
    monkeypatch.setattr(sys, "platform", "win32")
    put_in_place(draft, path)
    assert path.read_text() == "new"
