"""What a take's log holds, beside the feed's entries.

These are stored for ever. Add a field only at the end and with a default, and never change a tag.
"""

from typing import Self

import msgspec

from nreal_observer.bridge.feed import Entry, FeedEntry
from nreal_observer.calibration.encoder_crop import NO_CROP, EncoderCrop
from nreal_observer.calibration.lens import Lens
from nreal_observer.calibration.pose import Pose

WEARER = 0  # the number of the virtual camera in the wearer's head; real ones count from 1


class Began(Entry, frozen=True, tag="Began"):
    """The recording's first frame, on the timeline: a picture's stamp less its camera's delay."""


class Ended(Entry, frozen=True, tag="Ended"):
    """The recording's last frame. A take that was killed has none."""

    repeated: int = 0
    skipped: int = 0
    frames: int = 0  # of the live video, which may have held its last picture; 0 if unknown


class Cut(Entry, frozen=True, tag="Cut"):
    camera: int
    inset: bool = False  # of the wearer's view


class MatteSwitched(Entry, frozen=True, tag="MatteSwitched"):
    """The dashboard's "People in front"."""

    is_on: bool


class SceneChanged(Entry, frozen=True, tag="SceneChanged"):
    """The scene file or a model was edited. The new scene holds from this time on the timeline."""

    folder: str  # in the take; it holds a scene.toml with its models


class Backup(Entry, frozen=True, tag="Backup"):
    """A second copy of a record that the rest of the take depends on. A reader needs it only after damage."""

    record: bytes  # the body of the earlier record


class FilesStored(Entry, frozen=True, tag="FilesStored"):
    """The CRC-32 of the files other than the log and the videos, by their paths with "/". A later record overrides."""

    checksums: dict[str, int]


class CameraEntry(Entry, frozen=True):
    """Its `t_ns` is on the camera's own stamps."""

    camera: int

    def earlier_by(self, shift_ns: int) -> Self:
        return msgspec.structs.replace(self, t_ns=self.t_ns - shift_ns)


class Delay(CameraEntry, frozen=True, tag="Delay"):
    delay_ns: int
    device: str = ""  # it changes when another phone takes the camera over


class Segment(CameraEntry, frozen=True, tag="Segment"):
    """A file of clean video starts, whose time 0 is `t_ns`."""

    file: str
    rotation: int = 0  # clockwise degrees that make it upright, beyond what the file itself says
    matrix: str = ""  # WebCodecs' name, for a stream with no colour tags
    full_range: bool = False
    pixel_aspect: tuple[int, int] = (1, 1)


class Frame(CameraEntry, frozen=True, tag="Frame"):
    """The exact capture time of a frame in the camera's latest segment."""

    pts_ms: int
    number: int | None = None  # the phone's own count, in which a hole is a loss


class LensUsed(CameraEntry, frozen=True, tag="LensUsed"):
    lens: Lens
    is_known: bool  # false while it is only assumed
    view: str = ""  # the phone's name for its lens and zoom
    crop: EncoderCrop = NO_CROP  # what the phone's encoder cut off, which `lens` already allows for


class Tracked(CameraEntry, frozen=True, tag="Tracked"):
    """Where the live tracker put the camera. Frames that the studio had no time for have none."""

    anchor_from_camera: Pose | None
    note: str = ""  # what it went by, or why it was lost
    opacity: float = 1.0


Record = (
    FeedEntry
    | Began
    | Ended
    | Cut
    | MatteSwitched
    | SceneChanged
    | Backup
    | FilesStored
    | Delay
    | Segment
    | Frame
    | LensUsed
    | Tracked
)

encode_record = msgspec.msgpack.Encoder().encode
_decoder: msgspec.msgpack.Decoder[Record] = msgspec.msgpack.Decoder(Record)
decode_record = _decoder.decode
