"""Writes H.264 MP4 at a constant frame rate, with AAC sound where there is any."""

import logging
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from fractions import Fraction
from itertools import islice
from pathlib import Path

import av

from nreal_observer.bridge.encoding.drawn_frame import yuv_of
from nreal_observer.bridge.encoding.encoders import SOFTWARE, Encoder, best_encoder, live_encoder
from nreal_observer.bridge.encoding.mp4_muxer import HardwareEncoderError, Mp4Muxer
from nreal_observer.bridge.encoding.yuv import even_size
from nreal_observer.calibration.base.drafts import NameLock
from nreal_observer.calibration.base.output_files import is_device, numbered_paths
from nreal_observer.calibration.base.units import SECOND
from nreal_observer.devices.media.frames import CameraFrame, Sound

# How far, in frames, a frame may be from its slot in the video. At 0.5, jitter would drop and repeat frames by turns.
SLACK = 0.75

logger = logging.getLogger(__name__)


class Mp4Writer:
    """Writes frames with uneven times as a video with a constant rate. The first frame sets the size and the start.

    Gaps are filled with repeats, and surplus frames are skipped. A repeat shows the newest frame, even one that came
    too late for its own slot.

    If a hardware encoder fails, x264 goes on in a second file, NAME-2.mp4, and `warn` says so. It cannot go on in the
    first, whose header holds the hardware's parameter sets: some decoders use no others.
    """

    def __init__(
        self,
        path: Path,
        rate: Fraction,
        first: CameraFrame,
        *,
        has_sound: bool = False,
        best: bool = False,
        is_stereo: bool = False,
        warn: Callable[[str], None] = print,
    ) -> None:
        """`best` is for a render: slow software encoding, the same bytes for the same frames, and no fragments."""
        self.frames = 0
        self.repeated = 0
        self.skipped = 0
        self.paths = [path]  # and then any file in which the video goes on
        self._path = path
        self._is_live = not best
        self._rate = rate
        self._has_sound, self._is_stereo = has_sound, is_stereo
        self._warn = warn
        self._start_ns = self._muxer_start_ns = first.t_ns
        self._size = even_size(*first.size)
        self._newest: av.VideoFrame | CameraFrame = first  # it is converted only when it is needed
        self._locks = ExitStack()
        self._previous: Mp4Muxer | None = None  # it stays open for sound that comes later than its frames
        self._muxer = self._open(path, best_encoder(rate) if best else live_encoder())

    @property
    def encoder(self) -> Encoder:
        return self._muxer.encoder

    @property
    def seconds(self) -> float:
        return float(self.frames / self._rate)

    @property
    def end_ns(self) -> int:
        return self._start_ns + round(self.frames * SECOND / self._rate)

    def write(self, frame: CameraFrame) -> None:
        self.hold_until(frame.t_ns)
        self._newest = frame
        if self._slot_of(frame.t_ns) < self.frames - SLACK:
            self.skipped += 1
        else:
            self._encode_newest()

    def write_sound(self, sound: Sound) -> None:
        if self._previous and sound.t_ns < self._muxer_start_ns:
            self._previous.write_sound(sound)
        if sound.end_ns > self._muxer_start_ns:
            self._close_previous()
            self._muxer.write_sound(sound)

    def hold_until(self, t_ns: int) -> None:
        """Repeats the newest frame up to this time."""
        while self._slot_of(t_ns) > self.frames + SLACK:
            self._encode_newest()
            self.repeated += 1

    def close(self) -> None:
        with self._locks, ExitStack() as files:
            files.callback(lambda: self._muxer.close())
            files.callback(self._close_previous)
            try:
                self._muxer.flush()
            except HardwareEncoderError:
                self._continue_in_software()
                self._muxer.flush()

    def _open(self, path: Path, encoder: Encoder) -> Mp4Muxer:
        muxer = Mp4Muxer(path, encoder, self._size, self._rate, is_live=self._is_live)
        if self._has_sound:
            muxer.add_sound_track(self._muxer_start_ns, self._is_stereo)
        return muxer

    def _slot_of(self, t_ns: int) -> float:
        return (t_ns - self._start_ns) * float(self._rate) / SECOND

    def _encode_newest(self) -> None:
        frame = self._newest = (
            yuv_of(self._newest, self._size) if isinstance(self._newest, CameraFrame) else self._newest
        )
        try:
            self._muxer.write(frame)
        except HardwareEncoderError:
            self._continue_in_software()
        self.frames += 1

    def _continue_in_software(self) -> None:
        failed, seconds = self._muxer, self._muxer.seconds
        logger.exception("The hardware encoder %s failed", failed.encoder.codec)
        if failed.frames and not is_device(self._path):
            self._muxer_start_ns += round(seconds * SECOND)
            self._muxer, self._previous = self._open(path := self._claim_next_path(), SOFTWARE), failed
            self.paths.append(path)
            self._warn(
                f"The hardware encoder {failed.encoder.codec} failed after {seconds:.1f} s of {self._path}. "
                f"The video goes on in {path}, and no frame is lost. 'render' makes one video from the take."
            )
        else:
            failed.close()
            self._muxer = self._open(self._path, SOFTWARE)
        if not self._has_sound:
            self._close_previous()
        for frame in failed.unwritten:
            self._muxer.write(frame)

    def _claim_next_path(self) -> Path:
        for path in islice(numbered_paths(self._path), 1, None):
            with suppress(TimeoutError, FileExistsError), ExitStack() as held:
                if not path.with_suffix(".take").exists():  # or it would look like the video of that take
                    held.enter_context(closing(NameLock(path)))
                    path.touch(exist_ok=False)
                    self._locks.push(held.pop_all())
                    return path
        raise AssertionError("the names never run out")

    def _close_previous(self) -> None:
        previous, self._previous = self._previous, None
        if previous:
            previous.close()
