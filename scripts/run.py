"""Runs `nreal-observer` from this checkout, installing what it needs first: `python3 scripts/run.py demo`."""

import os
import signal
import subprocess
import sys

from environment import fetch_models_once, prepare, program

if __name__ == "__main__":
    try:
        prepare()
        fetch_models_once()
    except KeyboardInterrupt:
        sys.exit(130)
    command = [str(program("nreal-observer")), *sys.argv[1:]]
    if os.name == "posix":
        os.execv(command[0], command)
    # Windows has no exec. Ctrl-C reaches the command too, which needs time to finish its file.
    signal.signal(signal.SIGINT, lambda *_: None)
    sys.exit(subprocess.call(command))
