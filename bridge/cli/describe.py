"""The hidden `describe` command, with which the service reads recordings without delaying its own threads."""

from contextlib import closing, suppress
from pathlib import Path

import click
import msgspec
from msgspec.structs import replace

from nreal_observer.bridge.cli.options import FILE
from nreal_observer.bridge.cli.progress import lower_priority
from nreal_observer.bridge.take.description import Description
from nreal_observer.bridge.take.verdict import Verdict, judge
from nreal_observer.calibration.base.errors import UserError, readable
from nreal_observer.calibration.base.output_files import is_take
from nreal_observer.calibration.base.units import SECOND

THUMBNAIL_PX = 240
UNPLAYABLE = "its video cannot be played"


@click.command(hidden=True)
@click.option("--recording", "recordings", type=(FILE, FILE), multiple=True, metavar="VIDEO TAKE")
def describe(recordings: tuple[tuple[Path, Path], ...]) -> None:
    """Print a line of JSON for each recording. Its take need not exist."""
    lower_priority()
    for video, take in recordings:
        description = _of_video(video)
        if is_take(take):
            verdict, own = _verdict_on(take), description.verdict
            verdict = Verdict("bad", own.reasons + verdict.reasons) if own else verdict
            description = replace(description, take_bytes=_bytes_in(take), verdict=verdict)
        click.echo(msgspec.json.encode(description))


def _of_video(path: Path) -> Description:
    import cv2

    from nreal_observer.devices.media.video_file import VideoFile

    with suppress(UserError), closing(VideoFile(path)) as video:
        if frame := next(video.pictures(video.duration_ns // 2), None) or next(video.pictures(), None):
            scale = THUMBNAIL_PX / max(frame.size)
            small = cv2.resize(frame.rgb[..., ::-1], None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            return Description(video.duration_ns / SECOND, thumbnail=cv2.imencode(".jpg", small)[1].tobytes())
    return Description(verdict=Verdict("bad", (UNPLAYABLE,)))


def _verdict_on(take: Path) -> Verdict:
    from nreal_observer.bridge.take.summary import summary_of

    try:
        return judge(summary_of(take))
    except UserError as error:
        return Verdict("check", (readable(str(error)),))


def _bytes_in(folder: Path) -> int:
    total = 0
    for path in folder.rglob("*"):
        with suppress(OSError):
            total += path.lstat().st_size * path.is_file()
    return total
