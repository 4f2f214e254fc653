"""Pictures as a bare H.264 stream, for keeping."""

from fractions import Fraction

import numpy as np
from av.video.frame import PictureType
from numpy.typing import NDArray

from nreal_observer.bridge.outputs.encoders import SOFTWARE, Encoder
from nreal_observer.bridge.outputs.yuv import even_size, to_yuv
from nreal_observer.calibration.units import SECOND

# A fixed quantiser: the least work, and a moving marker is kept as sharp as a still one.
ENCODER = Encoder(
    "libx264",
    {name: SOFTWARE.options[name] for name in ("preset", "tune", "threads")}
    | {"qp": "19", "g": "1000", "forced-idr": "1", "x264-params": "sliced-threads=1"},
)


class PictureEncoder:
    """Annex B, limited-range BT.709. Each picture comes out at once, and a key frame carries its parameter sets."""

    def __init__(self, size: tuple[int, int], rate: Fraction) -> None:
        """`size` is the width and the height. An odd one loses its last column or row."""
        self.size = even_size(*size)
        self._rate = Fraction(rate)
        self._context = ENCODER.open(self.size, self._rate)
        self._frames = 0
        self._key_ns: int | None = None

    def encode(self, rgb: NDArray[np.uint8], t_ns: int) -> list[tuple[int, bool, bytes]]:
        """The time, whether it is a key frame, and the bytes."""
        frame = to_yuv(rgb, self.size)
        frame.pts = self._frames
        self._frames += 1
        if self._key_ns is None or not 0 <= t_ns - self._key_ns < SECOND - SECOND / self._rate * 0.9:
            frame.pict_type = PictureType.I
            self._key_ns = t_ns
        return [(t_ns, packet.is_keyframe, bytes(packet)) for packet in self._context.encode(frame)]
