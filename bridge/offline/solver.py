"""Solves a camera's path for a render, or takes it from the cache."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from nreal_observer.bridge.offline.cache import cached, file_stamps, key_of
from nreal_observer.bridge.offline.camera_path import CameraPath, add_xr_poses, fill_from_live, solve_path
from nreal_observer.bridge.offline.clips import ExternalClip, SourceClip, TakeClip
from nreal_observer.bridge.offline.lead_in import locate_lead_in
from nreal_observer.bridge.offline.memo import Memo
from nreal_observer.bridge.offline.options import RenderCallbacks, RenderOptions
from nreal_observer.bridge.offline.overrides import anchor_for
from nreal_observer.bridge.offline.stored_path import StoredPath
from nreal_observer.bridge.take.folder import LOG, MANIFEST
from nreal_observer.bridge.take.reader import Take
from nreal_observer.calibration.base.errors import readable
from nreal_observer.calibration.geometry.lens import LensReading
from nreal_observer.calibration.markers.board import Anchor
from nreal_observer.devices.media.video_file import VideoFile

# The tracker's notes are worded for a live shoot, and a render cannot follow that advice.
RENDER_ADVICE = {
    "Walk a few steps round the anchor.": "If you have its lens file, give it with --lens.",
    "It is being solved again; walk a few steps round the anchor.": "It is solved again, or give --lens.",
    "Align the glasses with it again.": "If the content is out of place from then on, correct it with --nudge.",
}


@dataclass(frozen=True)
class _Problem:
    """Everything that a solve depends on, apart from its footage. It is part of the cache's key."""

    span: tuple[int, int]
    anchor: Anchor
    lens: LensReading | None
    is_on_wall: bool
    logs_markers: bool
    measures_look: bool
    is_other_anchor: bool  # so the live poses are of another anchor
    prefers_live_poses: bool


class PathSolver:
    """Gives the paths of one take's cameras, and of clips, for one set of options."""

    def __init__(self, take: Take, options: RenderOptions, callbacks: RenderCallbacks, memo: Memo) -> None:
        self._take, self._options, self._callbacks, self._memo = take, options, callbacks, memo
        self.anchor = anchor_for(take, options, callbacks.warn)

    def camera_path(self, clip: TakeClip, lens: LensReading | None, span: tuple[int, int]) -> CameraPath:
        """Solves on the times that the take recorded, so that a corrected delay needs no new solve."""
        take, camera, read_faults = self._take, clip.camera, list[str]()
        recorded = replace(clip, delay_ns=camera.shift_ns, scene_offset_ns=0, warn=read_faults.append)
        files = [take.folder / LOG, take.folder / MANIFEST, *filter(None, (one.path for one in camera.segments))]
        problem = self._problem(span, lens)

        def solve() -> StoredPath:
            path, warnings = self._solve(recorded, problem, f"Tracking camera {camera.number}")
            return StoredPath.of(path, [*read_faults, *warnings])

        # A file that could not be read, as on a drive that was unplugged, may be whole the next time.
        path = self._path(key_of(camera.number, file_stamps(files), problem), solve, lambda: not read_faults)
        return path.later_by(recorded.shift_ns - clip.shift_ns)

    def clip_path(self, file: VideoFile, lens: LensReading | None) -> CameraPath:
        """Solves a whole --clip on its own clock, because it may show the anchor only before or after the take."""
        problem = self._problem((0, file.duration_ns), lens)

        def solve() -> StoredPath:
            path, warnings = self._solve(ExternalClip(file), problem, "Tracking the clip")
            return StoredPath.of(path, [*warnings, *filter(None, [file.damage_warning])])

        return self._path(key_of(file_stamps([file.path]), problem), solve, lambda: not file.damage_warning)

    def _path(self, key: str, solve: Callable[[], StoredPath], is_lasting: Callable[[], bool]) -> CameraPath:
        def load() -> tuple[CameraPath, list[str]]:
            stored = cached(key, StoredPath, solve, is_lasting=is_lasting)
            return stored.opened(), stored.warnings

        path, warnings = self._memo.get("path", key, load)
        for text in warnings:
            self._callbacks.warn(text)
        return path

    def _problem(self, span: tuple[int, int], lens: LensReading | None) -> _Problem:
        take, options = self._take, self._options
        is_chosen = options.board is not None or options.print_scale is not None
        return _Problem(
            span=span,
            anchor=self.anchor,
            lens=lens and replace(lens, source=readable(lens.source)),
            is_on_wall=take.is_anchor_on_wall if options.is_anchor_on_wall is None else options.is_anchor_on_wall,
            logs_markers=take.ever_hides_anchor if options.hide_anchor is None else options.hide_anchor,
            measures_look=options.has_camera_look,
            is_other_anchor=is_chosen and self.anchor is not take.files.anchor,
            # With the take's board lost, the default anchor is only a guess, and the live poses are not.
            prefers_live_poses=not is_chosen and take.files.anchor is None,
        )

    def _solve(self, clip: SourceClip, problem: _Problem, step: str) -> tuple[CameraPath, list[str]]:
        (first_ns, last_ns), warnings = problem.span, []
        progress = partial(self._callbacks.progress, step)

        def warn(text: str) -> None:
            for live, instead in RENDER_ADVICE.items():
                text = text.replace(live, instead)
            warnings.append(text)
            self._callbacks.warn(text)  # at once, so that the user can stop a long solve

        path = solve_path(
            clip,
            problem.span,
            problem.anchor,
            given=problem.lens,
            is_on_wall=problem.is_on_wall,
            logs_markers=problem.logs_markers,
            measures_look=problem.measures_look,
            warn=warn,
            on_frame=lambda t_ns: progress((t_ns - first_ns) / max(last_ns - first_ns, 1)),
        )
        if not (problem.is_other_anchor and next(path.located(), None)):
            fill_from_live(path, clip, is_on_wall=problem.is_on_wall, everywhere=problem.prefers_live_poses)
        add_xr_poses(path, clip)
        locate_lead_in(
            path,
            clip,
            problem.anchor,
            from_ns=first_ns,
            is_on_wall=problem.is_on_wall,
            on_chunk=partial(progress, 1.0),
        )
        return path, warnings
