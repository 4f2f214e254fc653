"""Plans a render in time: its frames, its cuts, and the clips and camera paths that fill them."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial

from nreal_observer.bridge.encoding.sound_selection import select_sounds
from nreal_observer.bridge.offline.camera_path import CameraPath, add_xr_poses, fill_from_live, solve_path
from nreal_observer.bridge.offline.canvas import Size
from nreal_observer.bridge.offline.clips import ExternalClip, FrameSelector, SourceClip, TakeClip
from nreal_observer.bridge.offline.lead_in import locate_lead_in
from nreal_observer.bridge.offline.options import RenderOptions, option_for
from nreal_observer.bridge.offline.overrides import anchor_for
from nreal_observer.bridge.offline.sync import sync_clip
from nreal_observer.bridge.take.app_streams import has_app_sound, read_app_sounds
from nreal_observer.bridge.take.reader import Take
from nreal_observer.bridge.take.records import WEARER, AppStream
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.calibration.lens_files.reader import read_lens
from nreal_observer.calibration.markers.pnp import Located
from nreal_observer.devices.media.frames import Sound, plausible_rate
from nreal_observer.devices.media.tracks import running_rate
from nreal_observer.devices.media.video_file import VideoFile

MAX_LOST_END_NS = 700 * MILLISECOND  # the most that a kill cuts from the end of a video
CLIP = -1  # the camera number of a --clip
MARGIN_NS = 5 * SECOND  # this much is tracked before and after a part of a take, as the tracker learns from it
# The tracker's notes are worded for a live shoot, and a render cannot follow that advice.
RENDER_ADVICE = {
    "Walk a few steps round the anchor.": "If you have its lens file, give it with --lens.",
    "It is being solved again; walk a few steps round the anchor.": "It is solved again, or give --lens.",
    "Align the glasses with it again.": "If the content is out of place from then on, correct it with --nudge.",
}


@dataclass(frozen=True)
class RenderCallbacks:
    """The functions through which a render gives its warnings, notes and progress."""

    warn: Callable[[str], None]
    inform: Callable[[str], None]
    progress: Callable[[str, float], None]  # the step, and its share done


class RenderTimeline:
    """The times of a render's frames, and for each of them the camera, its clip and its solved path."""

    def __init__(self, take: Take, options: RenderOptions, callbacks: RenderCallbacks) -> None:
        self.take = take
        self._options = options
        self._callbacks = callbacks
        self.anchor = anchor_for(take, options, callbacks.warn)
        self._lenses = {camera: read_lens(spec) for camera, spec in options.lenses.items()}
        self._check_cameras()
        self._first_camera = take.cut_at(take.start_ns + MILLISECOND).leader
        own = self._take_clips = self._open_take_clips()
        self.clips: dict[int, SourceClip] = dict(own)
        self._paths: dict[int, CameraPath] = {}
        self._external_path: CameraPath | None = None
        self.rate, span = self._rate(), (take.start_ns, take.last_frame_ns)
        if options.clip:
            self.rate, span = self._add_clip(VideoFile(options.clip), list(own.values()))
        self.frame_times_ns = self._frame_times(*span)
        self.size = self._size()

    @property
    def period_ns(self) -> float:
        return float(SECOND / self.rate)

    @property
    def is_microphone_stereo(self) -> bool:
        return any(clip.is_stereo for clip in self._clips_with_sound())

    def microphone_sounds(self) -> Iterator[Sound] | None:
        """Returns a --clip's sound, or else at each time that of the first camera that has any then."""
        if not (clips := self._clips_with_sound()):
            return None
        return clips[0].sounds() if len(clips) == 1 else select_sounds([clip.sounds() for clip in clips])

    def app_sounds(self) -> list[Iterator[Sound]]:
        """Returns the own sound of each app whose content is shown."""
        return list(map(self._app_sounds, self._apps_with_sound()))

    @property
    def began_ns(self) -> int:
        """When the take's first frame reached the service, which is the camera's delay after the time that it shows."""
        return self.take.start_ns + max(self.take.cameras[self._first_camera].delay_at(self.take.start_ns), 0)

    def scene_time(self, camera: int, t_ns: int) -> int:
        """Returns the time of the world that a camera's frame shows. The wearer's view goes by the first camera."""
        return t_ns + self.clips[camera or 1].scene_offset_ns

    def path_of(self, camera: int) -> CameraPath:
        """Returns a camera's path, once `locate` has run. The path of the wearer's view is empty."""
        return self._paths.get(camera) or CameraPath()

    def frame_selector(self, camera: int) -> FrameSelector:
        return FrameSelector(self.clips[camera or 1], self.path_of(camera).times_ns, self.period_ns)

    def recorded_times(self, camera: int) -> list[int]:
        """Returns the times of the frames that the take should hold, whether or not they can be decoded."""
        return self._take_clips[camera].frame_times() if camera in self._take_clips else []

    def cut_at(self, t_ns: int) -> tuple[int, bool]:
        """Returns the camera that is shown, and whether the wearer's view is inset."""
        options, cut = self._options, self.take.cut_at(t_ns + MILLISECOND)
        camera = CLIP if options.clip else cut.camera if options.camera is None else options.camera
        return camera, cut.inset if options.inset is None else options.inset

    def locate(self) -> None:
        """Solves the path of each camera that is shown. This is slow."""
        used = sorted({self.cut_at(t_ns)[0] for t_ns in self.frame_times_ns} - {WEARER, *self._paths})
        whole = (self.take.start_ns - SECOND, self.take.end_ns + SECOND)
        part = (max(self.frame_times_ns[0] - MARGIN_NS, whole[0]), min(self.frame_times_ns[-1] + MARGIN_NS, whole[1]))
        for camera in used:
            if camera == CLIP:
                self._paths[CLIP] = self._clip_path()
                continue
            self._paths[camera] = self._locate(camera, self.clips[camera], part)
            if part != whole and not self._is_located_throughout(camera):
                # The anchor may be in view only far from this part, as with a tripod.
                self._paths[camera] = self._locate(camera, self.clips[camera], whole)
        if self.take.is_cut_short:
            self._drop_lost_end()

    def _clips_with_sound(self) -> list[SourceClip]:
        clips = [clip for _, clip in sorted(self.clips.items()) if clip.has_sound]
        return clips[:1] if clips and clips[0] is self.clips.get(CLIP) else clips

    def _apps_with_sound(self) -> list[AppStream]:
        shown = (one for one in self.take.app_streams if one.headset not in self._options.without_headsets)
        return [stream for stream in shown if has_app_sound(self.take.folder, stream)]

    def _app_sounds(self, stream: AppStream) -> Iterator[Sound]:
        offset_ns = self.scene_time(self._first_camera, 0)
        return (replace(sound, t_ns=sound.t_ns - offset_ns) for sound in read_app_sounds(self.take.folder, stream))

    def _is_located_throughout(self, camera: int) -> bool:
        on_air_ns = (t_ns for t_ns in self.frame_times_ns if self.cut_at(t_ns)[0] == camera)
        return all(isinstance(self._paths[camera].at(t_ns), Located) for t_ns in on_air_ns)

    def _clip_path(self) -> CameraPath:
        clip = self.clips[CLIP]
        assert isinstance(clip, ExternalClip)
        path = self._locate_clip(clip.file)
        thumbnails = {t_ns + clip.first_ns: rgb for t_ns, rgb in path.thumbnails.items()}
        return replace(path, times_ns=[t_ns + clip.first_ns for t_ns in path.times_ns], thumbnails=thumbnails)

    def _locate_clip(self, file: VideoFile) -> CameraPath:
        """Solves a whole --clip on its own clock, because it may show the anchor only before or after the take."""
        if self._external_path is None:
            self._external_path = self._locate(CLIP, ExternalClip(file), (0, file.duration_ns))
            if file.damage_warning:
                self._callbacks.warn(file.damage_warning)
        return self._external_path

    def _drop_lost_end(self) -> None:
        """Ends the render with the video, so that it does not freeze. A kill leaves the log a little longer."""
        camera = self.cut_at(self.frame_times_ns[-1])[0]
        if camera in self._take_clips and (read_ns := self._paths[camera].times_ns):
            last_ns = [t_ns for t_ns in self.recorded_times(camera) if t_ns > self.take.end_ns - MAX_LOST_END_NS]
            lost_ns = min(set(last_ns) - set(read_ns[-2 * len(last_ns) :]), default=math.inf)
            kept_ns = [t_ns for t_ns in self.frame_times_ns if t_ns < lost_ns - self.period_ns / 2]
            self.frame_times_ns = kept_ns or self.frame_times_ns

    def _check_cameras(self) -> None:
        options, count = self._options, len(self.take.cameras)
        named = {"--camera": [options.camera or None], "--lens": options.lenses, "--delay": options.delays_ms}
        for option, numbers in named.items():
            if unknown := [number for number in numbers if number is not None and number not in self.take.cameras]:
                raise UserError(f"{option} names camera {unknown[0]}, and the take has {count}. See 'info'.")
        if not count:
            raise UserError(f"{self.take.folder}: its manifest lists no camera, so it is damaged. Restore a copy.")

    def _open_take_clips(self) -> dict[int, TakeClip]:
        """Returns a clip for each camera. The first one shown keeps its times, and corrected delays move the others."""
        cameras, delays_ns = self.take.cameras, {}
        for number, camera in cameras.items():
            delay_ms = option_for(self._options.delays_ms, number)
            delays_ns[number] = camera.delay_ns if delay_ms is None else round(delay_ms * MILLISECOND)
        offset_ns, warn = cameras[self._first_camera].shift_ns - delays_ns[self._first_camera], self._callbacks.warn
        return {n: TakeClip(self.take, camera, delays_ns[n], offset_ns, warn) for n, camera in cameras.items()}

    def _rate(self) -> Fraction:
        """Returns the live video's rate. A camera that is chosen alone keeps its own, if that differs clearly."""
        rate, camera = self.take.manifest.frame_rate, self._options.camera
        if not camera or camera == self._first_camera:
            return rate
        own = running_rate([t_ns / SECOND for t_ns in self.take.cameras[camera].frame_times()])
        return plausible_rate(own, rate) if own and abs(own / rate - 1) > 0.1 else rate

    def _locate(self, camera: int, clip: SourceClip, span: tuple[int, int]) -> CameraPath:
        step = "Tracking the clip" if camera == CLIP else f"Tracking camera {camera}"

        def on_frame(t_ns: int) -> None:
            self._callbacks.progress(step, (t_ns - span[0]) / max(span[1] - span[0], 1))

        def warn_with_render_advice(text: str) -> None:
            for live, instead in RENDER_ADVICE.items():
                text = text.replace(live, instead)
            self._callbacks.warn(text)

        lens, chosen = option_for(self._lenses, camera), self._options.is_anchor_on_wall
        is_on_wall, hides = self.take.is_anchor_on_wall if chosen is None else chosen, self._options.hide_anchor
        path = solve_path(
            clip,
            span,
            self.anchor,
            given=lens,
            is_on_wall=is_on_wall,
            logs_markers=self.take.ever_hides_anchor if hides is None else hides,
            measures_look=self._options.has_camera_look,
            warn=warn_with_render_advice,
            on_frame=on_frame,
        )
        is_chosen = self._options.board is not None or self._options.print_scale is not None
        is_other = is_chosen and self.anchor is not self.take.files.anchor
        if not (is_other and next(path.located(), None)):  # the live poses are of the other anchor
            # With the take's board lost, the default anchor is only a guess, and the live poses are not.
            everywhere = not is_chosen and self.take.files.anchor is None
            fill_from_live(path, clip, is_on_wall=is_on_wall, everywhere=everywhere)
        add_xr_poses(path, clip)
        from_ns = span[0] if camera == CLIP else self.frame_times_ns[0]
        locate_lead_in(path, clip, self.anchor, from_ns=from_ns, is_on_wall=is_on_wall)
        return path

    def _add_clip(self, file: VideoFile, clips: list[TakeClip]) -> tuple[Fraction, tuple[int, int]]:
        take, how, clip = self.take, self._options.sync, ExternalClip(file)
        if isinstance(how, str):
            path_of_clip = partial(self._locate_clip, file)
            clip = sync_clip(clip, clips, how, path_of_clip=path_of_clip, inform=self._callbacks.inform)
        else:
            clip = ExternalClip(file, take.start_ns + round(how * SECOND), clips[0].scene_offset_ns)
        self.clips[CLIP] = clip
        period_ns = SECOND / file.rate
        skipped = max(-((clip.first_ns - take.start_ns + MILLISECOND) // period_ns), 0)
        first_ns = clip.first_ns + round(skipped * period_ns)
        last_ns = min(clip.first_ns + file.duration_ns - round(period_ns), take.end_ns)
        if last_ns < first_ns:
            raise UserError(f"{file.path}: lies wholly outside the take's {take.seconds:.1f} s. Check --sync.")
        return file.rate, (first_ns, last_ns)

    def _frame_times(self, first_ns: int, last_ns: int) -> list[int]:
        """Returns the times of the output's frames. --start and --end count from the take's first frame."""
        options, period_ns, zero_ns = self._options, self.period_ns, self.take.start_ns - MILLISECOND
        from_ns = zero_ns + options.start_s * SECOND if options.start_s else first_ns
        until_ns = float("inf") if options.end_s is None else zero_ns + options.end_s * SECOND
        every = (first_ns + round(index * period_ns) for index in range(round((last_ns - first_ns) / period_ns) + 1))
        if frame_times_ns := [t_ns for t_ns in every if from_ns <= t_ns < until_ns]:
            return frame_times_ns
        raise UserError(f"--start and --end leave no frame. The take is {self.take.seconds:.2f} s long.")

    def _size(self) -> Size:
        """Returns the size of the chosen camera's frames, or else that of the live video."""
        take, times_ns = self.take, self.frame_times_ns
        if camera := CLIP if self._options.clip else self._options.camera:
            if first := next(self.clips[camera].frames(times_ns[0] - SECOND, times_ns[-1] + SECOND), None):
                return first.size
            raise UserError(f"--camera {camera} has no picture in that part of the take. See 'info'.")
        # Where pixels are not square, the first release's manifest has the size at which they are stored.
        frames = self.clips[self._first_camera].frames(take.start_ns - SECOND, take.end_ns)
        first = None if take.cameras[self._first_camera].has_square_pixels else next(frames, None)
        return first.size if first else take.manifest.size
