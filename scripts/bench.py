"""Runs benchmarks, and prints their figures. They need a quiet machine, and the models that scripts/test.py gets.

usage: .venv/bin/python scripts/bench.py [NAME ...] [OPTION ...]

These run if no name is given. Each line has a figure, its baseline from the same run, and whether its target is met.
  throughput  the cost of 1080p when nothing paces the pipeline, on generated and on real footage
  render-take the time that `render` needs for a take of that real footage
  live        lost frames, quality, cores and latency while the real service records a phone or a webcam
  objects     the frame rate with 400 objects
  relay       the relay's delay, and its cost with four busy headsets
  memory      peak memory, live and in `render`

These have targets too.
  app-view    lost frames and the error of a ball, with a live phone and an app that draws itself
  booth       lost frames while ten visitors are recorded unattended, with ten viewers and social cuts
  round-trip  a phone's round trip with and without ten viewers
  stop        how long Stop takes when the drawing cannot keep up
  start       the time from the command to the QR code

These measure one part each.
  delay       how well a camera's delay, the alignment and the offset between cameras are found
  lenses      how well a lens is fitted to generated photos
  matte       the person matte's accuracy and cost
  paint-out   what --hide-anchor leaves of the markers, and its cost
  render      the cost of drawing at each quality
  timing      how far a moving object is drawn from its true place over a bad link
  tracking    the tracker's accuracy and cost
  video       the cost of reading and writing video
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import npm_models

from nreal_observer.bridge.ipc.native_libraries import configure_native_libraries

ROOT = Path(__file__).resolve().parents[1]
DATA = ROOT.parent / "shared/data"
USUAL = ("throughput", "render-take", "live", "objects", "relay", "memory")
WITH_TARGETS = (*USUAL, "app-view", "booth", "round-trip", "stop", "start")
OF_PARTS = ("delay", "lenses", "matte", "paint-out", "render", "timing", "tracking", "video")
TRACKING_CASES = ("turning", "tripod", "walk", "lone", "lens", "speed", "real")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        usage=argparse.SUPPRESS, description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("names", nargs="*", default=USUAL, help=argparse.SUPPRESS)
    add("--keep", type=Path, metavar="DIR", help="keep the generated footage here, for the next run")
    add("--seconds", type=float, default=60, help="live, app-view, memory: each run's length (60); objects: a third")
    add("--sets", type=int, default=4, help="lenses: the sets of 15 photos for each row (4)")
    add("--rounds", type=int, default=4, help="render: how often each quality is measured (4)")
    add("--traces", nargs="+", type=Path, metavar="TUM", help="timing: the motion (../shared/data/motion/*.tum)")
    add("--seed", type=int, default=1, help="timing: the seed of the simulated link (1)")
    add("--slips", type=float, default=0, help="timing: the share of a stock app's sends that slip by a frame (0)")
    add(
        "--only",
        nargs="+",
        choices=(*TRACKING_CASES, "hour"),
        default=TRACKING_CASES,
        help="tracking: only these cases (all but hour)",
    )
    add("--real", type=Path, metavar="DIR", help="tracking: also measure the real hand-held clip in this folder")
    add(
        "--masked",
        nargs="+",
        type=Path,
        default=[],
        metavar="DIR",
        help="matte: measure these real clips instead, each a folder of NAME.jpg at 24 fps with its true mask NAME.png",
    )
    add("--clip", type=Path, help="video: the clip whose frames are used (one from ../shared/data)")
    parser.set_defaults(traces=sorted(DATA.glob("motion/*.tum")), clip=DATA / "footage/person/pose2sim_cam01.mp4")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in (*WITH_TARGETS, *OF_PARTS)]:
        parser.error(f"there is no benchmark named {', '.join(unknown)}. --help lists them.")
    if {"throughput", "render-take"} & set(options.names) and not DATA.is_dir():
        parser.error(f"throughput and render-take need the reference data in {DATA}. Name other benchmarks.")
    if "timing" in options.names and not (options.traces and all(path.is_file() for path in options.traces)):
        parser.error("timing needs motion in TUM format. Name files that exist with --traces.")
    if "video" in options.names and not options.clip.is_file():
        parser.error(f"video needs a clip, and there is no {options.clip}. Name one with --clip.")
    for folder in options.masked:
        if not (frames := list(folder.glob("*.jpg"))) or not all(one.with_suffix(".png").is_file() for one in frames):
            parser.error(f"{folder} should hold frames as NAME.jpg, each with its mask as NAME.png.")
    return options


def main() -> None:
    options = parse_options()
    if npm_models.FOLDER.is_dir():  # the service that is measured has an empty home folder
        os.environ.setdefault("NREAL_OBSERVER_MODELS", str(npm_models.FOLDER))
    configure_native_libraries()  # as the command does, and so before the benchmarks load NumPy
    sys.path.insert(0, str(ROOT / "tests"))  # benchmarks use tests/support, and no test uses a benchmark
    from benchmarks import (
        app_view,
        booth,
        delay,
        lenses,
        live,
        matte,
        memory,
        paint_out,
        relay,
        render,
        render_speed,
        round_trip,
        throughput,
        timing,
        tracking,
        video,
    )
    from benchmarks.workspace import Workspace, print_rows

    with tempfile.TemporaryDirectory(prefix="nreal-observer-") as temporary:
        workspace = Workspace(Path(temporary), options.keep or Path(temporary))
        workspace.footage_folder.mkdir(parents=True, exist_ok=True)
        benchmarks: dict[str, Callable[[], None]] = {
            "throughput": lambda: print_rows(throughput.rows(workspace, DATA)),
            "render-take": lambda: print_rows(render_speed.rows(workspace, DATA)),
            "objects": lambda: print_rows(live.many_objects_rows(workspace, options.seconds / 3)),
            "live": lambda: print_rows(live.rows(workspace, options.seconds)),
            "app-view": lambda: print_rows(app_view.rows(workspace, options.seconds)),
            "booth": lambda: print_rows(booth.rows(workspace)),
            "round-trip": lambda: print_rows(round_trip.rows(workspace)),
            "stop": lambda: print_rows(live.stop_rows(workspace)),
            "relay": lambda: print_rows(relay.rows()),
            "start": lambda: print_rows(live.start_rows(workspace)),
            "memory": lambda: print_rows(memory.rows(workspace, options.seconds)),
            "delay": lambda: delay.run(DATA / "motion"),
            "lenses": lambda: lenses.run(options.sets),
            "matte": lambda: matte.run(options.masked),
            "paint-out": lambda: paint_out.run(DATA / "footage"),
            "render": lambda: render.run(options.rounds),
            "timing": lambda: timing.run(options.traces, seed=options.seed, slip_share=options.slips),
            "tracking": lambda: tracking.run(
                options.only,
                workspace.footage_folder,
                real_folder=options.real,
                turning_folder=DATA / "footage/turning",
            ),
            "video": lambda: video.run(options.clip),
        }
        for name in options.names:
            benchmarks[name]()


if __name__ == "__main__":
    main()
