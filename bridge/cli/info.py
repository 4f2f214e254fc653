"""`nreal-observer info`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

from nreal_observer.bridge.cli.options import FILE, force_option
from nreal_observer.bridge.take.damage import damage_lines
from nreal_observer.bridge.take.folder import LOG
from nreal_observer.calibration.errors import printable
from nreal_observer.calibration.output_files import Outputs

if TYPE_CHECKING:
    from nreal_observer.bridge.take.summary import CameraSummary, Span, Summary

SPANS_SHOWN = 5


@click.command()
@click.argument("take", type=FILE)
@click.option("--json", "as_json", is_flag=True, help="Print it as JSON.")
@click.option("--poses", type=FILE, metavar="FILE.csv", help="Also write every pose, in the anchor frame.")
@force_option
def info(take: Path, as_json: bool, poses: Path | None, force: bool) -> None:
    """Say what a take holds: its damage, gaps, lost tracking, drops, and objects that had no model."""
    from nreal_observer.bridge.outputs.pose_log import write_poses
    from nreal_observer.bridge.take.reader import Take
    from nreal_observer.bridge.take.replay import pose_rows
    from nreal_observer.bridge.take.summary import summarise

    opened = Take(take)
    if poses:
        with Outputs(force) as outputs, outputs.file(poses, ".csv").writing() as draft:
            write_poses(draft, pose_rows(opened))
    summary = summarise(opened, opened.files.scenes[-1].scene)
    click.echo(msgspec.json.encode(summary) if as_json else "\n".join(_lines(opened.folder, summary)))


def _lines(folder: Path, summary: "Summary") -> Iterator[str]:
    size = "x".join(map(str, summary.size))
    yield f"{folder}: {summary.seconds:.1f} s, {size} at {summary.fps:g} fps, recorded {printable(summary.recorded)}"
    yield from (f"Warning: {line}" for line in damage_lines(summary.damage))
    if summary.live_seconds is not None:
        yield f"Its live video ended early, at {summary.live_seconds:.1f} s. A render has the full length."
    for camera in summary.cameras:
        yield from _camera_lines(camera)
    for headset in summary.headsets:
        objects = ", ".join(map(printable, headset.objects)) or "no objects"
        yield f"Headset {printable(headset.name)}, {'aligned' if headset.aligned else 'not aligned'}: {objects}"
        yield f"  Gaps in its poses: {_spans(headset.gaps)}"
    if not summary.headsets:
        is_lost = any(one.file == LOG for one in summary.damage) and not summary.was_finished
        yield f"No headset {'is in its log' if is_lost else 'was connected'}, so it has no content."
    if summary.scene_edits:
        edits = (f"{edit['at']:.2f} s ({printable(str(edit['folder']))})" for edit in summary.scene_edits)
        yield f"Scene edits: {', '.join(edits)}"
    if len(summary.cuts) > 1:
        yield "Cuts: " + ", ".join(f"{cut['at']} s to {cut['camera']}" for cut in summary.cuts[1:])
    yield f"Objects with no model: {', '.join(map(printable, summary.objects_without_model)) or 'none'}"


def _camera_lines(camera: "CameraSummary") -> Iterator[str]:
    sound = "with sound" if camera.has_sound else "no sound"
    name = f"Camera {camera.number}, {printable(camera.name)}"
    yield f"{name}: {camera.frames} frames, {sound}, delay {camera.delay_ms:g} ms"
    yield f"  Gaps: {_spans(camera.gaps)}"
    yield f"  Lost tracking, live: {_spans(camera.lost_tracking)}"
    yield f"  Dropped: {camera.lost_on_phone} on the phone, and {camera.not_composed_live} from the live video alone"
    if camera.missing_files:
        yield f"  Missing files: {', '.join(map(printable, camera.missing_files))}"


def _spans(spans: "list[Span]") -> str:
    shown = [
        f"{span.start:.2f} to {span.end:.2f} s"
        + (f" ({printable(span.reason.partition('. ')[0])})" if span.reason else "")
        for span in spans[:SPANS_SHOWN]
    ]
    more = f", and {len(spans) - SPANS_SHOWN} more" if len(spans) > SPANS_SHOWN else ""
    return ", ".join(shown) + more or "none"
