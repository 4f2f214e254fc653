"""Footage on the take's timeline: one of its own cameras, or a clip that was filmed separately."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Protocol

from msgspec import structs

from nreal_observer.bridge.take import footage
from nreal_observer.bridge.take.index import MAX_TIME_NS, CameraIndex
from nreal_observer.bridge.take.reader import Take
from nreal_observer.bridge.take.records import LensUsed, Tracked
from nreal_observer.devices.cameras.camera import Picture, Sound
from nreal_observer.devices.cameras.video_file import VideoFile


class Reel(Protocol):
    @property
    def has_sound(self) -> bool: ...

    @property
    def is_stereo(self) -> bool: ...

    @property
    def scene_offset_ns(self) -> int:
        """Added to a picture's time, it gives the time of the scene that the picture shows."""

    def pictures(self, from_ns: int, until_ns: int) -> Iterator[Picture]: ...

    def sounds(self) -> Iterator[Sound]: ...

    def lenses(self) -> list[LensUsed]:
        """What was used live, if anything was."""

    def tracked(self) -> Iterator[Tracked]: ...


@dataclass(frozen=True)
class TakeReel:
    take: Take
    camera: CameraIndex
    delay_ns: int
    scene_offset_ns: int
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
        return [t_ns + self.camera.shift_ns - self.shift_ns for t_ns in self.camera.frame_times()]

    def pictures(self, from_ns: int, until_ns: int) -> Iterator[Picture]:
        shift_ns = self.shift_ns
        for picture in footage.pictures(self.camera, from_ns + shift_ns, until_ns + shift_ns, self.warn):
            yield replace(picture, t_ns=picture.t_ns - shift_ns)

    def sounds(self) -> Iterator[Sound]:
        camera = self.camera
        for sound in footage.sounds(camera):
            # A microphone's sound was put back by the delay that was believed then.
            later_ns = self.delay_ns - camera.delay_at(sound.t_ns) if camera.has_microphone else 0
            yield replace(sound, t_ns=sound.t_ns + later_ns - self.shift_ns)

    def lenses(self) -> list[LensUsed]:
        lenses = [used.earlier_by(self.shift_ns) for used in self.camera.lenses]
        if self.camera.has_square_pixels or not (first := next(self.pictures(-MAX_TIME_NS, MAX_TIME_NS), None)):
            return lenses
        return [_for_square_pixels(used, first.rgb.shape[1], first.rgb.shape[0]) for used in lenses]

    def tracked(self) -> Iterator[Tracked]:
        return (one.earlier_by(self.shift_ns) for one in self.take.tracked(self.camera.number))


@dataclass(frozen=True)
class ClipReel:
    file: VideoFile
    first_ns: int = 0
    scene_offset_ns: int = 0

    @property
    def has_sound(self) -> bool:
        return self.file.has_sound

    @property
    def is_stereo(self) -> bool:
        return self.file.is_stereo

    def pictures(self, from_ns: int, until_ns: int) -> Iterator[Picture]:
        for picture in self.file.pictures(max(from_ns - self.first_ns, 0)):
            if picture.t_ns + self.first_ns > until_ns:
                return
            yield replace(picture, t_ns=picture.t_ns + self.first_ns)

    def sounds(self) -> Iterator[Sound]:
        return (replace(sound, t_ns=sound.t_ns + self.first_ns) for sound in self.file.sounds())

    def lenses(self) -> list[LensUsed]:
        return []

    def tracked(self) -> Iterator[Tracked]:
        return iter(())


def _for_square_pixels(used: LensUsed, width: int, height: int) -> LensUsed:
    """The first release solved lenses as though every pixel were square. Such a lens is wrong, and is solved again."""
    is_known = used.is_known and used.lens.has_shape_of(width, height)
    return structs.replace(used, lens=used.lens.resized(width, height), is_known=is_known)
