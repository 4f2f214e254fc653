"""What is known of one camera's lens and delay: from the command line, from an earlier run, or measured in this one."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from nreal_observer.bridge.camera_names import device_of_view, is_unique, shared_name, split_view
from nreal_observer.bridge.delay_store import DelayStore, MeasuredDelay
from nreal_observer.bridge.lens_store import LensStore
from nreal_observer.calibration.encoder_crop import EncoderCrop
from nreal_observer.calibration.errors import UserError, printable
from nreal_observer.calibration.lens import Lens, LensReading, lens_for_picture
from nreal_observer.calibration.tracking.tracker import Tracker
from nreal_observer.calibration.units import MILLISECOND, SECOND

REMEMBER_EVERY_NS = 20 * SECOND
ASSUMED, FROM_FILE, REMEMBERED, FROM_MOVEMENT, CALIBRATED = "assumed", "file", "remembered", "movement", "calibrated"
UNCONFIRMED = "unconfirmed"  # remembered under a name that another camera may have had


class CameraProfile:
    """Chooses the lens and the delay whenever the camera changes, and remembers those that are measured."""

    def __init__(
        self,
        tracker: Tracker,
        given: LensReading | None,
        delay_ns: int | None,
        warn: Callable[[str], None],
        tell: Callable[[str], None],
    ) -> None:
        self.lens_origin = FROM_FILE if given else ASSUMED
        self.delay_ns = delay_ns or 0
        self.delay_error_ms: float | None = None
        self.view: str | None = None
        self._tracker = tracker
        self._given = self._reading = given
        self._given_view: str | None = None  # a lens file is taken to be for the first view
        self._given_delay_ns = delay_ns
        self._delay_lock = threading.Lock()
        self._delay_view: str | None = None  # it may be ahead of `view`
        self._typed_delays_ns: dict[str | None, int | None] = {}  # by device; None once its delay has been measured
        self._warn, self._tell = warn, tell
        self._lenses, self._delays = LensStore(warn=warn), DelayStore(warn)
        self._size = (0, 0)
        self._learned: Lens | None = None
        self._unsaved = False
        self._saved_ns: int | None = None

    @property
    def device(self) -> str | None:
        """It changes when another phone takes over. None before the first picture."""
        return _device(self.view)

    @property
    def is_lens_known(self) -> bool:
        return self.lens_origin != ASSUMED

    @property
    def known_lens(self) -> Lens | None:
        """For pictures of the present size."""
        with suppress(UserError):
            if self._learned and self._learned.has_shape_of(*self._size):
                return self._learned.resized(*self._size)
            if self._reading:
                return lens_for_picture(self._reading, *self._size)[0]
        return None

    def recall_delay(self, view: str) -> None:
        """Chooses the delay for a frame that has arrived. Any thread may call it."""
        if view == self._delay_view:
            return
        with self._delay_lock:
            before, self._delay_view = self._delay_view, view
            if before is None and None in self._typed_delays_ns:
                self._typed_delays_ns[_device(view)] = self._typed_delays_ns.pop(None)
            if split_view(view)[0] != split_view(before or "")[0]:
                self._choose_delay(view, is_other_device=_device(before) not in (None, _device(view)))

    def set_crop(self, crop: EncoderCrop) -> None:
        """A lens file describes the whole view, but a phone's encoder may cut some rows or columns from it."""
        if self._given and crop != self._given.crop:
            is_in_use = self._reading is self._given
            self._given = replace(self._given, crop=crop)
            if is_in_use:
                self._use(self._given, FROM_FILE)

    def before_tracking(self, view: str, size: tuple[int, int]) -> None:
        """Chooses the lens for a picture that is about to be tracked."""
        if (view, size) == (self.view, self._size):
            return
        self.save()
        is_first, is_other_view = self.view is None, view != self.view
        is_other_device = self.device not in (None, _device(view))
        self.view, self._size = view, size
        self._given_view = view if is_first else self._given_view
        if is_other_device:
            self._warn(f"The camera is now '{printable(view)}'. The last one's lens and delay do not apply to it.")
        elif is_other_view and not is_first:
            self._warn(f"The camera changed its lens or zoom to '{printable(view)}', so its lens is found anew.")
        if self._given and view == self._given_view:
            if is_other_view and not is_first:
                self._use(self._given, FROM_FILE)
        elif view and not self._recall_lens() and not is_first:
            self._use(None, ASSUMED)

    def after_tracking(self, t_ns: int) -> None:
        learned = self._tracker.learned_lens
        if learned and learned != self._learned:
            self._learned, self._unsaved, self.lens_origin = learned, True, FROM_MOVEMENT
        if self._unsaved and (self._saved_ns is None or t_ns - self._saved_ns > REMEMBER_EVERY_NS):
            self._saved_ns = t_ns
            self.save()

    def use_calibrated(self, lens: Lens) -> None:
        self._given = None
        self._use(LensReading.of(lens, "the calibrated lens"), CALIBRATED)
        if self.view:
            self._lenses.remember(*self._camera_and_zoom(), lens, "board")

    def set_delay(self, delay_ns: int, error_ms: float | None = None) -> None:
        """One with no error was typed, and holds for this device and this run only."""
        with self._delay_lock:
            view = self._delay_view
            self.delay_ns, self.delay_error_ms = delay_ns, error_ms
            self._typed_delays_ns[_device(view)] = delay_ns if error_ms is None else None
        if view and error_ms is not None:
            self._delays.remember(split_view(view)[0], MeasuredDelay(delay_ns / MILLISECOND, error_ms))

    def save(self) -> None:
        if self._unsaved and self._learned and self.view:
            self._lenses.remember(*self._camera_and_zoom(), self._learned, "movement")
        self._unsaved = False

    def _use(self, reading: LensReading | None, origin: str) -> None:
        self._reading = reading
        self._tracker.use_lens(reading)
        self.lens_origin, self._learned, self._unsaved = origin, None, False

    def _recall_lens(self) -> bool:
        camera, zoom = self._camera_and_zoom()
        for name, is_own in _stored_names(camera):
            if reading := self._lenses.recall(name, zoom, *self._size):
                self._use(reading, REMEMBERED if is_own else UNCONFIRMED)
                if is_own:
                    self._tell(f"Using the lens remembered for '{printable(self.view or '')}'.")
                else:
                    self._tell(f"Guessing the lens from an earlier '{printable(name)}', which may be another camera.")
                return True
        return False

    def _choose_delay(self, view: str, is_other_device: bool) -> None:
        """With nothing better, another camera of the same phone keeps the delay, as a guess."""
        self.delay_error_ms = None
        if (typed_ns := self._typed_delays_ns.get(_device(view), self._given_delay_ns)) is not None:
            self.delay_ns = typed_ns
            return
        if is_other_device:
            self.delay_ns = 0
        for name, is_own in _stored_names(split_view(view)[0]):
            if known := self._delays.recall(name):
                self.delay_ns = round(known.ms * MILLISECOND)
                if is_own:
                    self.delay_error_ms = known.error_ms
                    self._tell(f"Using the delay measured earlier for '{printable(name)}': {known.ms:.0f} ms.")
                else:
                    self._tell(
                        f"Guessing a delay of {known.ms:.0f} ms from an earlier '{printable(name)}', "
                        "which may be another camera. Press Measure delay to be sure."
                    )
                return

    def _camera_and_zoom(self) -> tuple[str, str]:
        return split_view(self.view or "")


def _device(view: str | None) -> str | None:
    return None if view is None else device_of_view(view)


def _stored_names(camera: str) -> list[tuple[str, bool]]:
    """Where to look for a camera's values, best first, and whether what is found there is surely its own."""
    return [(camera, is_unique(camera)), (shared_name(camera), False)]
