"""Plans a render in time: its frames, its cuts, and the clips and camera paths that fill them."""

import math
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from functools import partial
from pathlib import Path

from nreal_observer.bridge.encoding.sound_selection import select_sounds
from nreal_observer.bridge.offline.camera_path import CameraPath
from nreal_observer.bridge.offline.canvas import Size
from nreal_observer.bridge.offline.clips import ExternalClip, FrameSelector, SourceClip, TakeClip
from nreal_observer.bridge.offline.memo import Memo
from nreal_observer.bridge.offline.options import RenderCallbacks, RenderOptions, option_for
from nreal_observer.bridge.offline.solver import PathSolver
from nreal_observer.bridge.offline.sync import sync_clip
from nreal_observer.bridge.scene.files import stamp_of
from nreal_observer.bridge.take.app_streams import has_app_sound, read_app_sounds
from nreal_observer.bridge.take.reader import Take
from nreal_observer.bridge.take.records import WEARER, AppStream
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.calibration.delay.results import MAX_DELAY_MS
from nreal_observer.calibration.lens_files.reader import read_lens
from nreal_observer.calibration.markers.pnp import Located
from nreal_observer.devices.media.frames import Sound, plausible_rate
from nreal_observer.devices.media.tracks import running_rate
from nreal_observer.devices.media.video_file import VideoFile

MAX_LOST_END_NS = 700 * MILLISECOND  # the most that a kill cuts from the end of a video
CLIP = -1  # the camera number of a --clip
MARGIN_NS = 5 * SECOND  # this much is tracked before and after a part of a take, as the tracker learns from it
MIN_SAVING_NS = 30 * SECOND  # a part that is less than this shorter is not solved alone, as the whole is often cached


class RenderTimeline:
    """The times of a render's frames, and for each of them the camera, its clip and its solved path."""

    def __init__(
        self, take: Take, options: RenderOptions, callbacks: RenderCallbacks, memo: Memo | None = None
    ) -> None:
        self.take = take
        self._options = options
        self._callbacks = callbacks
        self._memo = memo or Memo()
        self._solver = PathSolver(take, options, callbacks, self._memo)
        self.anchor = self._solver.anchor
        self._lenses = {camera: read_lens(spec) for camera, spec in options.lenses.items()}
        self._check_cameras()
        self._first_camera = take.cut_at(take.start_ns + MILLISECOND).leader
        own = self._take_clips = self._open_take_clips()
        self.clips: dict[int, SourceClip] = dict(own)
        self._paths: dict[int, CameraPath] = {}
        self.rate = self._memo.get("rate", options.camera, self._rate)
        span = (take.start_ns, take.last_frame_ns)
        if options.clip:
            self.rate, span = self._add_clip(options.clip, list(own.values()))
        count = round((span[1] - span[0]) / (period_ns := self.period_ns)) + 1
        every_ns = [span[0] + round(index * period_ns) for index in range(count)]
        self.frame_times_ns = self._trimmed(every_ns)
        self._whole = (take.start_ns - SECOND, take.end_ns + SECOND)
        self._span = first_ns, last_ns = self._span_to_solve()
        # These are the frames of the render, and those round them that are solved too.
        self.solved_times_ns = [t_ns for t_ns in every_ns if first_ns <= t_ns <= last_ns]
        has_own_size = options.clip or options.camera
        footage = (
            (options.camera, options.clip and stamp_of(options.clip), self.frame_times_ns[0]) if has_own_size else ()
        )
        self.size = self._memo.get("size", footage, self._size)

    @property
    def content_span(self) -> tuple[int, int]:
        """The span of scene time that the solved frames show, whatever delay is chosen."""
        slack_ns = 2 * MAX_DELAY_MS * MILLISECOND
        return self._span[0] - slack_ns, self._span[1] + slack_ns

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

    def headset_at(self, t_ns: int) -> str | None:
        """Returns the headset whose content is shown and heard, or None for all."""
        options = self._options
        headset = options.only_headset if options.headset else self.take.cut_at(t_ns + MILLISECOND).headset
        return None if headset in options.without_headsets else headset

    def locate(self, *, beyond_trim: bool = False) -> None:
        """Solves the path of each camera that is shown. This is slow, unless the paths are cached."""
        times_ns = self.solved_times_ns if beyond_trim else self.frame_times_ns
        for camera in sorted({self.cut_at(t_ns)[0] for t_ns in times_ns} - {WEARER, *self._paths}):
            clip, lens = self.clips[camera], option_for(self._lenses, camera)
            if isinstance(clip, ExternalClip):
                self._paths[camera] = self._solver.clip_path(clip.file, lens).later_by(clip.first_ns)
                continue
            self._paths[camera] = self._solver.camera_path(clip, lens, self._span)
            if self._span != self._whole and not self._is_located_throughout(camera):
                # The anchor may be in view only far from this part, as with a tripod.
                self._paths[camera] = self._solver.camera_path(clip, lens, self._whole)
        if self.take.is_cut_short:
            self._drop_lost_end()

    def _span_to_solve(self) -> tuple[int, int]:
        (first_ns, last_ns), times_ns = self._whole, self.frame_times_ns
        part = (max(times_ns[0] - MARGIN_NS, first_ns), min(times_ns[-1] + MARGIN_NS, last_ns))
        saves_time = (last_ns - first_ns) - (part[1] - part[0]) >= MIN_SAVING_NS
        return part if saves_time and not self._options.solves_whole_take else self._whole

    def _clips_with_sound(self) -> list[SourceClip]:
        clips = [clip for _, clip in sorted(self.clips.items()) if clip.has_sound]
        return clips[:1] if clips and clips[0] is self.clips.get(CLIP) else clips

    def _apps_with_sound(self) -> list[AppStream]:
        options = self._options
        shown = (one for one in self.take.app_streams if one.headset not in options.without_headsets)
        shown = (one for one in shown if options.only_headset in (None, one.headset))
        return [stream for stream in shown if has_app_sound(self.take.folder, stream)]

    def _app_sounds(self, stream: AppStream) -> Iterator[Sound]:
        offset_ns = self.scene_time(self._first_camera, 0)
        for sound in read_app_sounds(self.take.folder, stream):
            if self.headset_at(sound.t_ns - offset_ns) in (None, stream.headset):
                yield replace(sound, t_ns=sound.t_ns - offset_ns)

    def _is_located_throughout(self, camera: int) -> bool:
        on_air_ns = (t_ns for t_ns in self.frame_times_ns if self.cut_at(t_ns)[0] == camera)
        return all(isinstance(self._paths[camera].at(t_ns), Located) for t_ns in on_air_ns)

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

    def _add_clip(self, path: Path, clips: list[TakeClip]) -> tuple[Fraction, tuple[int, int]]:
        take, how, stamp = self.take, self._options.sync, (path, stamp_of(path))
        file, lens = self._memo.get("clip", stamp, partial(VideoFile, path)), option_for(self._lenses, CLIP)
        if file.duration_ns * file.rate < 1.5 * SECOND:
            raise UserError(f"{file.path}: is a single picture, and a clip must be a video. Choose another file.")
        if isinstance(how, str):
            path_of_clip, inform = partial(self._solver.clip_path, file, lens), self._callbacks.inform
            sync = partial(sync_clip, ExternalClip(file), clips, how, path_of_clip=path_of_clip, inform=inform)
            clip = self._memo.get("sync", (stamp, how, lens, self._options.delays_ms), sync)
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

    def _trimmed(self, times_ns: list[int]) -> list[int]:
        """Returns the times of the output's frames. --start and --end count from the take's first frame."""
        options, zero_ns = self._options, self.take.start_ns - MILLISECOND
        from_ns = zero_ns + options.start_s * SECOND if options.start_s else -math.inf
        until_ns = math.inf if options.end_s is None else zero_ns + options.end_s * SECOND
        if frame_times_ns := [t_ns for t_ns in times_ns if from_ns <= t_ns < until_ns]:
            return frame_times_ns
        first_s, last_s = ((t_ns - self.take.start_ns) / SECOND for t_ns in (times_ns[0], times_ns[-1]))
        there = f"The clip covers only {first_s:.2f} s to {last_s:.2f} s of the take."
        there = there if options.clip else f"The take is {self.take.seconds:.2f} s long."
        raise UserError(f"The start and the end leave no frame. {there}")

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
