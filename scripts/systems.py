"""The supported systems: those for which every dependency has a wheel. The README's table says the same."""

from __future__ import annotations  # this runs on whatever Python the user has

import platform
import sys
import sysconfig
from typing import NamedTuple

OLDEST_PYTHON, OLDEST_MACOS, OLDEST_GLIBC = 11, 14, 28


class System(NamedTuple):
    """An operating system on one kind of processor. A Python is named by its minor version: 11 is 3.11."""

    name: str
    newest_python: int
    marker: str  # selects its lines in constraints.txt
    uv_platform: str
    pip_platforms: tuple[str, ...]

    @property
    def pythons(self) -> range:
        return range(OLDEST_PYTHON, self.newest_python + 1)


WINDOWS = System("Windows", 15, "sys_platform == 'win32'", "x86_64-pc-windows-msvc", ("win_amd64",))
APPLE_SILICON = System(
    "a Mac with Apple silicon",
    15,
    "sys_platform == 'darwin' and platform_machine == 'arm64'",
    "aarch64-apple-darwin",
    (f"macosx_{OLDEST_MACOS}_0_arm64",),
)
INTEL_MAC = System(
    "an Intel Mac",
    13,
    "sys_platform == 'darwin' and platform_machine == 'x86_64'",
    "x86_64-apple-darwin",
    (f"macosx_{OLDEST_MACOS}_0_x86_64",),
)
LINUX = System(
    "Linux",
    15,
    "sys_platform == 'linux'",
    f"x86_64-manylinux_2_{OLDEST_GLIBC}",
    ("manylinux2014_x86_64", *(f"manylinux_2_{minor}_x86_64" for minor in range(5, OLDEST_GLIBC + 1))),
)
SYSTEMS = (WINDOWS, APPLE_SILICON, INTEL_MAC, LINUX)


class Machine(NamedTuple):
    """The facts about a computer and its Python that decide which wheels can be installed."""

    os: str  # as sys.platform
    processor: str  # the one that Python was built for, which may be emulated
    python: tuple[int, int]
    macos: str = ""
    is_free_threaded: bool = False

    @property
    def needs_compiler(self) -> bool:
        """Whether some dependencies must be built from source, as moderngl must on Linux on Arm."""
        return self.os not in ("win32", "darwin") and (self.os, self.processor) != ("linux", "x86_64")


def this_machine() -> Machine:
    processor = sysconfig.get_platform() if sys.platform == "win32" else platform.machine()
    is_free_threaded = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
    return Machine(sys.platform, processor, sys.version_info[:2], platform.mac_ver()[0], is_free_threaded)


def why_unsupported(machine: Machine) -> str | None:
    """Returns a message that says which Python or system to use, or None if this machine is supported."""
    mac = APPLE_SILICON if machine.processor == "arm64" else INTEL_MAC
    system = {"win32": WINDOWS, "darwin": mac}.get(machine.os, LINUX)
    # Some builds of Python are told "10.16" by every macOS from 11 on.
    if machine.macos not in ("", "10.16") and int(machine.macos.split(".")[0]) < OLDEST_MACOS:
        return f"nreal-observer needs macOS {OLDEST_MACOS} or later, and this is {machine.macos}. Update macOS."
    oldest, newest = f"3.{OLDEST_PYTHON}", f"3.{system.newest_python}"
    command = f"py -{newest}" if system is WINDOWS else f"python{newest}"
    source = "" if system is LINUX else " from https://www.python.org/downloads/"
    advice = f"Install Python {newest}{source}, and run this again with '{command}'."
    if system is WINDOWS and machine.processor != "win-amd64":
        return (
            f"nreal-observer needs the x64 build of Python, even on Arm, and this is {machine.processor}. "
            f"Choose 'Windows installer (64-bit)'. {advice}"
        )
    if machine.python not in [(3, minor) for minor in system.pythons]:
        found = ".".join(map(str, machine.python))
        return f"On {system.name}, nreal-observer needs Python {oldest} to {newest}, and this is {found}. {advice}"
    if machine.is_free_threaded:
        return f"nreal-observer needs the usual build of Python, and this is the free-threaded one. {advice}"
    return None
