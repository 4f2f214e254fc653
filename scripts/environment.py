"""Prepares `.venv` and the system packages. It uses only the standard library, as nothing else is installed yet."""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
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
    """Makes sure of the system packages, then installs the project, with an optional extra, unless that is done."""
    if sys.version_info < (3, 11):  # noqa: UP036  (this runs on whatever Python the user has)
        sys.exit(f"nreal-observer needs Python 3.11 or later, and this is {sys.version.split()[0]}.")
    if sys.platform == "linux":
        ensure_system_packages([*GRAPHICS_PACKAGES, *SOUND_PACKAGES, *packages])

    # The path counts too, as a moved environment still points at its old place.
    fingerprint = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + os.fsencode(ROOT)).hexdigest()
    stamp = VENV / f"installed-{extra or 'base'}"
    if stamp.exists() and stamp.read_text() == fingerprint and program("python").exists():
        return
    say("Installing into .venv. This takes a minute or two, once.")
    create_venv()
    project = f".[{extra}]" if extra else "."
    install = [str(program("python")), "-m", "pip", "install", "--quiet", "--editable", project]
    if subprocess.run(install, cwd=ROOT, stdout=sys.stderr, check=False).returncode:
        sys.exit("The installation failed. Check pip's message above and the network, then run this again.")
    for done in {stamp, VENV / "installed-base"}:
        done.write_text(fingerprint)


def program(name: str) -> Path:
    return PROGRAMS / (f"{name}.exe" if os.name == "nt" else name)


def create_venv() -> None:
    if program("pip").exists() and program("python").exists():
        return
    command = [sys.executable, "-m", "venv", "--clear", str(VENV)]
    if subprocess.run(command, capture_output=True, check=False).returncode == 0:
        return
    if sys.platform == "linux":  # Debian ships venv apart from Python
        ensure_system_packages([f"python{sys.version_info.major}.{sys.version_info.minor}-venv"])
    if subprocess.run(command, stdout=sys.stderr, check=False).returncode:
        sys.exit(f"Cannot create {VENV}. See the messages above.")


def ensure_system_packages(packages: list[str]) -> None:
    """Installs them on Debian as root. Elsewhere it prints the command and goes on, as not every use needs them."""
    if not (shutil.which("apt-get") and shutil.which("dpkg-query")):
        from ctypes.util import find_library

        if not (find_library("EGL") and find_library("GL")):
            known = [command for tool, command in GRAPHICS_ELSEWHERE.items() if shutil.which(tool)]
            say(f"OpenGL is missing. Run: {known[0]}" if known else "OpenGL is missing. Install Mesa with EGL.")
        return
    missing = [package for package in packages if not is_installed(package)]
    if not missing:
        return
    install = ["apt-get", "install", "-y", "-qq", "--no-install-recommends", *missing]
    if sys.platform == "linux" and os.geteuid() == 0:
        say(f"Installing system packages: {' '.join(missing)}")
        quiet = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
        subprocess.run(["apt-get", "update", "-qq"], env=quiet, stdout=sys.stderr, check=False)
        if subprocess.run(install, env=quiet, stdout=subprocess.DEVNULL, check=False).returncode == 0:
            return
    say(f"Some system packages are missing. Run: sudo apt-get install {' '.join(missing)}")


def is_installed(package: str) -> bool:
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status}\n", package]
    return "installed" in subprocess.run(query, capture_output=True, text=True, check=False).stdout.split()


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)  # standard output belongs to the command, as for `lens --json`
