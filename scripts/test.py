"""Runs every check, installing what they need first. With arguments, it runs pytest alone and passes them on."""

import compileall
import os
import shutil
import subprocess
import sys
import tempfile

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
)
# These run the real processes against the clock, and mostly wait. The other checks only compute, and run beside them
# at the lowest priority, so that they use the idle time and do not disturb the timing.
LIVE_TESTS = tuple(f"tests/{name}" for name in ("browser", "end_to_end", "shim", "web"))
LOWEST_PRIORITY = 19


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


def run(check: tuple[str, ...]) -> bool:
    print(f"== {' '.join(check)}", flush=True)
    return subprocess.run([program(check[0]), *check[1:]], cwd=ROOT, check=False).returncode == 0


def main() -> int:
    prepare("dev", TEST_PACKAGES)
    for folder in FOLDERS:  # or, where Python may not cache them, each of some 400 processes compiles them anew
        compileall.compile_dir(ROOT / folder, quiet=2)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the command does
    if sys.argv[1:]:
        return 0 if run(("pytest", *sys.argv[1:])) else 1
    link_for_mypy()
    checks = [
        ("ruff", "check", "."),
        ("ruff", "format", "--check", "."),
        ("mypy", "--package", "nreal_observer"),
        ("mypy", "--no-explicit-package-bases", "scripts"),
        ("lint-imports", "--no-logo"),
        ("pytest", *(f"--ignore={folder}" for folder in LIVE_TESTS)),
    ]
    with tempfile.TemporaryFile() as log, tempfile.TemporaryDirectory() as scratch:
        command = [str(program("pytest")), f"--basetemp={scratch}/live", "-p", "no:cacheprovider", *LIVE_TESTS]
        live = subprocess.Popen(command, cwd=ROOT, stdout=log, stderr=subprocess.STDOUT)
        if sys.platform != "win32":
            os.nice(LOWEST_PRIORITY)
        failed = [check[0] for check in checks if not run(check)]
        print(f"== pytest {' '.join(LIVE_TESTS)}", flush=True)
        failed += ["the live tests"] if live.wait() else []
        log.seek(0)
        shutil.copyfileobj(log, sys.stdout.buffer)
    if failed:
        print(f"Failed: {', '.join(failed)}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
