"""Runs `windows_smoke.py` on this checkout with Windows CPython and the Windows wheels, under Wine.

usage: python3 scripts/wine_smoke.py [CHECK ...]

It needs Debian, micromamba and uv. The first run installs about 2 GB into ~/.cache/nreal-observer-wine.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from environment import CONSTRAINTS, ROOT, ensure_system_packages, print_notice
from systems import WINDOWS

PYTHON_VERSION = "3.14"  # the newest that conda-forge has for Windows
CACHE = Path.home() / ".cache" / "nreal-observer-wine"
PYTHON, PREFIX = CACHE / f"python-{PYTHON_VERSION}", CACHE / "prefix"
PACKAGES = ["wine", "wine64", "xvfb", "libglx-mesa0", "libgl1", "libgl1-mesa-dri", "binutils-mingw-w64-x86-64"]
WINE_SETTINGS = {
    "WINEPREFIX": str(PREFIX),
    "WINEARCH": "win64",
    "WINEDEBUG": "-all",
    # With its debugger, a crash would wait for ever. Wine 8's own C runtime lacks functions that NumPy calls.
    "WINEDLLOVERRIDES": "mscoree,mshtml=;winemenubuilder.exe,winedbg.exe=d;ucrtbase=n,b",
    "LANG": "C.UTF-8",
}


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True, cwd=ROOT, stdin=subprocess.DEVNULL)


def install_python() -> None:
    """Installs Windows CPython into the cache, once, and then the pinned Windows wheels."""
    if not (ready := PYTHON / "ready").exists():
        print_notice("Installing Windows CPython.")
        shutil.rmtree(PYTHON, ignore_errors=True)
        options = ["-qy", "--always-copy", f"--prefix={PYTHON}", "--platform=win-64", "--channel=conda-forge"]
        run("micromamba", "create", *options, f"python={PYTHON_VERSION}")
        # Wine 8 lacks VariantToString and CopyFile2. Python has another way for each.
        (PYTHON / "DLLs/_wmi.pyd").unlink()
        module = PYTHON / "Lib/shutil.py"
        module.write_bytes(module.read_bytes().replace(b'hasattr(_winapi, "CopyFile2")', b"False"))
        ready.touch()
    target = [f"--python-platform={WINDOWS.uv_platform}", f"--python-version={PYTHON_VERSION}", "--only-binary=:all:"]
    wanted = ["--requirements=pyproject.toml", f"--constraints={CONSTRAINTS.name}", "psutil"]
    destination = [f"--python={sys.executable}", f"--target={PYTHON / 'Lib/site-packages'}"]
    run("uv", "pip", "install", "-q", *destination, *target, *wanted)


def create_prefix() -> None:
    if not (ready := PREFIX / "ready").exists():
        print_notice("Creating the Wine prefix.")
        run("wineboot", "--init")
        run("wine", "winecfg", "-v", "win10")
        add_process_prng()
        ready.touch()


def add_process_prng() -> None:
    """Wine 8 lacks bcryptprimitives.dll, from which Rust programs, such as cryptography, take random numbers."""
    exports, empty = CACHE / "bcryptprimitives.def", CACHE / "empty.o"
    exports.write_text("LIBRARY bcryptprimitives.dll\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n")
    run("x86_64-w64-mingw32-as", "-o", empty)
    library = PREFIX / "drive_c/windows/system32/bcryptprimitives.dll"
    run("x86_64-w64-mingw32-ld", "-shared", "-e", "0", "-o", library, empty, exports)


def link_project(folder: Path) -> None:
    """Lays the checkout out as if it were installed."""
    (folder / "nreal_observer").mkdir()
    for name in ("bridge", "calibration", "devices"):
        (folder / "nreal_observer" / name).symlink_to(ROOT / name)
    (folder / "nreal_observer-0.dist-info").mkdir()
    (folder / "nreal_observer-0.dist-info/METADATA").write_text("Name: nreal-observer\nVersion: 0\n")


@contextmanager
def virtual_screen() -> Iterator[str]:
    """Runs Xvfb, and gives its value for DISPLAY."""
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1280x800x24", "-nolisten", "tcp"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        assert server.stdout
        try:
            yield f":{server.stdout.readline().strip()}"
        finally:
            server.terminate()


def windows_path(path: Path) -> str:
    return "Z:" + str(path).replace("/", "\\")


def main() -> int:
    if missing := [name for name in ("micromamba", "uv") if not shutil.which(name)]:
        sys.exit(f"Put {' and '.join(missing)} on the PATH first.")
    if not ensure_system_packages(PACKAGES):
        return 1
    CACHE.mkdir(parents=True, exist_ok=True)
    install_python()
    with virtual_screen() as display, tempfile.TemporaryDirectory() as project:
        link_project(Path(project))
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ.update(WINE_SETTINGS, DISPLAY=display, PYTHONPATH=windows_path(Path(project)))
        try:
            create_prefix()
            command = ["wine", str(PYTHON / "python.exe"), windows_path(ROOT / "scripts/windows_smoke.py")]
            # Wine makes valid Windows handles only of pipes.
            with subprocess.Popen(
                [*command, *sys.argv[1:]], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
            ) as smoke:
                for line in smoke.stdout or ():
                    if not line.startswith(b"ALSA lib"):  # Wine looks for a sound card
                        print_notice(line.decode(errors="replace").rstrip())
            return smoke.returncode
        finally:
            subprocess.run(["wineserver", "--kill"], check=False)  # only the processes of this prefix


if __name__ == "__main__":
    sys.exit(main())
