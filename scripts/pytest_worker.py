"""One of the pytest processes that `suite.py` starts.

usage: pytest_worker.py REPORT_FILE CLAIMS_FOLDER KIND,... [PYTEST_ARGUMENT ...]

Every worker collects all the tests. It then goes through the test files of its kinds, and runs each file that no other
worker has claimed. It writes pytest's reports as JSON lines while it goes, so that they survive a crash.
"""

import json
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, pairwise
from pathlib import Path
from typing import TextIO
from urllib.parse import quote

import pytest

MARKED_KINDS = ("browser", "realtime", "waits")


def kind_of(tests: Sequence[pytest.Item]) -> str:
    """Returns a file's kind: the first of `MARKED_KINDS` that marks any of its tests, or else "computes"."""
    return next((kind for kind in MARKED_KINDS if any(test.get_closest_marker(kind) for test in tests)), "computes")


class Worker:
    """The pytest plugin that claims test files and writes the report."""

    def __init__(self, report_file: TextIO, claims_folder: Path, kinds: Sequence[str]) -> None:
        self._report_file = report_file
        self._claims_folder = claims_folder
        self._kinds = kinds

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self._write_outcome(report, "collect")

    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        for test, next_test in pairwise(chain(self._claim_tests(session.items), [None])):
            assert test
            session.config.hook.pytest_runtest_protocol(item=test, nextitem=next_test)
        return True

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._write_outcome(report, report.when)

    def pytest_sessionfinish(self) -> None:
        self._write(event="finished")

    def _claim_tests(self, tests: Sequence[pytest.Item]) -> Iterator[pytest.Item]:
        files = defaultdict(list)
        for test in tests:
            files[test.nodeid.partition("::")[0]].append(test)
        self._write(event="collected", files=list(files))
        for kind in self._kinds:
            for name, its_tests in files.items():
                if kind_of(its_tests) == kind and self._claim(name):
                    is_realtime = {test.nodeid: bool(test.get_closest_marker("realtime")) for test in its_tests}
                    self._write(event="claimed", file=name, is_realtime=is_realtime)
                    yield from its_tests

    def _claim(self, name: str) -> bool:
        with suppress(FileExistsError):
            (self._claims_folder / quote(name, safe="")).mkdir()  # only one process can create it
            return True
        return False

    def _write_outcome(self, report: pytest.CollectReport | pytest.TestReport, phase: str) -> None:
        reason = "expected to fail" if hasattr(report, "wasxfail") else ""  # pytest reports that as a skip too
        if isinstance(report.longrepr, tuple):
            reason = report.longrepr[2].removeprefix("Skipped: ")
        self._write(event="report", test=report.nodeid, phase=phase, outcome=report.outcome, skip_reason=reason)

    def _write(self, **fields: object) -> None:
        print(json.dumps(fields), file=self._report_file, flush=True)


if __name__ == "__main__":
    report_path, claims_path, kind_names, *arguments = sys.argv[1:]
    with Path(report_path).open("a", encoding="utf-8") as file:
        sys.exit(pytest.main(arguments, plugins=[Worker(file, Path(claims_path), kind_names.split(","))]))
