"""Reads the file of music or the voice-over that is added to a render."""

from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import av
from av.container import InputContainer

from nreal_observer.calibration.base.errors import UserError, os_reason
from nreal_observer.calibration.base.units import SECOND
from nreal_observer.devices.media.frames import Sound
from nreal_observer.devices.media.sound_mixer import SoundMixer
from nreal_observer.devices.media.tracks import open_input


class MusicFile:
    """Any file with sound that FFmpeg reads, even a video. It raises `UserError` at once if there is none."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with closing(self._open()) as container:
            self.is_stereo = SoundMixer(container).is_stereo
            if not any(len(sound.samples) for sound in _sounds_of(container)):
                raise UserError(f"{path}: has no sound that can be decoded. Check that it plays elsewhere.")

    def sounds(self, start_ns: int) -> Iterator[Sound]:
        """Yields the sound without a break from this time on. The file's own times may start late, or start again."""
        elapsed_s = 0.0
        with closing(self._open()) as container:
            for sound in _sounds_of(container):
                yield replace(sound, t_ns=start_ns + round(elapsed_s * SECOND))
                elapsed_s += len(sound.samples) / sound.rate

    def _open(self) -> InputContainer:
        try:
            # An absolute path, so that FFmpeg does not take "mix 12:30.mp3" for a protocol.
            return open_input(str(self._path.absolute()))
        except OSError as error:
            raise UserError(f"{self._path}: cannot be read ({os_reason(error)}). Check the path.") from None
        except av.FFmpegError:
            raise UserError(
                f"{self._path}: is not a sound file, or is damaged. Check that it plays elsewhere."
            ) from None


def _sounds_of(container: InputContainer) -> Iterator[Sound]:
    mixer = SoundMixer(container)
    with suppress(av.FFmpegError):  # a file that is cut short plays as far as it goes
        for packet in container.demux(*mixer.tracks) if mixer.tracks else ():
            yield from mixer.sounds(packet)
    yield from mixer.flush()
