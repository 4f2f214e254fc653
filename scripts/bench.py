"""Prints each speed and memory figure beside its baseline from the same run. It needs a quiet machine.

usage: .venv/bin/python scripts/bench.py [throughput] [live] [stop] [relay] [start] [memory] [--seconds 60] [--keep DIR]
"""

import argparse
import tempfile
from pathlib import Path

from nreal_observer.bridge.native_libraries import configure_native_libraries

PARTS = ("throughput", "live", "stop", "relay", "start", "memory")


def main() -> None:
    configure_native_libraries()  # as the command does
    from benchmarks import live, memory, relay, throughput
    from benchmarks.stage import Stagehand

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help="by default, all")
    parser.add_argument("--seconds", type=float, default=60, help="the length of each live run")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the generated footage here, for the next run")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {', '.join(unknown)}")
    with tempfile.TemporaryDirectory(prefix="nreal-observer-") as temporary:
        stagehand = Stagehand(Path(temporary), arguments.keep)
        parts = {
            "throughput": throughput.rows(stagehand),
            "live": live.rows(stagehand, arguments.seconds),
            "stop": live.stop_rows(stagehand),
            "relay": relay.rows(),
            "start": live.start_rows(stagehand),
            "memory": memory.rows(stagehand, arguments.seconds),
        }
        for name in arguments.parts or PARTS:
            for work, figure, baseline, is_met in parts[name]:
                print(f"{'met   ' if is_met else 'MISSED'} {work}: {figure}; against {baseline}", flush=True)


if __name__ == "__main__":
    main()
