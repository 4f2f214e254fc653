"""`nreal-observer track`."""

from collections import Counter
from contextlib import closing
from pathlib import Path
from statistics import median

import click
from rich.console import Console
from rich.progress import track as with_progress

from nreal_observer.bridge.cli.options import FILE, board_option, force_option, lens_option
from nreal_observer.bridge.outputs.files import cannot_write, check_output
from nreal_observer.calibration.errors import UserError
from nreal_observer.calibration.tum import format_line


@click.command()
@click.argument("video", type=FILE)
@lens_option
@board_option
@click.option("--out", type=FILE, required=True, metavar="FILE.tum", help="Where to write the camera's path.")
@click.option("--raw", is_flag=True, help="Solve each frame alone, from markers only.")
@force_option
def track(video: Path, lens: str | None, board: Path | None, out: Path, raw: bool, force: bool) -> None:
    """Locate the camera in each frame of a video, or in a photo."""
    from nreal_observer.calibration.board_files import read_anchor
    from nreal_observer.calibration.lens_files import read_lens
    from nreal_observer.calibration.tracking.solve import Located
    from nreal_observer.calibration.tracking.tracker import Tracker
    from nreal_observer.devices.cameras.video_file import VideoFile

    # A path can be made again, so one is replaced without asking. Any other kind of file may be a recording.
    check_output(out, force or out.suffix.lower() == ".tum", inputs=[video, lens, board])
    reading = read_lens(lens) if lens else None
    if reading and reading.note:
        click.echo(reading.note, err=True)
    tracker = Tracker(read_anchor(board), reading, lambda text: click.echo(text, err=True), raw)
    located: list[tuple[int, Located]] = []
    reasons: Counter[str] = Counter()
    console = Console(stderr=True)
    with closing(VideoFile(video)) as file:
        quiet = not console.is_interactive
        for picture in with_progress(file.pictures(), "Tracking", file.frame_count, console=console, disable=quiet):
            location = tracker.track(picture.rgb, picture.t_ns)
            if isinstance(location, Located):
                located.append((picture.t_ns, location))
            else:
                reasons[location.reason] += 1
    if file.complaint:
        click.echo(file.complaint, err=True)
    if not located:
        raise UserError(f"{video}: the camera was not located in any frame: {reasons.most_common(1)[0][0]}.")
    try:
        out.write_text("".join(format_line(t_ns, location.anchor_from_camera) for t_ns, location in located))
    except OSError as error:
        raise cannot_write(out, error) from None
    error_px = median(location.error_px for _, location in located)
    click.echo(f"Located {len(located)} of {len(located) + reasons.total()} frames, to {error_px:.2f} px. Wrote {out}.")
    for reason, count in reasons.most_common():
        click.echo(f"Not located in {count}: {reason}.")
