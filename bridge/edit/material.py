"""Gathers what a render is made from: the footage, located, and the beats of the video to be."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction

from nreal_observer.bridge.edit.canvas import Size
from nreal_observer.bridge.edit.live_poses import fill_from_live
from nreal_observer.bridge.edit.locating import CameraPath, locate_reel
from nreal_observer.bridge.edit.options import RenderOptions, chosen
from nreal_observer.bridge.edit.reels import ClipReel, Reel, TakeReel
from nreal_observer.bridge.edit.setting import anchor_for
from nreal_observer.bridge.edit.sync import synced
from nreal_observer.bridge.outputs.sound_selection import select_sounds
from nreal_observer.bridge.take.reader import Take
from nreal_observer.bridge.take.records import WEARER
from nreal_observer.calibration.errors import UserError
from nreal_observer.calibration.lens_files import read_lens
from nreal_observer.calibration.tracking.solve import Located
from nreal_observer.calibration.units import MILLISECOND, SECOND
from nreal_observer.devices.cameras.camera import Sound, plausible_rate
from nreal_observer.devices.cameras.tracks import running_rate
from nreal_observer.devices.cameras.video_file import VideoFile

TORN_NS = 700 * MILLISECOND  # the most of its end that a killed video lacks
CLIP = -1  # its number among the cameras
MARGIN_NS = 5 * SECOND  # tracked before and after a part of a take, for what the tracker learns there
# The tracker's notes are worded for a live shoot, and a render cannot follow that advice.
RENDER_ADVICE = {
    "Walk a few steps round the anchor.": "If you have its lens file, give it with --lens.",
    "It is being solved again; walk a few steps round the anchor.": "It is solved again, or give --lens.",
    "Align the glasses with it again.": "If the content is out of place from then on, correct it with --nudge.",
}


@dataclass(frozen=True)
class Listener:
    warn: Callable[[str], None]
    tell: Callable[[str], None]
    progress: Callable[[str, float], None]  # the step, and its share done


class Material:
    def __init__(self, take: Take, options: RenderOptions, listener: Listener) -> None:
        self.take = take
        self._options = options
        self._listener = listener
        self._anchor = anchor_for(take, options)
        self._lenses = {camera: read_lens(spec) for camera, spec in options.lenses.items()}
        self._check_cameras()
        self._opening = take.cut_at(take.start_ns + MILLISECOND).camera or 1
        own = self._own = self._own_reels()
        self.reels: dict[int, Reel] = dict(own)
        self.paths: dict[int, CameraPath] = {}
        self._whole_clip: CameraPath | None = None
        self.rate, span = self._rate(), (take.start_ns, take.last_beat_ns)
        if options.clip:
            self.rate, span = self._add_clip(VideoFile(options.clip), list(own.values()))
        self.beats_ns = self._beats(*span)
        self.size = self._size()

    @property
    def beat_ns(self) -> float:
        return float(SECOND / self.rate)

    @property
    def is_stereo(self) -> bool:
        return any(reel.is_stereo for reel in self._reels_with_sound())

    def sounds(self) -> Iterator[Sound] | None:
        """A clip's own sound, or else that of the lowest-numbered camera which has sound at each moment."""
        reels = self._reels_with_sound()
        if len(reels) == 1:
            return reels[0].sounds()
        return select_sounds([reel.sounds() for reel in reels]) if reels else None

    def recorded_times(self, camera: int) -> list[int]:
        """Of the frames that the take should hold, whether or not they can be decoded."""
        return self._own[camera].frame_times() if camera in self._own else []

    def cut_at(self, t_ns: int) -> tuple[int, bool]:
        """The camera, and whether the wearer's view is inset."""
        options, cut = self._options, self.take.cut_at(t_ns + MILLISECOND)
        camera = CLIP if options.clip else cut.camera if options.camera is None else options.camera
        return camera, cut.inset if options.inset is None else options.inset

    def locate(self) -> None:
        used = sorted({self.cut_at(t_ns)[0] for t_ns in self.beats_ns} - {WEARER, *self.paths})
        whole = (self.take.start_ns - SECOND, self.take.end_ns + SECOND)
        part = (max(self.beats_ns[0] - MARGIN_NS, whole[0]), min(self.beats_ns[-1] + MARGIN_NS, whole[1]))
        for camera in used:
            if camera == CLIP:
                self.paths[CLIP] = self._clip_path()
                continue
            self.paths[camera] = self._locate(camera, self.reels[camera], part)
            if part != whole and not self._is_located_throughout(camera):
                # The anchor may be in view only far from this part, as with a tripod.
                self.paths[camera] = self._locate(camera, self.reels[camera], whole)
        if self.take.is_cut_short:
            self._drop_torn_end()

    def _reels_with_sound(self) -> list[Reel]:
        reels = [reel for _, reel in sorted(self.reels.items()) if reel.has_sound]
        return reels[:1] if reels and reels[0] is self.reels.get(CLIP) else reels

    def _is_located_throughout(self, camera: int) -> bool:
        on_air_ns = (t_ns for t_ns in self.beats_ns if self.cut_at(t_ns)[0] == camera)
        return all(isinstance(self.paths[camera].at(t_ns), Located) for t_ns in on_air_ns)

    def _clip_path(self) -> CameraPath:
        clip = self.reels[CLIP]
        assert isinstance(clip, ClipReel)
        path = self._locate_clip(clip.file)
        glimpses = {t_ns + clip.first_ns: rgb for t_ns, rgb in path.glimpses.items()}
        return replace(path, times_ns=[t_ns + clip.first_ns for t_ns in path.times_ns], glimpses=glimpses)

    def _locate_clip(self, file: VideoFile) -> CameraPath:
        """All of it, on its own clock, as it may show the anchor only before or after the take."""
        if self._whole_clip is None:
            self._whole_clip = self._locate(CLIP, ClipReel(file), (0, file.duration_ns))
            if file.complaint:
                self._listener.warn(file.complaint)
        return self._whole_clip

    def _drop_torn_end(self) -> None:
        """A kill leaves the log a little ahead of the video. The render ends there, rather than freeze."""
        camera = self.cut_at(self.beats_ns[-1])[0]
        if camera in self._own and (read_ns := self.paths[camera].times_ns):
            last_ns = [t_ns for t_ns in self._own[camera].frame_times() if t_ns > self.take.end_ns - TORN_NS]
            torn_ns = min(set(last_ns) - set(read_ns[-2 * len(last_ns) :]), default=math.inf)
            self.beats_ns = [t_ns for t_ns in self.beats_ns if t_ns < torn_ns - self.beat_ns / 2] or self.beats_ns

    def _check_cameras(self) -> None:
        options, count = self._options, len(self.take.cameras)
        named = {"--camera": [options.camera or None], "--lens": options.lenses, "--delay": options.delays_ms}
        for option, numbers in named.items():
            if strangers := [number for number in numbers if number is not None and number not in self.take.cameras]:
                raise UserError(f"{option} names camera {strangers[0]}, and the take has {count}. See 'info'.")
        if not count:
            raise UserError(f"{self.take.folder}: its manifest lists no camera, so it is damaged. Restore a copy.")

    def _own_reels(self) -> dict[int, TakeReel]:
        """The opening camera keeps its place on the timeline, and corrected delays move the others against it."""
        cameras, delays_ns = self.take.cameras, {}
        for number, camera in cameras.items():
            delay_ms = chosen(self._options.delays_ms, number)
            delays_ns[number] = camera.delay_ns if delay_ms is None else round(delay_ms * MILLISECOND)
        offset_ns, warn = cameras[self._opening].shift_ns - delays_ns[self._opening], self._listener.warn
        return {n: TakeReel(self.take, camera, delays_ns[n], offset_ns, warn) for n, camera in cameras.items()}

    def _rate(self) -> Fraction:
        """The video's is that of the camera that opened it. Another, chosen alone, keeps its own."""
        rate, camera = self.take.manifest.frame_rate, self._options.camera
        if not camera or camera == self._opening:
            return rate
        own = running_rate([t_ns / SECOND for t_ns in self.take.cameras[camera].frame_times()])
        return plausible_rate(own, rate) if own and abs(own / rate - 1) > 0.1 else rate

    def _locate(self, camera: int, reel: Reel, span: tuple[int, int]) -> CameraPath:
        step = "Tracking the clip" if camera == CLIP else f"Tracking camera {camera}"

        def on_picture(t_ns: int) -> None:
            self._listener.progress(step, (t_ns - span[0]) / max(span[1] - span[0], 1))

        def note(text: str) -> None:
            for live, instead in RENDER_ADVICE.items():
                text = text.replace(live, instead)
            self._listener.warn(text)

        path = locate_reel(reel, span, self._anchor, chosen(self._lenses, camera), note, on_picture)
        if not (self._options.board and next(path.located(), None)):  # the live poses are of the other anchor
            # With the take's board lost, the default anchor is only a guess, and the live poses are not.
            fill_from_live(path, reel, everywhere=not self._options.board and self.take.files.anchor is None)
        return path

    def _add_clip(self, file: VideoFile, reels: list[TakeReel]) -> tuple[Fraction, tuple[int, int]]:
        take, how, clip = self.take, self._options.sync, ClipReel(file)
        if isinstance(how, str):
            clip = synced(clip, reels, how, lambda: self._locate_clip(file), self._listener.tell)
        else:
            clip = ClipReel(file, take.start_ns + round(how * SECOND), reels[0].scene_offset_ns)
        self.reels[CLIP] = clip
        beat_ns = SECOND / file.rate
        skipped = max(-((clip.first_ns - take.start_ns + MILLISECOND) // beat_ns), 0)
        first_ns = clip.first_ns + round(skipped * beat_ns)
        last_ns = min(clip.first_ns + file.duration_ns - round(beat_ns), take.end_ns)
        if last_ns < first_ns:
            raise UserError(f"{file.path}: lies wholly outside the take's {take.seconds:.1f} s. Check --sync.")
        return file.rate, (first_ns, last_ns)

    def _beats(self, first_ns: int, last_ns: int) -> list[int]:
        """--start and --end count from the take's first frame."""
        options, beat_ns, zero_ns = self._options, self.beat_ns, self.take.start_ns - MILLISECOND
        from_ns = zero_ns + options.start_s * SECOND if options.start_s else first_ns
        until_ns = float("inf") if options.end_s is None else zero_ns + options.end_s * SECOND
        every = (first_ns + round(index * beat_ns) for index in range(round((last_ns - first_ns) / beat_ns) + 1))
        if beats_ns := [t_ns for t_ns in every if from_ns <= t_ns < until_ns]:
            return beats_ns
        raise UserError(f"--start and --end leave no frame. The take is {self.take.seconds:.2f} s long.")

    def _recorded_size(self) -> Size:
        """Where pixels are not square, the first release's manifest has the size at which they are stored."""
        reel, take = self._own[self._opening], self.take
        first = (
            None if reel.camera.has_square_pixels else next(reel.pictures(take.start_ns - SECOND, take.end_ns), None)
        )
        return (first.rgb.shape[1], first.rgb.shape[0]) if first else take.manifest.size

    def _size(self) -> Size:
        camera = CLIP if self._options.clip else self._options.camera
        if not camera:
            return self._recorded_size()
        first = next(self.reels[camera].pictures(self.beats_ns[0] - SECOND, self.beats_ns[-1] + SECOND), None)
        if first is None:
            raise UserError(f"--camera {camera} has no picture in that part of the take. See 'info'.")
        return first.rgb.shape[1], first.rgb.shape[0]
