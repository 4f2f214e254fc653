"""What the first command installs, and what it refuses to. `scripts/constraints.py check` downloads the wheels."""

import importlib
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
SUPPORTED = [("win32", "AMD64", 15), ("darwin", "arm64", 15), ("darwin", "x86_64", 13), ("linux", "x86_64", 15)]


@pytest.mark.parametrize(("system", "processor", "newest"), SUPPORTED)
def test_each_dependency_has_one_pin_on_each_supported_python(system, processor, newest):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    pins = [Requirement(line) for line in (ROOT / "constraints.txt").read_text().splitlines() if line[0] != "#"]
    for minor in range(11, newest + 1):
        there = {"sys_platform": system, "platform_machine": processor, "python_version": f"3.{minor}"}
        applied = [pin for pin in pins if not pin.marker or pin.marker.evaluate(there)]
        for wanted in map(Requirement, project["dependencies"]):
            ((exact,),) = [pin.specifier for pin in applied if pin.name == canonicalize_name(wanted.name)]
            assert exact.operator == "==" and exact.version in wanted.specifier


@pytest.mark.parametrize(
    ("machine", "advice"),
    [
        (("win32", "win-amd64", (3, 15)), None),
        (("darwin", "arm64", (3, 11), "26.1"), None),
        (("darwin", "x86_64", (3, 13), "10.16"), None),
        (("win32", "win-arm64", (3, 13)), "x64 build"),
        (("win32", "win32", (3, 13)), "x64 build"),
        (("win32", "win-amd64", (3, 16)), "'py -3.15'"),
        (("darwin", "arm64", (3, 9), "15.2"), "3.11 to 3.15, and this is 3.9"),
        (("darwin", "x86_64", (3, 14), "14.7"), "'python3.13'"),
        (("darwin", "arm64", (3, 13), "13.6"), "macOS 14 or later"),
        (("linux", "x86_64", (3, 14), "", True), "free-threaded"),
    ],
)
def test_a_python_without_wheels_is_told_which_one_to_use(monkeypatch, machine, advice):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    systems = importlib.import_module("systems")
    reason = systems.why_unsupported(systems.Machine(*machine))
    assert advice in reason if advice else reason is None


def test_the_first_command_refuses_before_it_installs_anything(tmp_path):
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    for name in ("pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "sitecustomize.py").write_text("import platform\nplatform.mac_ver = lambda: ('12.7', (), '')")
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "PIP_NO_INDEX": "1"}
    command = [sys.executable, "scripts/run.py", "demo"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 1 and "needs macOS 14 or later" in done.stderr
    assert not (tmp_path / ".venv").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has apt-get")
@pytest.mark.parametrize(("user_id", "variable", "installs"), [(0, "", False), (0, "1", True), (1000, "1", False)])
def test_apt_get_runs_only_for_root_and_on_request(monkeypatch, write, tmp_path, capfd, user_id, variable, installs):
    write("apt-get", f'#!/bin/sh\necho "$@" >> "{tmp_path}/calls"').chmod(0o755)
    write("dpkg-query", '#!/bin/sh\n[ "$3" = present ] && echo installed').chmod(0o755)
    calls = write("calls", "")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("NREAL_OBSERVER_INSTALL_SYSTEM_PACKAGES", variable)
    monkeypatch.setattr(os, "geteuid", lambda: user_id)
    monkeypatch.syspath_prepend(ROOT / "scripts")
    assert importlib.import_module("environment").ensure_system_packages(["present", "absent"]) == installs
    assert calls.read_text() == ("update -qq\ninstall -y -qq --no-install-recommends absent\n" if installs else "")
    assert ("apt-get install absent" in capfd.readouterr().err) == (not installs)
