"""Runs every check, installing what they need first. With arguments, it runs pytest alone and passes them on."""

import compileall
import json
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from environment import ROOT, VENV, prepare, program

FOLDERS = ("bridge", "devices", "calibration")
TEST_PACKAGES = (
    "chromium",  # the phone, and the dashboard's browser
    "ffmpeg",  # checks our files
    "fonts-noto-core",  # labels in other scripts
    "git",
    "iproute2",  # makes network namespaces
    "libasound2-plugins",  # with pulseaudio, stands in for a microphone
    "mono-mcs",  # compiles the shim, and brings Mono to run it
    "pulseaudio",
    "xvfb",  # a desktop without a graphics card
)
# These run against the clock, and mostly wait. A stage's groups run at once; the browser needs both cores.
LIVE_STAGES = (
    (("end_to_end",), ("web", "shim", "limits", "cameras", "sharing", "outputs/test_live.py")),
    (("browser",),),
)
# The other checks only compute. They run beside those at a low priority, and so use the idle time.
BACKGROUND = ("nice", "-n", "12") if shutil.which("nice") else ()
HEAVY = ("tests/tracking", "tests/lenses", "tests/delay", "tests/matte")  # apart, so that the end uses both cores
MAX_SECOND_TRIES = 4


def link_for_mypy() -> None:
    """Lays the folders out under their installed names, as mypy cannot follow setuptools' mapping."""
    package = VENV / "mypy-path" / "nreal_observer"
    shutil.rmtree(package, ignore_errors=True)
    package.mkdir(parents=True)
    for folder in FOLDERS:
        try:
            (package / folder).symlink_to(ROOT / folder, target_is_directory=True)
        except OSError:  # Windows allows links only in developer mode
            shutil.copytree(ROOT / folder, package / folder)


def passes(*check: str, prefix: tuple[str, ...] = ()) -> bool:
    """Its output comes in one piece, as others run meanwhile."""
    command = [*prefix, str(program(check[0])), *check[1:]]
    done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
    sys.stdout.buffer.write(f"== {' '.join(check)}\n".encode() + done.stdout)
    sys.stdout.buffer.flush()
    return done.returncode == 0


def pytest_in(scratch: Path, *arguments: str) -> tuple[str, ...]:
    scratch.mkdir(exist_ok=True)
    return ("pytest", f"--basetemp={scratch / 'tests'}", "-o", f"cache_dir={scratch / 'cache'}", *arguments)


def failed_in(scratch: Path) -> list[str]:
    record = scratch / "cache/v/cache/lastfailed"
    return list(json.loads(record.read_text(encoding="utf-8"))) if record.exists() else []


def run_checks(scratch: Path) -> list[str]:
    """Returns what failed."""
    live = [f"tests/{name}" for stage in LIVE_STAGES for group in stage for name in group]
    checks = [
        ("ruff", "check", "."),
        ("ruff", "format", "--check", "."),
        ("mypy", "--package", "nreal_observer"),
        ("mypy", "--no-explicit-package-bases", "scripts"),
        ("lint-imports", "--no-logo"),
        pytest_in(scratch / "rest", *(f"--ignore={path}" for path in (*live, *HEAVY))),
    ]

    def group_passes(group: tuple[str, ...]) -> bool:
        return passes(*pytest_in(scratch / group[0], *(f"tests/{name}" for name in group)))

    with ThreadPoolExecutor() as pool:
        others = pool.submit(lambda: [check[0] for check in checks if not passes(*check, prefix=BACKGROUND)])
        heavy = pool.submit(passes, *pytest_in(scratch / "heavy", *HEAVY), prefix=BACKGROUND)
        results = [pair for stage in LIVE_STAGES for pair in zip(stage, pool.map(group_passes, stage), strict=True)]
        failed = others.result() + ([] if heavy.result() else ["pytest"])
    for name in (group[0] for group, has_passed in results if not has_passed):
        # A stall of the machine can fail a test against the clock. A fault fails it again when nothing else runs.
        tests = failed_in(scratch / name)
        if not (0 < len(tests) <= MAX_SECOND_TRIES and passes(*pytest_in(scratch / "again", *tests))):
            failed += tests or [f"tests/{name}"]
    return failed


def main() -> int:
    prepare("dev", TEST_PACKAGES)
    for folder in FOLDERS:  # or, where Python may not cache them, each of some 400 processes compiles them anew
        compileall.compile_dir(ROOT / folder, quiet=2)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the command does
    if sys.argv[1:]:
        return subprocess.run([program("pytest"), *sys.argv[1:]], cwd=ROOT, check=False).returncode
    link_for_mypy()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        failed = run_checks(Path(scratch))
    if failed:
        print(f"Failed: {', '.join(failed)}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
