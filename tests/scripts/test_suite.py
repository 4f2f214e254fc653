"""The test runner, on small made-up suites."""

import re
import sys
from importlib import import_module
from pathlib import Path

import pytest

# Each made-up test calls `count`, which notes that it ran and returns how often it has.
PRELUDE = """
import os, pathlib, pytest

def count(name):
    with open("runs", "a") as file:
        file.write(name + "\\n")
    return pathlib.Path("runs").read_text().split().count(name)

"""
FAILS_ONCE = "def test_{0}(): assert count('{0}') > 1\n"
REALTIME = "@pytest.mark.realtime\n"


@pytest.fixture
def run_suite(tmp_path, monkeypatch, capfd):
    """Runs a suite of these files. Returns the exit status, the summary without its time, and the tests' runs."""
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "scripts")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")  # so that the workers start quickly

    def run_suite(files, checks=None):
        (tmp_path / "pytest.ini").write_text("[pytest]\nmarkers =\n realtime\n waits\n browser\n")
        (tmp_path / "runs").touch()
        for name, code in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(PRELUDE + code)
        status = import_module("suite").run_suite(tmp_path, Path(sys.executable), checks or {})
        before, summary = capfd.readouterr().out.split("== Summary\n")
        assert not re.search(r"\d (passed|failed)", before), "there is more than one total"
        lines = re.sub(r", in \d+ min \d+ s\n\Z", "", summary).splitlines()
        return status, lines, sorted((tmp_path / "runs").read_text().split())

    return run_suite


def test_each_test_runs_once_and_the_last_lines_name_the_skips_and_the_second_tries(run_suite):
    skip = "@pytest.mark.skip(reason='no camera')\n@pytest.mark.parametrize('n', [1, 2])\ndef test_skipped(n): pass\n"
    status, lines, runs = run_suite(
        {
            "a/new/folder/test_a.py": f"def test_a(): count('a')\n{skip}",
            "test_b.py": f"@pytest.mark.waits\ndef test_b(): count('b')\n{skip}",
            "test_c.py": "@pytest.mark.browser\n" + REALTIME + FAILS_ONCE.format("c"),
            "test_d.py": REALTIME + FAILS_ONCE.format("d") + "def test_e(): count('e')",
            "test_f.py": "pytest.skip('no Mono', allow_module_level=True)",
        },
        {"a check": [sys.executable, "-c", ""]},
    )
    assert (status, runs) == (0, ["a", "b", "c", "c", "d", "d", "e"])
    assert lines == [
        "Skipped, 1: no Mono",
        "    test_f.py (1)",
        "Skipped, 4: no camera",
        "    a/new/folder/test_a.py (2)",
        "    test_b.py (2)",
        "Second try, passed: test_c.py::test_c",
        "Second try, passed: test_d.py::test_d",
        "Total: 5 passed, 0 failed, 5 skipped",
    ]


def test_every_kind_of_failure_is_named_and_only_real_time_tests_get_a_second_try(run_suite):
    status, lines, runs = run_suite(
        {
            "test_a.py": FAILS_ONCE.format("plain") + REALTIME + "def test_always(): assert not count('always')",
            "test_b.py": "import a_module_that_is_missing",
            "test_c.py": f"@pytest.mark.browser\n{REALTIME}def test_crash(): os._exit(0)\ndef test_after(): pass",
            "test_d.py": "@pytest.fixture\ndef bad(): yield; 1 / 0\ndef test_teardown(bad): pass\ndef test_ok(): pass",
            "test_e.py": "@pytest.mark.browser\ndef test_never_claimed(): pass",
            "test_f.py": REALTIME + "def test_f(): assert count('f') > 1; pytest.skip('it proves nothing')",
        },
        {"a check": [sys.executable, "-c", "raise SystemExit(3)"]},
    )
    assert (status, runs) == (1, ["always", "always", "f", "f", "plain"])
    assert lines == [
        "FAILED: a check: it ended with status 3",
        "FAILED: pytest (browser): it ended unexpectedly, with status 0",
        "FAILED: test_a.py::test_always",
        "FAILED: test_a.py::test_plain",
        "FAILED: test_b.py: it cannot be collected",
        "FAILED: test_c.py::test_after: it did not run to its end",
        "FAILED: test_c.py::test_crash: it did not run to its end",
        "FAILED: test_d.py::test_teardown",
        "FAILED: test_e.py: it did not run to its end",
        "FAILED: test_f.py::test_f",
        "Second try, failed again: test_a.py::test_always",
        "Second try, failed again: test_f.py::test_f",
        "Total: 1 passed, 10 failed, 0 skipped",
    ]


def test_many_real_time_failures_get_no_second_try(run_suite):
    status, lines, runs = run_suite({"test_a.py": "".join(REALTIME + FAILS_ONCE.format(name) for name in "abcdef")})
    assert (status, runs, lines[-1]) == (1, list("abcdef"), "Total: 0 passed, 6 failed, 0 skipped")


@pytest.mark.parametrize(
    "files", [{}, {"conftest.py": "1 / 0", "test_a.py": "def test_a(): pass"}], ids=["none", "bad"]
)
def test_a_run_in_which_no_test_can_start_fails(run_suite, files):
    status, lines, _ = run_suite(files)
    assert status == 1 and lines[0].startswith("FAILED: pytest (browser): it ended unexpectedly")
