"""Records from the laptop's microphone, through PortAudio."""

import logging
import re
import time
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from nreal_observer.calibration.base.errors import UserError, internal_error
from nreal_observer.calibration.base.units import SECOND
from nreal_observer.calibration.timing.clock import ArrivalClock
from nreal_observer.devices.media.frames import MAX_SOUNDS, Sound, drained

DEFAULT = "default"
BLOCK_SAMPLES = 1024
MME_NAME_LENGTH = 31
LOST_AFTER_NS = 3 * SECOND

logger = logging.getLogger(__name__)


class Microphone:
    """Queues a microphone's sound, with timestamps on our clock. `warn` is told when the sound stops coming."""

    def __init__(self, name: str, warn: Callable[[str], None]) -> None:
        """`name` is "default", an index, or part of a device's name."""
        self._warn = warn
        self._sounds: deque[Sound] = deque(maxlen=MAX_SOUNDS)
        self._clock = ArrivalClock()
        self._samples = 0
        self._is_lost = False
        self._callback_error: Exception | None = None
        library = _portaudio()
        device = (
            None if name.lower() == DEFAULT else int(name) if name.isascii() and name.isdigit() else _index_of(name)
        )
        try:
            self._stream = library.InputStream(
                device=device,
                channels=1,
                dtype="int16",
                blocksize=BLOCK_SAMPLES,
                latency="low",
                callback=self._on_block,
            )
            self._name, self._rate = library.query_devices(self._stream.device)["name"], round(self._stream.samplerate)
            self._stream.start()
        except (library.PortAudioError, ValueError) as error:
            raise UserError(
                f"--microphone {name} cannot be opened ({str(error).splitlines()[0]}). Allow microphone access for "
                "this terminal. 'nreal-observer doctor' lists the microphones."
            ) from None
        self._last_block_ns = time.perf_counter_ns()
        logger.info("The microphone %s is open, at %d Hz", self._name, self._rate)

    def drain_sounds(self) -> list[Sound]:
        """Removes and returns the queued sound. It also reports a loss, which PortAudio's thread cannot notice."""
        was_lost, self._is_lost = self._is_lost, time.perf_counter_ns() - self._last_block_ns > LOST_AFTER_NS
        if was_lost and not self._is_lost:
            logger.info("The microphone %s is back", self._name)
        elif self._is_lost and not was_lost:
            logger.warning("The microphone %s was lost", self._name)
            if self._callback_error:
                self._warn(str(internal_error(f"The microphone {self._name}", self._callback_error)))
            else:
                self._warn(f"The microphone {self._name} gives no sound. Plug it in, and restart the program.")
        return drained(self._sounds)

    def close(self) -> None:
        self._stream.close()

    def _on_block(self, block: np.ndarray, count: int, _: object, status: Any) -> None:
        try:
            if status.input_overflow:  # samples were lost, so counting them no longer tells the time
                self._clock = ArrivalClock()
            now_ns = time.perf_counter_ns()
            t_ns = self._clock.local_ns(self._samples * SECOND // self._rate, now_ns - count * SECOND // self._rate)
            self._sounds.append(Sound(block[:, 0].copy(), self._rate, t_ns))
            self._last_block_ns, self._callback_error = now_ns, None
        except Exception as error:  # or PortAudio would end the stream
            if self._callback_error is None:
                logger.exception("A block from the microphone %s was lost", self._name)
            self._callback_error = error
        self._samples += count


def microphones() -> dict[int, str]:
    """Returns the microphones' names by their indexes. Each is listed once, although Windows lists it four times."""
    first, *others = _inputs_by_host_api().values() or [{}]
    # Windows' default API, MME, cuts names short. Another API has the whole name.
    whole = [name for inputs in others for name in inputs.values()]
    return {
        index: next((each for each in whole if len(name) == MME_NAME_LENGTH and each.startswith(name)), name)
        for index, name in first.items()
    }


def _index_of(name: str) -> int:
    """Finds the microphone whose name holds these words in this order.

    The words may end with a host API's name. The first API with a match decides.
    """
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
    """Returns the input devices of each host API, with the default API first. Windows has four."""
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
