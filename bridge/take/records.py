"""The records of a take's log, beside the feed's entries.

Takes store these for ever. Add a field only at the end and with a default, and never change a tag.
"""

from collections.abc import Iterable
from typing import Self

import msgspec

from nreal_observer.bridge.world.feed import Entry, FeedEntry
from nreal_observer.calibration.geometry.encoder_crop import NO_CROP, EncoderCrop
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.geometry.pose import Pose, Vector
from nreal_observer.calibration.geometry.sensors import SensorSample, XrPose, checked_sample
from nreal_observer.devices.app_view.layers import LayerCodec, LayerHeader, StreamKind

WEARER = 0  # the number of the virtual camera in the wearer's head; real ones count from 1


class Began(Entry, frozen=True, tag="Began"):
    """The time of the recording's first frame, on the timeline. That is a frame's stamp less its camera's delay."""


class Ended(Entry, frozen=True, tag="Ended"):
    """The time of the recording's last frame, and the live video's counts. A killed take lacks this record."""

    repeated: int = 0
    skipped: int = 0
    frames: int = 0  # the live video's length, including repeats of its last frame; 0 if unknown


class Cut(Entry, frozen=True, tag="Cut"):
    """From this time on the timeline, the programme shows this camera."""

    camera: int
    inset: bool = False  # whether the wearer's view is shown in a corner
    headset: str | None = None  # the one whose content is shown and heard; None for all

    @property
    def leader(self) -> int:
        """The camera whose frames clock the programme. The wearer's view is clocked by the first camera."""
        return max(self.camera, 1)


class MatteSwitched(Entry, frozen=True, tag="MatteSwitched"):
    """The dashboard's "People in front" was switched. The new setting holds after this time."""

    is_on: bool


class AnchorHidden(Entry, frozen=True, tag="AnchorHidden"):
    """The dashboard's "Hide anchor" was switched. The new setting holds after this time."""

    is_on: bool


class QualityChanged(Entry, frozen=True, tag="QualityChanged"):
    """The live picture is drawn at this quality from this time on the timeline."""

    level: str
    is_lowered: bool  # because the laptop could not keep up


class SyncMarked(Entry, frozen=True, tag="SyncMarked"):
    """The dashboard began a beep and a flash at this time on our clock, for a camera that films on its own."""


class VideoFailed(Entry, frozen=True, tag="VideoFailed"):
    """The live video could not be written, so the recording ended before the user stopped it."""


class SceneChanged(Entry, frozen=True, tag="SceneChanged"):
    """The scene file or a model was edited. The new scene holds from this time on the timeline."""

    folder: str  # in the take; it holds a scene.toml with its models


class Backup(Entry, frozen=True, tag="Backup"):
    """A second copy of a record that the rest of the take depends on. A reader needs it only after damage."""

    record: bytes  # the body of the earlier record


class FilesStored(Entry, frozen=True, tag="FilesStored"):
    """The CRC-32 of the files other than the log and the videos, by their paths with "/". A later record overrides."""

    checksums: dict[str, int]


class AppStream(Entry, frozen=True, tag="AppStream"):
    """A sender's own pictures and sound are in the files with this number. Time 0 of its sound file is `t_ns`."""

    number: int
    sender: int
    headset: str
    kind: StreamKind


class AppStreamEnded(Entry, frozen=True, tag="AppStreamEnded"):
    """What was written to the files of an `AppStream`. A killed take lacks this record."""

    number: int
    layer_bytes: int
    sound_bytes: int  # 0 if there is no such file


class LayerDrawn(Entry, frozen=True, tag="LayerDrawn"):
    """In an app's file of layers: the time, pose and field of view of one layer."""

    header: LayerHeader


class LayerPicture(Entry, frozen=True, tag="LayerPicture"):
    """In an app's file of layers: one picture, as the app compressed it."""

    codec: LayerCodec
    data: bytes
    is_key: bool


class CameraEntry(Entry, frozen=True):
    """The base of the records about one camera. Their `t_ns` is that camera's own stamp, not a timeline time."""

    camera: int

    def earlier_by(self, shift_ns: int) -> Self:
        return msgspec.structs.replace(self, t_ns=self.t_ns - shift_ns)


class Delay(CameraEntry, frozen=True, tag="Delay"):
    """The camera's delay from this stamp on."""

    delay_ns: int
    device: str = ""  # it changes when another phone takes the camera over


class Segment(CameraEntry, frozen=True, tag="Segment"):
    """A new file of clean video starts. Its time 0 is `t_ns`."""

    file: str
    rotation: int = 0  # clockwise degrees that make it upright, beyond what the file itself says
    matrix: str = ""  # WebCodecs' name, for a stream with no colour tags
    full_range: bool = False
    pixel_aspect: tuple[int, int] = (1, 1)


class FrameStamp(CameraEntry, frozen=True, tag="Frame"):
    """The exact capture time of a frame in the camera's latest segment."""

    pts_ms: int
    number: int | None = None  # the phone's own count, in which a missing number is a lost frame


class LensUsed(CameraEntry, frozen=True, tag="LensUsed"):
    """The lens with which the camera was tracked live, from this stamp on."""

    lens: Lens
    is_known: bool  # false while it is only assumed
    view: str = ""  # the phone's name for its lens and zoom
    crop: EncoderCrop = NO_CROP  # what the phone's encoder cut off, which `lens` already allows for


class Tracked(CameraEntry, frozen=True, tag="Tracked"):
    """Where the live tracker put the camera. Frames that the studio had no time for have none."""

    anchor_from_camera: Pose | None
    note: str = ""  # what the pose is based on, or why there is none
    opacity: float = 1.0
    is_mirrored: bool = False  # the pose is for the picture flipped back
    is_on_wall: bool = False  # the pose is in the frame of an anchor that hangs on a wall


class MotionSensed(CameraEntry, frozen=True, tag="MotionSensed"):
    """The readings of a phone's motion sensors that came with the frame of this stamp."""

    readings: list[tuple[int, Vector | None, Vector | None]]  # each a `SensorSample`, with its time less `t_ns`

    @classmethod
    def of(cls, t_ns: int, camera: int, samples: Iterable[SensorSample]) -> Self:
        return cls(t_ns, camera, [(one.t_ns - t_ns, one.angular_velocity, one.gravity) for one in samples])

    def samples(self) -> list[SensorSample]:
        checked = (checked_sample(self.t_ns + after_ns, *vectors) for after_ns, *vectors in self.readings)
        return [sample for sample in checked if sample]


class XrTracked(CameraEntry, frozen=True, tag="XrTracked"):
    """Where a phone's own tracking put the camera for the frame of this stamp, and the lens that it reported."""

    pose: XrPose | None
    lens: Lens


Record = (
    FeedEntry
    | Began
    | Ended
    | Cut
    | MatteSwitched
    | AnchorHidden
    | QualityChanged
    | SyncMarked
    | VideoFailed
    | SceneChanged
    | Backup
    | FilesStored
    | AppStream
    | AppStreamEnded
    | LayerDrawn
    | LayerPicture
    | Delay
    | Segment
    | FrameStamp
    | LensUsed
    | Tracked
    | MotionSensed
    | XrTracked
)

encode_record = msgspec.msgpack.Encoder().encode
_decoder: msgspec.msgpack.Decoder[Record] = msgspec.msgpack.Decoder(Record)
decode_record = _decoder.decode
