"""Locks and drafts, under the conditions that the commands' tests cannot arrange."""

import subprocess
import sys
from pathlib import Path

import pytest

from nreal_observer.calibration.errors import UserError
from nreal_observer.calibration.output_files import Outputs

COUNTER = """
import sys
from pathlib import Path
from nreal_observer.calibration.drafts import update_file
path = Path(sys.argv[1])
for _ in range(50):
    update_file(path, lambda: b"%d" % (int(path.read_bytes()) + 1))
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
