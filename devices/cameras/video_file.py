"""A video file, read as fast as it decodes or played at its own speed."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import av

from nreal_observer.calibration.errors import UserError, os_reason
from nreal_observer.calibration.units import MILLISECOND, SECOND
from nreal_observer.devices.cameras.camera import Picture
from nreal_observer.devices.cameras.decoding import Decoder, frame_rate, open_input, video_track


class VideoFile:
    """Its pictures are timed from the first."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            # An absolute path, so that FFmpeg does not take "take 12:30.mp4" for a protocol.
            self._container = open_input(str(path.absolute()))
        except OSError as error:
            raise UserError(f"{path}: cannot be read ({os_reason(error)}). Check the path.") from None
        except av.FFmpegError:
            raise UserError(f"{path}: is not a video, or is damaged. Check that it plays elsewhere.") from None
        track = video_track(self._container)
        if track is None or track.codec_context is None:
            self._container.close()
            raise UserError(f"{path}: has no video track that can be decoded. Check that it plays elsewhere.")
        self.rate = frame_rate(track)
        self.frame_count = track.frames or None
        self.complaint: str | None = None  # once it has been read to the end
        self._decoder = Decoder(self._container, track)

    def pictures(self) -> Iterator[Picture]:
        first_ns: int | None = None
        t_ns = 0
        try:
            for frame in self._decoder.frames():
                stamp_ns = self._stamp_of(frame)
                if first_ns is None:
                    first_ns = stamp_ns or 0
                elif stamp_ns is not None and stamp_ns - first_ns > t_ns + MILLISECOND:
                    t_ns = stamp_ns - first_ns
                else:  # a bare stream has no times, and a joined one may start them again
                    t_ns += round(SECOND / self.rate)
                yield self._decoder.picture(frame, t_ns)
        except av.FFmpegError as error:
            raise UserError(f"{self.path}: is damaged after {t_ns / SECOND:.1f} s ({os_reason(error)}).") from None
        if first_ns is None:
            raise UserError(f"{self.path}: holds no frame that can be decoded. Check that it plays elsewhere.")
        packets = self._decoder.packets
        if self.frame_count and packets < 0.9 * self.frame_count and t_ns * self.rate < 0.9 * self.frame_count * SECOND:
            self.complaint = f"{self.path} is cut short: it ends after {packets} of its {self.frame_count} frames."
        elif damaged := self._decoder.damaged_packets:
            self.complaint = f"{self.path} has {damaged} damaged frames, which were left out."

    def _stamp_of(self, frame: av.VideoFrame) -> int | None:
        # AVI stores no presentation times, and FFmpeg's guesses are out of order where frames are.
        ticks = frame.dts if self._container.format.name == "avi" else frame.pts
        return None if ticks is None or not frame.time_base else round(ticks * frame.time_base * SECOND)

    def close(self) -> None:
        self._container.close()


class FileCamera:
    """Plays a file as though it were being filmed now, starting at the first `read`."""

    is_live = False

    def __init__(self, path: Path, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._file = VideoFile(path)
        self._pictures = self._file.pictures()
        self._start_ns: int | None = None
        self.name = path.name
        self.rate = self._file.rate

    def read(self) -> Picture | None:
        picture = next(self._pictures, None)
        if picture is None:
            if self._file.complaint:
                self._warn(self._file.complaint)
            return None
        if self._start_ns is None:
            self._start_ns = time.perf_counter_ns()
        t_ns = self._start_ns + picture.t_ns
        time.sleep(max(t_ns - time.perf_counter_ns(), 0) / SECOND)
        return replace(picture, t_ns=t_ns)

    def close(self) -> None:
        self._file.close()
