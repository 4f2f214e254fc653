"""Compares a take's video files with its log. Where one of the two is incomplete, the other fills in."""

import re
from collections.abc import Callable, Iterator
from itertools import groupby
from pathlib import Path

from nreal_observer.bridge.take import folder as names
from nreal_observer.bridge.take.damage import Damage
from nreal_observer.bridge.take.index import MAX_SPAN_NS, CameraIndex, LogIndex, SegmentIndex
from nreal_observer.bridge.take.matroska import scan_matroska
from nreal_observer.bridge.take.records import Segment
from nreal_observer.calibration.base.units import MILLISECOND

VIDEO_NAME = re.compile(r"camera-([1-9][0-9]?)-([0-9]{1,6})\.mkv")
USUAL_FRAME_NS = 33 * MILLISECOND


def video_files(folder: Path) -> list[tuple[int, str]]:
    """Returns the camera and the name of each video file, in the order in which they were recorded."""
    found = (VIDEO_NAME.fullmatch(path.name) for path in folder.glob("camera-*.mkv"))
    return [(camera, name) for camera, _, name in sorted((int(one[1]), int(one[2]), one[0]) for one in found if one)]


def add_videos(folder: Path, log: LogIndex) -> None:
    """Finds each segment's file and notes the frames that it lacks. Adds the files and frames that the log lacks."""
    for camera in log.cameras.values():
        for index in camera.segments:
            _compare(folder, index)
    if log.ended and not log.has_lost_records:
        return  # a file that such a log does not name is not part of the take
    for number, name in video_files(folder):
        camera = log.camera(number)
        if all(index.segment.file != name for index in camera.segments):
            index = SegmentIndex(Segment(_likely_zero_ns(camera, log), number, name), is_inferred=True)
            _compare(folder, index)
            camera.segments.append(index)


def video_damage(camera: CameraIndex) -> Iterator[Damage]:
    """Yields what is wrong with a camera's files. `add_videos` must have scanned them."""
    for index in camera.segments:
        if index.times_ns:
            yield from _damage_of(index, camera.shift_ns)


def _likely_zero_ns(camera: CameraIndex, log: LogIndex) -> int:
    """Estimates the start of a file that has no record. It follows the file before, or else starts with the take."""
    if ends := [max(index.times_ns) for index in camera.segments if index.times_ns]:
        return max(ends) + USUAL_FRAME_NS
    return (log.began_ns or log.last_ns or 0) + camera.shift_ns


def _compare(folder: Path, index: SegmentIndex) -> None:
    index.path = names.file_in_take(folder, index.segment.file)
    index.scan = scan = scan_matroska(index.path) if index.path else None
    stored = {*scan.intact_ms, *scan.doubtful_ms} if scan else set()
    index.missing_ns = {t_ns for pts_ms, t_ns in zip(index.pts_ms, index.times_ns, strict=True) if pts_ms not in stored}
    # The time of a damaged frame may be wrong, so only the log can vouch for one.
    for pts_ms in sorted(set(scan.intact_ms) - set(index.pts_ms)) if scan else ():
        if abs(pts_ms) * MILLISECOND < MAX_SPAN_NS:
            index.pts_ms.append(pts_ms)
            index.times_ns.append(index.segment.t_ns + pts_ms * MILLISECOND)


def _damage_of(index: SegmentIndex, shift_ns: int) -> Iterator[Damage]:
    name, scan = index.segment.file, index.scan
    frames = sorted(zip(index.times_ns, index.pts_ms, strict=True))
    ends_ns = [t_ns for t_ns, _ in frames[1:]] + [frames[-1][0] + USUAL_FRAME_NS]

    def runs(is_affected: Callable[[int, int], bool]) -> Iterator[tuple[int, int]]:
        for affected, run in groupby(range(len(frames)), lambda at: is_affected(*frames[at])):
            if affected:
                places = list(run)
                yield frames[places[0]][0] - shift_ns, ends_ns[places[-1]] - shift_ns

    def is_bad(t_ns: int, pts_ms: int) -> bool:
        return t_ns in index.missing_ns or (scan is not None and pts_ms in scan.doubtful_ms)

    missing = f"{len(index.missing_ns)} of its {len(frames)} frames are missing"
    if scan is None:
        problem = f"is missing, with its {len(frames)} frames."
    elif not scan.intact_ms and not scan.doubtful_ms:
        problem = f"is damaged: none of its {len(frames)} frames can be read."
    elif not scan.damaged and frames[-1][0] in index.missing_ns:
        problem = f"is cut short: {missing}."
    else:
        problem = f"is damaged: its picture or sound may be wrong{f', and {missing}' if index.missing_ns else ''}."
    spans = list(runs(is_bad))
    yield from (Damage(name, problem, *span) for span in spans)
    if scan and scan.corrected_ms:
        corrected = set(scan.corrected_ms)
        problem = "is damaged, but its checksums have corrected the changed bytes."
        yield from (Damage(name, problem, *span) for span in runs(lambda _, pts_ms: pts_ms in corrected))
    if scan and not spans and (scan.damaged or scan.is_cut_short):
        problem = f"is {'damaged' if scan.damaged else 'cut short'}, but it has all its frames. Sound may be missing."
        last_ns = ends_ns[-1] - shift_ns
        yield Damage(name, problem, frames[0][0] - shift_ns if scan.damaged else last_ns, last_ns)
