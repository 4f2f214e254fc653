"""Prepares `.venv` and the system packages. It uses only the standard library, as nothing else is installed yet."""

from __future__ import annotations  # this runs on whatever Python the user has

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

from systems import this_machine, why_unsupported

ROOT = Path(__file__).resolve().parent.parent
CONSTRAINTS = ROOT / "constraints.txt"
VENV = ROOT / ".venv"
# apt-get is run only if this variable is 1, as `.ci/run` sets it. Otherwise the user is shown the command.
MAY_INSTALL_VARIABLE = "NREAL_OBSERVER_INSTALL_SYSTEM_PACKAGES"
PROGRAMS = VENV / ("Scripts" if os.name == "nt" else "bin")

# Windows and macOS bring their own OpenGL, and the wheels there bring PortAudio.
GRAPHICS_PACKAGES = ["libegl1", "libgl1", "libegl-mesa0", "libgl1-mesa-dri"]
SOUND_PACKAGES = ["libportaudio2"]
GRAPHICS_ELSEWHERE = {
    "dnf": "sudo dnf install mesa-libEGL mesa-libGL mesa-dri-drivers",
    "pacman": "sudo pacman -S mesa libglvnd",
    "zypper": "sudo zypper install Mesa-libEGL1 Mesa-libGL1 Mesa-dri",
}


def prepare(extra: str = "", packages: tuple[str, ...] = ()) -> None:
    """Checks the system packages. Then it installs the project, with an optional extra, if that is not up to date."""
    # The path counts too, as a moved environment still points at its old place.
    wanted = (ROOT / "pyproject.toml").read_bytes() + CONSTRAINTS.read_bytes() + os.fsencode(ROOT)
    fingerprint = hashlib.sha256(wanted).hexdigest()
    stamp = VENV / f"installed-{extra or 'base'}"
    is_up_to_date = stamp.exists() and stamp.read_text() == fingerprint and program("python").exists()
    if not is_up_to_date and (reason := why_unsupported(this_machine())):
        sys.exit(reason)
    if sys.platform == "linux":
        ensure_system_packages([*GRAPHICS_PACKAGES, *SOUND_PACKAGES, *packages])
    if is_up_to_date:
        return
    print_notice("Installing into .venv. This takes a minute or two, once.")
    create_venv()
    install("setuptools")  # pip would build the project with the newest release, whatever the constraints say
    install("--no-build-isolation", "--editable", f".[{extra}]" if extra else ".")
    for path in {stamp, VENV / "installed-base"}:
        path.write_text(fingerprint)


def fetch_models_once() -> None:
    """Tries the download once for each installation, so that no later start waits for a network."""
    stamp, installed = VENV / "models-fetched", (VENV / "installed-base").read_text()
    if not stamp.exists() or stamp.read_text() != installed:
        print_notice("Fetching the models that find people (12 MB), unless they are here already.")
        subprocess.run([str(program("python")), str(ROOT / "scripts/fetch_models.py")], check=False)
        stamp.write_text(installed)


def install(*arguments: str) -> None:
    """Runs `pip install` in `.venv` with the pinned versions, and exits with advice if that fails."""
    wheels = "--prefer-binary" if this_machine().needs_compiler else "--only-binary=:all:"
    pip = [str(program("python")), "-m", "pip", "install", "--quiet", wheels, "--constraint", CONSTRAINTS.name]
    if subprocess.run([*pip, *arguments], cwd=ROOT, stdout=sys.stderr, check=False).returncode:
        sys.exit(
            "The installation failed. If pip could not connect, check the network and run this again. If it found no "
            "matching distribution, use a system and a Python from 'Supported systems' in README.md."
        )


def program(name: str) -> Path:
    """Returns the path of a program in `.venv`."""
    return PROGRAMS / (f"{name}.exe" if os.name == "nt" else name)


def create_venv() -> None:
    if program("pip").exists() and program("python").exists() and is_this_python(program("python")):
        return
    command = [sys.executable, "-m", "venv", "--clear", str(VENV)]
    if subprocess.run(command, capture_output=True, check=False).returncode == 0:
        return
    if sys.platform == "linux":  # Debian ships venv apart from Python
        ensure_system_packages([f"python{sys.version_info.major}.{sys.version_info.minor}-venv"])
    if subprocess.run(command, stdout=sys.stderr, check=False).returncode:
        sys.exit(f"Cannot create {VENV}. See the messages above.")


def is_this_python(python: Path) -> bool:
    """Returns whether `python` has our version and platform. A failed install may have left an unsupported one."""
    code = "import sys, sysconfig; print(sys.implementation.cache_tag, sysconfig.get_platform())"
    theirs, ours = (
        subprocess.run([str(each), "-c", code], capture_output=True, check=False).stdout
        for each in (python, sys.executable)
    )
    return theirs == ours


def ensure_system_packages(packages: list[str]) -> bool:
    """Prints the command that installs whichever Debian packages are missing, or runs it if that is allowed.

    Returns False if some are known to be missing still. That is no error, as not every use needs them.
    """
    if not (shutil.which("apt-get") and shutil.which("dpkg-query")):
        from ctypes.util import find_library

        if not (find_library("EGL") and find_library("GL")):
            known = [command for tool, command in GRAPHICS_ELSEWHERE.items() if shutil.which(tool)]
            print_notice(
                f"OpenGL is missing. Run: {known[0]}" if known else "OpenGL is missing. Install Mesa with EGL."
            )
            return False
        return True
    missing = [package for package in packages if not is_installed(package)]
    if not missing:
        return True
    install = ["apt-get", "install", "-y", "-qq", "--no-install-recommends", *missing]
    is_root = sys.platform == "linux" and os.geteuid() == 0
    if is_root and os.environ.get(MAY_INSTALL_VARIABLE) == "1":
        print_notice(f"Installing system packages: {' '.join(missing)}")
        quiet = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
        subprocess.run(["apt-get", "update", "-qq"], env=quiet, stdout=sys.stderr, check=False)
        if subprocess.run(install, env=quiet, stdout=subprocess.DEVNULL, check=False).returncode == 0:
            return True
    sudo = "" if is_root else "sudo "
    print_notice(
        f"Some system packages are missing. Run: {sudo}apt-get update && {sudo}apt-get install {' '.join(missing)}"
    )
    return False


def is_installed(package: str) -> bool:
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status}\n", package]
    return "installed" in subprocess.run(query, capture_output=True, text=True, check=False).stdout.split()


def print_notice(text: str) -> None:
    print(text, file=sys.stderr, flush=True)  # standard output belongs to the command, as for `lens --json`
