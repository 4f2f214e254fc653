"""Measures how far a moving object is drawn from its true place over a bad link, beside three usual methods."""

from collections.abc import Sequence
from pathlib import Path

from support.simulated_link import Trace, compare


def run(traces: Sequence[Path], *, seed: int, slip_share: float) -> None:
    for path in traces:
        trace = Trace(path)
        comparison = compare(trace, seed, slip_share)
        print(f"{path.name}, RMS over {len(trace.frame_times)} pictures")
        for name, (error, lag) in comparison.usual.items():
            print(f"  {name:<13}{error:6.2f} mm at a lag of {lag:.0f} ms")
        for name, result in (("stock app", comparison.stock), ("shim", comparison.shim)):
            print(
                f"  {name:<13}{result.settled_mm:6.2f} mm with all samples in, "
                f"{comparison.best_usual_mm / result.settled_mm:.1f} times less; "
                f"live {result.live_mm:.2f} mm after a mean wait of {result.live_wait_ms:.0f} ms, "
                f"{comparison.best_usual_mm / result.live_mm:.1f} times less"
            )
