"""The laptop's microphone, through PortAudio."""

import time
from collections import deque
from typing import Any

import numpy as np

from nreal_observer.calibration.clock import ArrivalClock
from nreal_observer.calibration.errors import UserError
from nreal_observer.calibration.units import SECOND
from nreal_observer.devices.cameras.camera import MAX_SOUNDS, Sound, drained

DEFAULT = "default"
BLOCK = 1024


class Microphone:
    def __init__(self, name: str) -> None:
        """Takes "default", an index, or part of a name."""
        self._sounds: deque[Sound] = deque(maxlen=MAX_SOUNDS)
        self._clock = ArrivalClock()
        self._samples = 0
        library = _portaudio()
        device = None if name.lower() == DEFAULT else int(name) if name.isascii() and name.isdigit() else name
        try:
            self._stream = library.InputStream(
                device=device, channels=1, dtype="int16", blocksize=BLOCK, latency="low", callback=self._hear
            )
            self._rate = round(self._stream.samplerate)
            self._stream.start()
        except (library.PortAudioError, ValueError) as error:
            raise UserError(
                f"--microphone {name} cannot be opened ({str(error).splitlines()[0]}). Allow microphone access for "
                "this terminal. 'nreal-observer doctor' lists the microphones."
            ) from None

    def take_sounds(self) -> list[Sound]:
        return drained(self._sounds)

    def close(self) -> None:
        self._stream.close()

    def _hear(self, block: np.ndarray, count: int, _: object, status: Any) -> None:
        if status.input_overflow:  # samples were lost, so counting them no longer tells the time
            self._clock = ArrivalClock()
        began_ns = time.perf_counter_ns() - count * SECOND // self._rate
        t_ns = self._clock.local_ns(self._samples * SECOND // self._rate, began_ns)
        self._sounds.append(Sound(block[:, 0].copy(), self._rate, t_ns))
        self._samples += count


def microphones() -> dict[int, str]:
    return {
        index: device["name"]
        for index, device in enumerate(_portaudio().query_devices())
        if device["max_input_channels"]
    }


def _portaudio() -> Any:
    try:
        import sounddevice
    except OSError:  # only Linux's wheel comes without it
        raise UserError(
            "A laptop microphone needs PortAudio. On Debian or Ubuntu: sudo apt-get install libportaudio2"
        ) from None
    return sounddevice
