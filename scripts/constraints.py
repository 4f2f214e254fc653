"""Renews or checks constraints.txt, which pins every dependency for each supported system and Python.

usage: python3 scripts/constraints.py renew|check

`renew` pins the newest releases that have wheels. `check` downloads the pinned wheels with pip, for each system's
oldest and newest Python. Both need uv (`pip install uv`), because pip applies the environment markers of the machine
that it runs on, even with --platform.
"""

import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from environment import CONSTRAINTS, ROOT
from systems import OLDEST_MACOS, SYSTEMS, System

EXTRAS = ("virtual-camera", "dev")
HEADER = "# Written by `python3 scripts/constraints.py renew`: the newest releases that have wheels on each system.\n"

Target = tuple[System, int]  # with a Python's minor version


def resolve(target: Target, constraints: str, extras: tuple[str, ...] = ()) -> str:
    """Returns the pins for a target, one `name==version` a line. A missing wheel raises `CalledProcessError`."""
    system, python = target
    command = ["uv", "pip", "compile", "pyproject.toml", "--quiet", "--no-header", "--no-annotate", "--constraints=-"]
    command += ["--only-binary=:all:", f"--python-platform={system.uv_platform}", f"--python-version=3.{python}"]
    command += [f"--extra={extra}" for extra in extras]
    environment = os.environ | {"MACOSX_DEPLOYMENT_TARGET": f"{OLDEST_MACOS}.0"}
    return subprocess.check_output(command, input=constraints, cwd=ROOT, env=environment, text=True)


def newest_pins(target: Target) -> str:
    """Returns the newest pins for a target. Extras never hold the others back, and one without wheels is left out."""
    pins, extras = resolve(target, ""), tuple[str, ...]()
    for extra in EXTRAS:
        try:
            pins = resolve(target, pins, (*extras, extra))
            extras += (extra,)
        except subprocess.CalledProcessError:
            print(f"Python 3.{target[1]} on {target[0].name} cannot have [{extra}].", flush=True)
    return pins


def markers(chosen: set[Target], users: set[Target]) -> list[str]:
    """Returns environment markers that select the `chosen` targets from a package's `users`. "" selects them all."""
    if chosen == users:
        return [""]
    pythons = {python for _, python in chosen}
    if chosen == {target for target in users if target[1] in pythons}:
        return [python_marker(pythons)]
    found = []
    for system in SYSTEMS:
        if pythons := {python for each, python in chosen if each is system}:
            is_all = pythons == {python for each, python in users if each is system}
            found.append(system.marker if is_all else f"{system.marker} and {python_marker(pythons)}")
    return found


def python_marker(pythons: set[int]) -> str:
    if len(pythons) == 1:
        return f"python_version == '3.{min(pythons)}'"
    gaps = [f"!= '3.{python}'" for python in range(min(pythons), max(pythons)) if python not in pythons]
    return " and ".join(
        f"python_version {test}" for test in (f">= '3.{min(pythons)}'", f"<= '3.{max(pythons)}'", *gaps)
    )


def renew() -> None:
    packages: dict[str, dict[str, set[Target]]] = defaultdict(lambda: defaultdict(set))
    for target in ((system, python) for system in SYSTEMS for python in system.pythons):
        for pin in newest_pins(target).split():
            packages[pin.partition("==")[0]][pin].add(target)
    lines = [
        f"{pin} ; {marker}" if marker else pin
        for _, pins in sorted(packages.items())
        for pin, chosen in sorted(pins.items())
        for marker in markers(chosen, set().union(*pins.values()))
    ]
    CONSTRAINTS.write_text(HEADER + "\n".join(lines) + "\n", encoding="utf-8", newline="\n")


def check() -> None:
    constraints = CONSTRAINTS.read_text(encoding="utf-8")
    pinned = {line.split()[0] for line in constraints.splitlines()}
    with tempfile.TemporaryDirectory() as folder:
        for system in SYSTEMS:
            for python in (system.pythons[0], system.pythons[-1]):
                pins = resolve((system, python), constraints).split()
                if loose := set(pins) - pinned:
                    sys.exit(f"{CONSTRAINTS.name} does not pin {', '.join(sorted(loose))}. Renew it.")
                download((system, python), pins, Path(folder))
                print(f"Python 3.{python} on {system.name}: {len(pins)} wheels were downloaded.", flush=True)


def download(target: Target, pins: list[str], folder: Path) -> None:
    system, python = target
    command = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"]
    command += [f"--python-version=3.{python}", *(f"--platform={name}" for name in system.pip_platforms)]
    subprocess.run([*command, f"--dest={folder}", *pins], check=True)


if __name__ == "__main__":
    {"renew": renew, "check": check}.get(" ".join(sys.argv[1:]), lambda: sys.exit(__doc__))()
