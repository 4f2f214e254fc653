"""Runs the static checks and the tests in several processes, and sums up their results.

Tests that wait run beside tests that compute, and those that compute have a low priority, so they use the idle time.
`pytest_worker.py` gives each test file a kind by its markers, so a new file or folder needs no entry anywhere.
"""

from __future__ import annotations  # this is imported on whatever Python the user has

import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

WORKER_SCRIPT = Path(__file__).with_name("pytest_worker.py")
LOW_PRIORITY = ("nice", "-n", "12") if shutil.which("nice") else ()
CORES = 2  # as in CI. This many workers wait, and as many compute
MAX_SECOND_TRIES = 5  # more failures than this are no accident
# The summary replaces pytest's own header, progress figures and total.
QUIET = ("-qq", "-rN", "--no-header", "-o", "console_output_style=classic", "-p", "no:cacheprovider")


class WorkerRun(NamedTuple):
    """What one pytest process left: its exit status, and the events of its report."""

    name: str
    status: int
    events: list[dict[str, Any]]


@dataclass
class Results:
    """The outcome of a run. Each key names a test, a test file, a process or a static check."""

    passed: set[str] = field(default_factory=set)
    failed: dict[str, str] = field(default_factory=dict)  # each with a remark, which is empty for a plain failure
    skipped: dict[str, str] = field(default_factory=dict)  # each with its reason
    realtime: set[str] = field(default_factory=set)
    second_tries: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, runs: Iterable[WorkerRun]) -> Results:
        """Sums up workers that shared the test files. Whatever was collected and did not run to its end has failed."""
        results, collected_files, claimed_files, unfinished = cls(), set(), set(), set()
        for run in runs:
            has_finished = has_failure = False
            for event in run.events:
                if event["event"] == "collected":
                    collected_files.update(event["files"])
                elif event["event"] == "claimed":
                    claimed_files.add(event["file"])
                    unfinished.update(event["is_realtime"])
                    results.realtime.update(test for test, is_marked in event["is_realtime"].items() if is_marked)
                elif event["event"] == "finished":
                    has_finished = True
                elif event["outcome"] == "failed":
                    has_failure = True
                    results.failed[event["test"]] = "it cannot be collected" if event["phase"] == "collect" else ""
                elif event["outcome"] == "skipped":
                    results.skipped[event["test"]] = event["skip_reason"]
                elif event["phase"] == "call":
                    results.passed.add(event["test"])
                if event.get("phase") == "teardown":
                    unfinished.discard(event["test"])
            if not has_finished or run.status != int(has_failure):
                results.failed[run.name] = f"it ended unexpectedly, with status {run.status}"
        results.failed.update(
            dict.fromkeys(unfinished | (collected_files - claimed_files), "it did not run to its end")
        )
        results.passed -= results.failed.keys()  # a test can pass, and then fail in its teardown
        results.skipped = {test: reason for test, reason in results.skipped.items() if test not in results.failed}
        return results

    def tests_to_try_again(self) -> list[str]:
        """Returns the failed real-time tests. A stall of the machine can fail one, but a fault fails it again."""
        tests = sorted(test for test, remark in self.failed.items() if test in self.realtime and not remark)
        return tests if len(tests) <= MAX_SECOND_TRIES else []

    def add_second_tries(self, tests: Sequence[str], again: Results) -> None:
        self.second_tries += tests
        for test in again.passed.intersection(tests):
            del self.failed[test]
            self.passed.add(test)
        self.failed.update(again.failed)

    def summary(self, seconds: float) -> str:
        """Returns the run's last lines: the skips by reason, the failures, the second tries and the total."""
        files_by_reason: dict[str, Counter[str]] = defaultdict(Counter)
        for test, reason in sorted(self.skipped.items()):
            files_by_reason[reason][test.partition("::")[0]] += 1
        lines = ["== Summary"]
        for reason, files in sorted(files_by_reason.items()):
            lines += [f"Skipped, {files.total()}: {reason}", *(f"    {name} ({n})" for name, n in files.items())]
        for name, remark in sorted(self.failed.items()):
            lines.append(f"FAILED: {name}: {remark}" if remark else f"FAILED: {name}")
        for test in self.second_tries:
            lines.append(f"Second try, {'passed' if test in self.passed else 'failed again'}: {test}")
        minutes, seconds = divmod(round(seconds), 60)
        counts = f"{len(self.passed)} passed, {len(self.failed)} failed, {len(self.skipped)} skipped"
        return "\n".join([*lines, f"Total: {counts}, in {minutes} min {seconds} s"])


class Runner:
    """Starts the processes of one run in `root`, and keeps their files in `scratch`."""

    def __init__(self, root: Path, python: Path, scratch: Path) -> None:
        self._root = root
        self._python = python
        self._scratch = scratch

    def run(self, checks: Mapping[str, Sequence[str]]) -> Results:
        """Runs the static checks, which are given by name, and all the tests."""
        claims = self._new_folder()
        with ThreadPoolExecutor(2 * CORES + 1) as pool:
            checking = pool.submit(self._failed_checks, checks)
            computing = [pool.submit(self._run_worker, claims, "computes,waits", LOW_PRIORITY) for _ in range(CORES)]
            # The browser must have both cores when it needs them. It goes first, while there is work for its idle time.
            browser = self._run_worker(claims, "browser")
            waiting = [pool.submit(self._run_worker, claims, "realtime,waits") for _ in range(CORES)]
            results = Results.of([browser, *(worker.result() for worker in (*waiting, *computing))])
            results.failed.update(checking.result())
        if tests := results.tests_to_try_again():  # while nothing else runs
            again = self._run_worker(self._new_folder(), "realtime,browser", tests=tests)
            results.add_second_tries(tests, Results.of([again]))
        return results

    def _failed_checks(self, checks: Mapping[str, Sequence[str]]) -> dict[str, str]:
        statuses = {name: self._run_command(name, [*LOW_PRIORITY, *command]) for name, command in checks.items()}
        return {name: f"it ended with status {status}" for name, status in statuses.items() if status}

    def _run_worker(self, claims: Path, kinds: str, prefix: Sequence[str] = (), tests: Sequence[str] = ()) -> WorkerRun:
        name, folder = f"pytest ({'second tries' if tests else kinds})", self._new_folder()
        report = folder / "report.jsonl"
        report.touch()
        # -P keeps scripts/ off the import path.
        worker: list[str | Path] = [self._python, "-P", WORKER_SCRIPT, report, claims, kinds]
        status = self._run_command(name, [*prefix, *worker, *QUIET, f"--basetemp={folder / 'tmp'}", *tests])
        whole_lines = report.read_text("utf-8").split("\n")[:-1]
        return WorkerRun(name, status, list(map(json.loads, whole_lines)))

    def _run_command(self, name: str, command: Sequence[str | Path]) -> int:
        """Returns the command's exit status. Its output is printed in one piece, as others run meanwhile."""
        started = time.monotonic()
        with tempfile.TemporaryFile() as output:  # a pipe would stay open in any process that a crash leaves behind
            status = subprocess.call(command, cwd=self._root, stdout=output, stderr=subprocess.STDOUT)
            output.seek(0)
            heading = f"== {name}, {time.monotonic() - started:.0f} s\n"
            sys.stdout.buffer.write(heading.encode() + output.read().rstrip() + b"\n")
        sys.stdout.buffer.flush()
        return status

    def _new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(prefix="", dir=self._scratch))


def run_suite(root: Path, python: Path, checks: Mapping[str, Sequence[str]]) -> int:
    """Runs everything, prints the summary, and returns the exit status."""
    started = time.monotonic()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        results = Runner(root, python, Path(scratch)).run(checks)
    sys.stdout.buffer.write(f"{results.summary(time.monotonic() - started)}\n".encode(errors="backslashreplace"))
    return 1 if results.failed else 0
