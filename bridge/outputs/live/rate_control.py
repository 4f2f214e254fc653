"""Chooses the stream's bit rate, and holds it constant."""

from fractions import Fraction
from typing import Any

import av

BITS_PER_PIXEL = 0.095
# With the sound, the highest stays under 6 Mbit/s, which is Twitch's limit.
LOWEST_DEFAULT, HIGHEST_DEFAULT = 1_000_000, 5_700_000
BUFFER_S = Fraction(1, 2)  # the VBV buffer: a key frame may use this much of the rate in advance
FILLER_START, FILLER_BYTE, FILLER_END = b"\0\0\0\1\x0c", b"\xff", b"\x80"  # H.264, NAL unit type 12


def default_bit_rate(size: tuple[int, int], rate: Fraction) -> int:
    """In bit/s, for the video alone."""
    wanted = round(round(BITS_PER_PIXEL * size[0] * size[1] * rate), -5)
    return min(max(wanted, LOWEST_DEFAULT), HIGHEST_DEFAULT)


class Padder:
    """Adds filler data to H.264 packets, wherever the encoder has used less than the bit rate.

    x264 can do this itself, but it counts frames, so its rate falls when frames are left out. Not all hardware can.
    """

    def __init__(self, bit_rate: int, rate: Fraction, first_number: int) -> None:
        self._bytes_per_frame = bit_rate / (8 * rate)
        self._max_debt = bit_rate * BUFFER_S / 8
        self._number = first_number - 1
        self._balance = Fraction(0)  # in bytes; it is negative after a large frame

    def padded(self, packet: "av.Packet[Any]", number: int) -> "av.Packet[Any]":
        """`number` is the frame's place in the stream, counting the frames that were left out."""
        self._balance += (number - self._number) * self._bytes_per_frame - packet.size
        self._balance, self._number = max(self._balance, -self._max_debt), number
        count = int(self._balance) - len(FILLER_START) - len(FILLER_END)
        if count < 0:
            return packet
        self._balance -= int(self._balance)
        padded = av.Packet(bytes(packet) + FILLER_START + FILLER_BYTE * count + FILLER_END)
        assert packet.stream is not None
        padded.stream, padded.is_keyframe = packet.stream, packet.is_keyframe
        padded.pts, padded.dts, padded.time_base = packet.pts, packet.dts, packet.time_base
        return padded
