"""Encodes a camera's clean frames as a raw H.264 stream, which a take stores."""

from fractions import Fraction

from av.video.frame import PictureType

from nreal_observer.bridge.encoding.encoders import SOFTWARE, Encoder
from nreal_observer.bridge.encoding.yuv import even_size, to_yuv
from nreal_observer.calibration.base.arrays import Image
from nreal_observer.calibration.base.units import SECOND

# A fixed quantiser takes the least work, and keeps a moving marker as sharp as a still one.
ENCODER = Encoder(
    "libx264",
    {name: SOFTWARE.options[name] for name in ("preset", "tune", "threads")}
    | {"qp": "19", "g": "1000", "forced-idr": "1", "x264-params": "sliced-threads=1"},
)


class PictureEncoder:
    """Encodes frames as Annex B in limited-range BT.709, with a key frame each second.

    Each frame comes out at once, and a key frame carries its parameter sets.
    """

    def __init__(self, size: tuple[int, int], rate: Fraction) -> None:
        """`size` is the width and the height. A frame with an odd side loses its last column or row."""
        self.size = even_size(*size)
        self._rate = Fraction(rate)
        self._context = ENCODER.new_context()
        ENCODER.open_context(self._context, self.size, self._rate)
        self._frames = 0
        self._key_ns: int | None = None

    def encode(self, rgb: Image, t_ns: int) -> list[tuple[int, bool, bytes]]:
        """Returns the frame's packets, each as its time, whether it is a key frame, and its bytes."""
        frame = to_yuv(rgb, self.size)
        frame.pts = self._frames
        self._frames += 1
        if self._key_ns is None or not 0 <= t_ns - self._key_ns < SECOND - SECOND / self._rate * 0.9:
            frame.pict_type = PictureType.I
            self._key_ns = t_ns
        return [(t_ns, packet.is_keyframe, bytes(packet)) for packet in self._context.encode(frame)]
