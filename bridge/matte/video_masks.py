"""Makes the people's mask for each frame of a plain video, which has no anchor and no head poses."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from nreal_observer.bridge.graphics.drawing import combined_matte
from nreal_observer.bridge.imaging.layer import Rectangle
from nreal_observer.bridge.imaging.quality import Quality
from nreal_observer.bridge.matte.learned.hints import Hints
from nreal_observer.bridge.matte.learned.live import LiveFinder
from nreal_observer.bridge.matte.learned.lookahead import HintedPicture, LookaheadFinder
from nreal_observer.bridge.matte.learned.models import PoseModels
from nreal_observer.bridge.matte.model_store import FULL, LITE
from nreal_observer.bridge.matte.person_matte import PersonMatte
from nreal_observer.bridge.scene.matte_style import MatteStyle
from nreal_observer.calibration.base.arrays import Image
from nreal_observer.devices.media.frames import CameraFrame

ROOM_STRIDE = 4  # one frame in so many is offered for learning the room


def video_masks(
    read_frames: Callable[[], Iterable[CameraFrame]], warn: Callable[[str], None], *, is_live: bool
) -> Iterator[Image]:
    """Yields each frame's mask, in which 255 is a person. A render's way reads the frames three times."""
    style = MatteStyle()
    if is_live:
        matte = PersonMatte(style, warn, LiveFinder(PoseModels.load(LITE)))
    else:
        ahead = (HintedPicture(one.rgb, one.t_ns, Hints(Rectangle(0, 0, *one.size), style)) for one in read_frames())
        matte = PersonMatte(style, warn, LookaheadFinder(PoseModels.load(FULL), ahead))
        matte.quality = Quality.BEST
        matte.learn_from_take(((one.rgb, None, []) for one in islice(read_frames(), 0, None, ROOM_STRIDE)), floor=0)
    for frame in read_frames():
        whole = Rectangle(0, 0, *frame.size)
        yield combined_matte(matte.cutouts(frame.rgb, frame.t_ns, None, [], 0, whole), whole)
