"""The `track` command, which locates the camera in a video and writes its path."""

from collections import Counter
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING

import click
from rich.console import Console
from rich.progress import track as with_progress

from nreal_observer.bridge.cli.measured import measured_option
from nreal_observer.bridge.cli.options import FILE, anchor_on_option, board_option, force_option
from nreal_observer.calibration.base.errors import UserError, warn_user
from nreal_observer.calibration.base.output_files import OutputFile, Outputs
from nreal_observer.calibration.trajectory.tum import format_line

if TYPE_CHECKING:
    from nreal_observer.calibration.markers.pnp import Location
    from nreal_observer.calibration.tracking.online.tracker import Tracker


@click.command()
@click.argument("video", type=FILE)
@click.option("--lens", metavar="FILE", help="The camera's lens file.  [default: learned from the picture]")
@board_option
@measured_option
@anchor_on_option
@click.option("--out", type=FILE, required=True, metavar="FILE.tum", help="Where to write the camera's path.")
@click.option("--raw", is_flag=True, help="Solve each frame alone, from markers only.")
@click.option("--live", is_flag=True, help="Write the poses that the live picture would have used.")
@click.option("--map", "map_path", type=FILE, metavar="FILE.toml", help="Save the markers' places, as a board file.")
@click.option("--save-lens", type=FILE, metavar="FILE.yaml", help="Save the lens that is solved from the video.")
@force_option
def track(
    video: Path,
    lens: str | None,
    board: Path | None,
    print_scale: float | None,
    is_anchor_on_wall: bool | None,
    out: Path,
    raw: bool,
    live: bool,
    map_path: Path | None,
    save_lens: Path | None,
    force: bool,
) -> None:
    """Locate the camera in each frame of a video, or in a photo."""
    from nreal_observer.calibration.lens_files.reader import read_lens
    from nreal_observer.calibration.markers.board import MarkerBoard
    from nreal_observer.calibration.markers.board_reader import board_inputs, read_anchor
    from nreal_observer.calibration.markers.board_writer import map_files
    from nreal_observer.calibration.markers.print_size import at_scale
    from nreal_observer.calibration.tracking.online.mounting import AnchorMounting
    from nreal_observer.calibration.tracking.online.tracker import Tracker

    if raw and (map_path or save_lens):
        raise UserError("--raw learns nothing from one frame to the next. Leave it out to use --map or --save-lens.")
    with Outputs(force, [video, lens, *board_inputs(board)]) as outputs:
        trace_file = outputs.file(out)
        map_file = outputs.file(map_path, ".toml") if map_path else None
        lens_file = outputs.file(save_lens, ".yaml", ".yml") if save_lens else None
        anchor = at_scale(read_anchor(board), print_scale, warn_user)
        planned = map_files(map_path, MarkerBoard(anchor.dictionary, {}, room=())) if map_path else {}
        beside_map = [outputs.file(path) for path in planned if path != map_path]
        reading = read_lens(lens) if lens else None
        if reading and reading.note:
            warn_user(reading.note)
        tracker = Tracker(
            anchor, reading, warn_user, raw=raw, name=video.name, mounting=AnchorMounting(is_anchor_on_wall, warn_user)
        )
        _track(tracker, video, trace_file, is_online=raw or live)
        if map_file:
            _save_map(tracker, map_file, beside_map)
        if lens_file:
            _save_lens(tracker, lens_file)


def _track(tracker: "Tracker", video: Path, out: OutputFile, *, is_online: bool) -> None:
    from nreal_observer.calibration.tracking.offline.solve import track_offline
    from nreal_observer.devices.media.video_file import VideoFile

    console = Console(stderr=True)
    with closing(VideoFile(video)) as file:
        quiet = not console.is_interactive
        pictures = with_progress(file.pictures(), "Tracking", file.frame_count, console=console, disable=quiet)
        frames = ((picture.t_ns, picture.rgb) for picture in pictures)
        if is_online:
            summary = _write_path(((t_ns, tracker.track(rgb, t_ns)) for t_ns, rgb in frames), video, out)
        else:
            locations = track_offline(tracker, frames)
            summary = _write_path(zip(locations.times_ns, locations, strict=True), video, out)
    if file.damage_warning:
        warn_user(file.damage_warning)
    click.echo(summary)


def _write_path(locations: Iterable[tuple[int, "Location"]], video: Path, out: OutputFile) -> str:
    """Writes the located frames as a TUM trajectory, and returns a summary for the user."""
    from nreal_observer.calibration.markers.pnp import NotLocated

    lines, errors_px = [], []
    reasons: Counter[str] = Counter()
    for t_ns, location in locations:
        if isinstance(location, NotLocated):
            reasons[location.reason] += 1
        elif location.basis == "fading":
            reasons["the camera was lost for a moment, which a render bridges"] += 1
        else:
            lines.append(format_line(t_ns, location.anchor_from_camera))
            errors_px.append(location.error_px)
    if not lines:
        raise UserError(f"{video}: the camera was not located in any frame: {reasons.most_common(1)[0][0]}.")
    out.write("".join(lines).encode())
    total = len(lines) + reasons.total()
    summary = f"Located {len(lines)} of {total} frames, to {median(errors_px):.2f} px. Wrote {out.path}."
    return "\n".join([summary, *(f"Not located in {count}: {reason}." for reason, count in reasons.most_common())])


def _save_map(tracker: "Tracker", out: OutputFile, beside: list[OutputFile]) -> None:
    from nreal_observer.calibration.markers.board_writer import map_files

    board = tracker.marker_map()
    assert board is not None  # as a frame was located
    contents = map_files(out.path, board)
    for file in (*beside, out):
        file.write(contents[file.path])
    click.echo(f"Wrote {out.path}, with markers {', '.join(map(str, sorted(board.corners)))}.")
    if unmapped := tracker.unmapped_markers():
        click.echo(f"Seen but not mapped: {', '.join(map(str, unmapped))}. Walk past each while it lies still.")


def _save_lens(tracker: "Tracker", out: OutputFile) -> None:
    from nreal_observer.calibration.lens_files.writer import lens_text

    if tracker.learned_lens is None:
        raise UserError(
            f"{out.path}: was not written, as no lens was solved. Leave out --lens, and film a walk round the anchor."
        )
    out.write(lens_text(tracker.learned_lens).encode())
    click.echo(f"Wrote {out.path}, with a focal length of {tracker.learned_lens.fx:.1f} px.")
