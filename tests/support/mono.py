"""Compiles the shim against the stubs, and scripts the app in `apps/` under Mono."""

import os
import queue
import re
import shutil
import subprocess
import threading
from pathlib import Path

import pytest

from support.service import wait_until

ROOT = Path(__file__).parents[2]
HARNESS = ROOT / "tests/devices/unity"
SHIM = ROOT / "devices/unity/NrealObserver"
NEW_UNITY = ["UNITY_2019_3_OR_NEWER", "UNITY_2021_1_OR_NEWER"]
FROM_1_9 = ["NREAL_OBSERVER_HANDS", "NREAL_OBSERVER_NRSDK_1_9"]
SYMBOLS = {
    "1.2": [],
    "1.3": ["STUB_NRSDK_1_3", "NREAL_OBSERVER_WEAR_EVENT"],
    "1.9.3": ["STUB_NRSDK_1_9", *FROM_1_9, "UNITY_2019_3_OR_NEWER"],
    "2.x": ["STUB_NRSDK_1_9", "STUB_NRSDK_2", *FROM_1_9, "NREAL_OBSERVER_NRSDK_1_10", *NEW_UNITY],
    "2.x without the symbols": ["STUB_NRSDK_1_9", "STUB_NRSDK_2", *NEW_UNITY],
    "1.2 with the symbols": FROM_1_9,
}
SYMBOLS["2.x on Unity 6000.5"] = [*SYMBOLS["2.x"], "UNITY_6000_4_OR_NEWER"]


def mcs(out, sources, references=(), symbols=()):
    if not (shutil.which("mcs") and shutil.which("mono")):
        pytest.skip("mcs and mono are not installed (Debian's mono-mcs)")
    command = ["mcs", "-langversion:6", "-warnaserror", "-warn:4", f"-out:{out}"]
    command += [f"-target:{'exe' if out.suffix == '.exe' else 'library'}"]
    command += [*(f"-r:{path}" for path in references), *(f"-d:{symbol}" for symbol in symbols), *sources]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return out


def build_engine(folder, symbols=()):
    sources = [path for path in HARNESS.glob("stubs/Unity*.cs") if path.stem != "UnityEditor"]
    engine = mcs(folder / "UnityEngine.dll", sources, symbols=symbols)
    return engine, mcs(folder / "UnityEditor.dll", [HARNESS / "stubs/UnityEditor.cs"], [engine])


def build_app(folder, sdk, libraries, shim=SHIM):
    """As Unity does: the SDK, the shim and the app in one assembly, and the Editor folder in another."""
    engine, editor = (shutil.copy(library, folder) for library in libraries)
    sources = [path for path in shim.rglob("*.cs") if path.parent.name != "Editor"]
    sources += [*HARNESS.glob("stubs/Nrsdk*.cs"), *HARNESS.glob("apps/*.cs")]
    program = mcs(folder / "App.exe", sources, [engine], SYMBOLS[sdk])
    mcs(folder / "Editor.dll", shim.glob("Editor/*.cs"), [engine, editor, program], SYMBOLS[sdk])
    return program


class App:
    def __init__(self, program, stored_id):
        self.output = ""
        self.expects_warnings = False
        self._replies = queue.Queue()
        self._process = subprocess.Popen(
            ["mono", program],
            env=os.environ | {"NrealObserver.DeviceId": stored_id, "STUB_RESOURCES": str(SHIM / "Resources")},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        with self._process.stdout:
            for line in self._process.stdout:
                if line.startswith("reply "):
                    self._replies.put(line.removeprefix("reply ").strip())
                else:
                    self.output += line
        self._replies.put(None)

    def do(self, *commands):
        """Runs them between the same two frames, and returns what they return."""
        print(";".join(commands), file=self._process.stdin, flush=True)
        reply = self._replies.get(timeout=60)
        assert reply is not None, self.output
        return reply

    def until(self, command, reply):
        wait_until(lambda: self.do(command) == reply, f"{command} to give {reply}")

    def expect(self, pattern):
        return wait_until(lambda: re.search(pattern, self.output), lambda: f"{pattern!r} in:\n{self.output}")

    def quit(self):
        try:
            self._process.stdin.close()
            assert self._process.wait(30) == 0, self.output
        finally:
            self._process.kill()
        self._reader.join(30)
        assert self.expects_warnings or "warning " not in self.output, self.output
