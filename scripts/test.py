"""Runs every check, installing what they need first. With arguments, it runs pytest alone and passes them on."""

import shutil
import subprocess
import sys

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


def passes(name: str, *arguments: str) -> bool:
    print(f"== {name} {' '.join(arguments)}", flush=True)
    return subprocess.run([program(name), *arguments], cwd=ROOT, check=False).returncode == 0


def main() -> int:
    prepare("dev", TEST_PACKAGES)
    if sys.argv[1:]:
        return 0 if passes("pytest", *sys.argv[1:]) else 1
    link_for_mypy()
    checks = [
        ("ruff", "check", "."),
        ("ruff", "format", "--check", "."),
        ("mypy", "--package", "nreal_observer"),
        ("mypy", "--no-explicit-package-bases", "scripts"),
        ("lint-imports", "--no-logo"),
        ("pytest",),
    ]
    failed = [check[0] for check in checks if not passes(*check)]
    if failed:
        print(f"Failed: {', '.join(failed)}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
