import os
import sys

from nreal_observer.calibration.drafts import put_in_place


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
