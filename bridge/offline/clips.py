"""Puts footage on the take's timeline: that of one of its own cameras, or a clip that was filmed separately."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from msgspec import structs

from nreal_observer.bridge.encoding.mp4 import SLACK
from nreal_observer.bridge.take import footage
from nreal_observer.bridge.take.damage import MAX_TIME_NS, MIN_TIME_NS
from nreal_observer.bridge.take.index import CameraIndex, is_valid_lens
from nreal_observer.bridge.take.reader import Take
from nreal_observer.bridge.take.records import LensUsed, MotionSensed, Tracked, XrTracked
from nreal_observer.calibration.geometry.pose import checked_pose
from nreal_observer.devices.media.frames import CameraFrame, Sound
from nreal_observer.devices.media.video_file import VideoFile


@dataclass(frozen=True)
class TakeClip:
    """The footage of one of the take's own cameras, with a delay that the user may have corrected."""

    take: Take
    camera: CameraIndex
    delay_ns: int
    scene_offset_ns: int  # a frame's time plus this is the time of the world that the frame shows
    warn: Callable[[str], None]

    @property
    def has_sound(self) -> bool:
        return self.camera.has_sound

    @property
    def is_stereo(self) -> bool:
        return self.camera.is_stereo

    @property
    def shift_ns(self) -> int:
        return self.delay_ns + self.scene_offset_ns

    def frame_times(self) -> list[int]:
        """Returns the times of the frames that were recorded, whether or not they can still be decoded."""
        return [t_ns + self.camera.shift_ns - self.shift_ns for t_ns in self.camera.frame_times()]

    def frames(self, from_ns: int, until_ns: int) -> Iterator[CameraFrame]:
        shift_ns = self.shift_ns
        for frame in footage.read_frames(self.camera, from_ns + shift_ns, until_ns + shift_ns, self.warn):
            yield replace(frame, t_ns=frame.t_ns - shift_ns)

    def sounds(self) -> Iterator[Sound]:
        camera = self.camera
        for sound in footage.read_sounds(camera):
            # A microphone's sound was stamped later by the delay in use then, so a corrected delay moves it.
            later_ns = self.delay_ns - camera.delay_at(sound.t_ns) if camera.has_microphone else 0
            yield replace(sound, t_ns=sound.t_ns + later_ns - self.shift_ns)

    def lenses(self) -> list[LensUsed]:
        """Returns the lenses that were used live."""
        lenses = [used.earlier_by(self.shift_ns) for used in self.camera.lenses]
        if self.camera.has_square_pixels or not (first := next(self.frames(MIN_TIME_NS, MAX_TIME_NS), None)):
            return lenses
        return [_for_square_pixels(used, *first.size) for used in lenses]

    def tracked(self) -> Iterator[Tracked]:
        """Yields the camera's poses as they were tracked live."""
        return (one.earlier_by(self.shift_ns) for one in self.take.tracked(self.camera.number))

    def motion(self) -> Iterator[MotionSensed]:
        """Yields the readings of a phone's motion sensors."""
        if self.camera.has_motion:
            yield from (one.earlier_by(self.shift_ns) for one in self.take.records_of(self.camera.number, MotionSensed))

    def xr_tracked(self) -> Iterator[XrTracked]:
        """Yields a phone's own poses and lens."""
        for one in self.take.records_of(self.camera.number, XrTracked) if self.camera.has_xr_poses else ():
            pose = one.pose and one.pose.world_from_camera
            if is_valid_lens(one.lens) and (pose is None or checked_pose((*pose.position, *pose.rotation))):
                yield one.earlier_by(self.shift_ns)


@dataclass(frozen=True)
class ExternalClip:
    """A video file that was filmed separately. Its first frame is at `first_ns`, and it has no live lens or poses."""

    file: VideoFile
    first_ns: int = 0
    scene_offset_ns: int = 0

    @property
    def has_sound(self) -> bool:
        return self.file.has_sound

    @property
    def is_stereo(self) -> bool:
        return self.file.is_stereo

    def frames(self, from_ns: int, until_ns: int) -> Iterator[CameraFrame]:
        for frame in self.file.pictures(max(from_ns - self.first_ns, 0)):
            if frame.t_ns + self.first_ns > until_ns:
                return
            yield replace(frame, t_ns=frame.t_ns + self.first_ns)

    def sounds(self) -> Iterator[Sound]:
        return (replace(sound, t_ns=sound.t_ns + self.first_ns) for sound in self.file.sounds())

    def lenses(self) -> list[LensUsed]:
        return []

    def tracked(self) -> Iterator[Tracked]:
        return iter(())

    def motion(self) -> Iterator[MotionSensed]:
        return iter(())

    def xr_tracked(self) -> Iterator[XrTracked]:
        return iter(())


SourceClip = TakeClip | ExternalClip  # footage that a render can draw on, with all its times on the take's timeline


def frames_with_sensors(clip: SourceClip, from_ns: int, until_ns: int) -> Iterator[CameraFrame]:
    """Yields a clip's frames with their motion samples. Those of a frame that is missing go with the next one."""
    motion = (one for one in clip.motion() if one.t_ns >= from_ns)
    upcoming = next(motion, None)
    for frame in clip.frames(from_ns, until_ns):
        samples = []
        while upcoming and upcoming.t_ns <= frame.t_ns:
            samples += upcoming.samples()
            upcoming = next(motion, None)
        yield replace(frame, sensors=tuple(samples))


class FrameSelector:
    """Chooses which of a clip's frames fills each frame of the output, by the same rule as the live recorder."""

    def __init__(self, clip: SourceClip, times_ns: list[int], period_ns: float) -> None:
        self._clip = clip
        self._times_ns = times_ns
        self._slack_ns = SLACK * period_ns
        self._frames: Iterator[CameraFrame] | None = None
        self._current: CameraFrame | None = None
        self._upcoming: CameraFrame | None = None

    def frame_at(self, t_ns: int) -> CameraFrame | None:
        """Returns the frame for this time, which must rise from call to call. A repeated frame is the same object."""
        times_ns, slack_ns = self._times_ns, self._slack_ns
        if self._frames is None and times_ns:
            earlier = [own_ns for own_ns in times_ns if own_ns <= t_ns + slack_ns / 2]
            self._frames = self._clip.frames(earlier[-1] if earlier else times_ns[0], times_ns[-1])
            self._current, self._upcoming = next(self._frames, None), next(self._frames, None)
            return self._current
        has_moved = False
        while self._frames and self._current and self._upcoming and self._upcoming.t_ns <= t_ns + slack_ns:
            if has_moved and self._current.t_ns >= t_ns - slack_ns:
                break
            self._current, self._upcoming, has_moved = self._upcoming, next(self._frames, None), True
        return self._current


def _for_square_pixels(used: LensUsed, width: int, height: int) -> LensUsed:
    """Fits a lens to the stretched frames. One that the first release solved for the stored size becomes unknown."""
    is_known = used.is_known and used.lens.has_shape_of(width, height)
    return structs.replace(used, lens=used.lens.resized(width, height), is_known=is_known)
