"""The laptop's microphone, through PortAudio."""

import re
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
MME_NAME_LENGTH = 31


class Microphone:
    def __init__(self, name: str) -> None:
        """Takes "default", an index, or part of a name."""
        self._sounds: deque[Sound] = deque(maxlen=MAX_SOUNDS)
        self._clock = ArrivalClock()
        self._samples = 0
        library = _portaudio()
        device = (
            None if name.lower() == DEFAULT else int(name) if name.isascii() and name.isdigit() else _index_of(name)
        )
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
    """Each microphone once, by its index."""
    first, *others = _inputs_by_host_api().values() or [{}]
    # Windows' default API, MME, cuts names short. Another API has the whole name.
    whole = [name for inputs in others for name in inputs.values()]
    return {
        index: next((each for each in whole if len(name) == MME_NAME_LENGTH and each.startswith(name)), name)
        for index, name in first.items()
    }


def _index_of(name: str) -> int:
    """The words must come in their order, and may end with a host API's name. The first API with a match decides."""
    wanted = name.strip().casefold()
    words = ".*".join(map(re.escape, wanted.split()))
    for api, inputs in _inputs_by_host_api().items():
        matches = {index: each for index, each in inputs.items() if re.search(words, f"{each}, {api}".casefold())}
        matches = {index: each for index, each in matches.items() if each.casefold() == wanted} or matches
        if len(matches) == 1:
            return next(iter(matches))
        if matches:
            raise UserError(f"--microphone {name} fits several microphones. Give a number: {_listed(matches)}.")
    known = f"There are: {_listed(found)}." if (found := microphones()) else "Plug one in."
    raise UserError(f"--microphone {name} cannot be opened, as no microphone has that name. {known}")


def _listed(inputs: dict[int, str]) -> str:
    return ", ".join(f"{index} ({name})" for index, name in inputs.items())


def _inputs_by_host_api() -> dict[str, dict[int, str]]:
    """PortAudio lists a device once for each host API, of which Windows has four. The default API comes first."""
    library = _portaudio()
    apis: dict[str, dict[int, str]] = {}
    for index, device in enumerate(library.query_devices()):
        if device["max_input_channels"]:
            apis.setdefault(library.query_hostapis(device["hostapi"])["name"], {})[index] = device["name"]
    return apis


def _portaudio() -> Any:
    try:
        import sounddevice
    except OSError:  # only Linux's wheel comes without it
        raise UserError(
            "A laptop microphone needs PortAudio. On Debian or Ubuntu: sudo apt-get install libportaudio2"
        ) from None
    return sounddevice
