"""The `info` command, which describes a take."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

from nreal_observer.bridge.cli.options import FILE, force_option
from nreal_observer.bridge.take.damage import damage_lines
from nreal_observer.bridge.take.folder import LOG
from nreal_observer.bridge.take.verdict import Verdict, judge
from nreal_observer.calibration.base.errors import UserError, printable, readable
from nreal_observer.calibration.base.output_files import Outputs, is_take

if TYPE_CHECKING:
    from nreal_observer.bridge.take.summary import CameraSummary, Span, Summary

SPANS_SHOWN, RPCS_SHOWN = 5, 20
REASON_LENGTH = 400


@click.command()
@click.argument("take", type=FILE)
@click.option("--json", "as_json", is_flag=True, help="Print it as JSON.")
@click.option("--poses", type=FILE, metavar="FILE.csv", help="Also write every pose, in the anchor frame.")
@force_option
def info(take: Path, as_json: bool, poses: Path | None, force: bool) -> None:
    """Say what a take holds and what went wrong in it, or give a verdict on each take in a folder."""
    from nreal_observer.bridge.take.pose_csv import write_poses
    from nreal_observer.bridge.take.reader import Take
    from nreal_observer.bridge.take.replay import pose_rows
    from nreal_observer.bridge.take.summary import summarise

    if take.is_dir() and not is_take(take) and (takes := sorted(filter(is_take, take.iterdir()))):
        if poses:
            raise UserError(f"--poses needs one take, and {take} is a folder of {len(takes)}.")
        _list_takes(takes, as_json)
        return
    opened_take = Take(take)
    if poses:
        with Outputs(force) as outputs, outputs.file(poses, ".csv").writing() as draft:
            write_poses(draft, pose_rows(opened_take))
    summary = summarise(opened_take)
    click.echo(_json(summary) if as_json else "\n".join(_summary_lines(opened_take.folder, summary)))


def _list_takes(takes: list[Path], as_json: bool) -> None:
    from nreal_observer.bridge.take.summary import grade

    rows: list[dict[str, object]] = []
    for folder in takes:
        seconds, verdict = grade(folder)
        seconds = seconds or 0.0
        rows.append({"take": readable(folder.name), "seconds": seconds, "verdict": verdict})
        if not as_json:
            click.echo(f"{printable(folder.name)}: {seconds:.1f} s, {_verdict_text(verdict)}")
    if as_json:
        click.echo(msgspec.json.encode(rows))


def _json(summary: "Summary") -> bytes:
    return msgspec.json.encode(msgspec.to_builtins(summary) | {"verdict": judge(summary)})


def _verdict_text(verdict: Verdict) -> str:
    reasons = "; ".join(printable(reason, REASON_LENGTH) for reason in verdict.reasons)
    return f"{verdict.grade}: {reasons}" if reasons else verdict.grade


def _summary_lines(folder: Path, summary: "Summary") -> Iterator[str]:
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
        if headset.streams:
            yield f"  Its own pictures: {', '.join(headset.streams)}"
        if headset.objects or not headset.streams:
            yield f"  Gaps in its poses: {_spans_text(headset.gaps)}"
    if not summary.headsets:
        is_lost = any(one.file == LOG for one in summary.damage) and not summary.was_finished
        yield f"No headset {'is in its log' if is_lost else 'was connected'}, so it has no content."
    if summary.scene_edits:
        edits = (f"{edit['at']:.2f} s ({printable(str(edit['folder']))})" for edit in summary.scene_edits)
        yield f"Scene edits: {', '.join(edits)}"
    if len(summary.cuts) > 1:
        yield "Cuts: " + ", ".join(f"{cut['at']} s to {cut['camera']}" for cut in summary.cuts[1:])
    if summary.lowered_quality:
        yield f"Lowered quality, live: {_spans_text(summary.lowered_quality)}"
    yield from _rpc_lines(summary.rpcs)
    yield f"Objects with no model: {', '.join(map(printable, summary.objects_without_model)) or 'none'}"
    yield f"Verdict: {_verdict_text(judge(summary))}"


def _camera_lines(camera: "CameraSummary") -> Iterator[str]:
    sound = "with sound" if camera.has_sound else "no sound"
    name = f"Camera {camera.number}, {printable(camera.name)}"
    yield f"{name}: {camera.frames} frames, {sound}, delay {camera.delay_ms:g} ms"
    yield f"  Gaps: {_spans_text(camera.gaps)}"
    yield f"  Lost tracking, live: {_spans_text(camera.lost_tracking)}"
    yield f"  Dropped: {camera.lost_on_phone} on the phone, and {camera.not_composed_live} from the live video alone"
    if camera.missing_files:
        yield f"  Missing files: {', '.join(map(printable, camera.missing_files))}"


def _rpc_lines(rpcs: list[dict[str, object]]) -> Iterator[str]:
    times: dict[str, list[str]] = defaultdict(list)
    for rpc in rpcs:
        target = f" on {printable(str(rpc['object']))}" if rpc["object"] else ""
        times[printable(str(rpc["name"])) + target].append(f"{rpc['at']:.2f}")
    for name, all_s in times.items():
        more = f", and {len(all_s) - RPCS_SHOWN} more that --json lists" if len(all_s) > RPCS_SHOWN else ""
        yield f"RPC {name}: at {', '.join(all_s[:RPCS_SHOWN])} s{more}"


def _spans_text(spans: "list[Span]") -> str:
    shown = [
        f"{span.start:.2f} to {span.end:.2f} s"
        + (f" ({printable(span.reason.partition('. ')[0])})" if span.reason else "")
        for span in spans[:SPANS_SHOWN]
    ]
    more = f", and {len(spans) - SPANS_SHOWN} more" if len(spans) > SPANS_SHOWN else ""
    return ", ".join(shown) + more or "none"
