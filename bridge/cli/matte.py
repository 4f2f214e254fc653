"""The `matte` command, which writes the people's mask for each frame of a video."""

from contextlib import closing
from pathlib import Path

import click
from rich.console import Console
from rich.progress import track as with_progress

from nreal_observer.bridge.cli.options import FILE, force_option
from nreal_observer.calibration.base.errors import warn_user
from nreal_observer.calibration.base.output_files import Outputs


@click.command()
@click.argument("video", type=FILE)
@click.option("--out", type=FILE, required=True, metavar="DIR", help="Where to write one PNG for each frame.")
@click.option("--live", is_flag=True, help="Write the masks that the live picture would have, not a render's.")
@force_option
def matte(video: Path, out: Path, live: bool, force: bool) -> None:
    """Write a mask of the people in each frame of a video."""
    import cv2

    from nreal_observer.bridge.matte.video_masks import video_masks
    from nreal_observer.devices.media.video_file import VideoFile

    console, count, with_people = Console(stderr=True), 0, 0
    with Outputs(force, [video]) as outputs, closing(VideoFile(video)) as file:
        draft = outputs.enter_context(outputs.folder(out, _earlier_masks).writing())
        masks, quiet = video_masks(file.pictures, warn_user, is_live=live), not console.is_interactive
        for mask in with_progress(masks, "Outlining", file.frame_count, console=console, disable=quiet):
            (draft / f"mask_{count:06}.png").write_bytes(cv2.imencode(".png", mask)[1].tobytes())
            count, with_people = count + 1, with_people + bool(mask.any())
    if file.damage_warning:
        warn_user(file.damage_warning)
    click.echo(f"Wrote {count} masks to {out}. People were found in {with_people} of them.")


def _earlier_masks(folder: Path) -> list[Path]:
    return list(folder.glob(f"mask_{'[0-9]' * 6}.png"))
