"""Runs the phone page's modules in the Node that comes with Playwright."""

import json
import shutil
import subprocess
from pathlib import Path

import playwright

from nreal_observer.bridge.web.replies import STATIC

NODE = shutil.which("node", path=Path(playwright.__file__).with_name("driver"))


def run(module, script, data=None):
    """Runs a script that sees the module as `m` and the data as `data`, and returns what the script returns."""
    program = f"""
        const m = await import({json.dumps((STATIC / "phone" / module).as_uri())}), data = {json.dumps(data)};
        console.log(JSON.stringify(await (async () => {{ {script} }})()));"""
    done = subprocess.run(
        [NODE, "--input-type=module"], input=program, capture_output=True, encoding="utf-8", check=False
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)
