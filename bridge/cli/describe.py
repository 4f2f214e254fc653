"""The hidden `describe` command, with which the service reads recordings without delaying its own threads."""

from contextlib import closing, suppress
from pathlib import Path

import click
import msgspec

from nreal_observer.bridge.cli.options import FILE
from nreal_observer.bridge.cli.progress import lower_priority
from nreal_observer.bridge.take.description import Description
from nreal_observer.bridge.take.verdict import ruined
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.base.output_files import is_take
from nreal_observer.calibration.base.units import SECOND

THUMBNAIL_PX = 240
MAX_SHORTFALL_S = 1.0
UNPLAYABLE = "its video cannot be played"


@click.command(hidden=True)
@click.option("--recording", "recordings", type=(FILE, FILE), multiple=True, metavar="VIDEO TAKE")
def describe(recordings: tuple[tuple[Path, Path], ...]) -> None:
    """Print a line of JSON for each recording. Its take need not exist."""
    lower_priority()
    for video, take in recordings:
        click.echo(msgspec.json.encode(description_of(video, take)))


def description_of(video: Path, take: Path) -> Description:
    """The verdict is the take's, unless the video itself is damaged."""
    from nreal_observer.bridge.take.summary import grade

    take_s, verdict = grade(take) if is_take(take) else (None, None)
    seconds, thumbnail = _length_and_thumbnail(video)
    if seconds is None:
        verdict = ruined(verdict, UNPLAYABLE)
    elif take_s is not None and seconds < take_s - MAX_SHORTFALL_S:
        verdict = ruined(verdict, f"its video has only {seconds:.1f} s of the take's {take_s:.1f} s")
    return Description(seconds, _bytes_in(take) if is_take(take) else 0, verdict, thumbnail)


def _length_and_thumbnail(path: Path) -> tuple[float | None, bytes]:
    import cv2

    from nreal_observer.devices.media.video_file import VideoFile

    with suppress(UserError), closing(VideoFile(path)) as video:
        if frame := next(video.pictures(video.duration_ns // 2), None) or next(video.pictures(), None):
            scale = THUMBNAIL_PX / max(frame.size)
            small = cv2.resize(frame.rgb[..., ::-1], None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            return video.duration_ns / SECOND, cv2.imencode(".jpg", small)[1].tobytes()
    return None, b""


def _bytes_in(folder: Path) -> int:
    total = 0
    for path in folder.rglob("*"):
        with suppress(OSError):
            total += path.lstat().st_size * path.is_file()
    return total
