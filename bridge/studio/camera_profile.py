"""Keeps track of one camera's lens and delay, which may be given, remembered from an earlier run, or measured."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from nreal_observer.bridge.storage.camera_names import device_of_view, is_unique, shared_name, split_view
from nreal_observer.bridge.storage.delay_store import DelayStore, MeasuredDelay
from nreal_observer.bridge.storage.lens_store import LensStore
from nreal_observer.calibration.base.errors import UserError, printable
from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.calibration.geometry.encoder_crop import EncoderCrop
from nreal_observer.calibration.geometry.lens import Lens, LensReading, lens_for_picture
from nreal_observer.calibration.tracking.online.tracker import Tracker

REMEMBER_EVERY_NS = 20 * SECOND
LEAST_DELAY_CHANGE_NS = 6 * MILLISECOND  # the gyroscope's fit wanders by less, and each change moves the timeline
ASSUMED, FROM_FILE, REMEMBERED, FROM_MOVEMENT, CALIBRATED = "assumed", "file", "remembered", "movement", "calibrated"
UNCONFIRMED = "unconfirmed"  # remembered under a name that another camera may have had
REPORTED = "reported"  # by the camera itself, as in a WebXR session


class CameraProfile:
    """Chooses the lens and the delay whenever the camera changes, and remembers those that are measured.

    A view names a device, one of its lenses and a zoom. A lens belongs to a view, and a delay to all zooms of one lens.
    """

    def __init__(
        self,
        tracker: Tracker,
        given: LensReading | None,
        delay_ns: int | None,
        warn: Callable[[str], None],
        inform: Callable[[str], None],
        write_later: Callable[[Callable[[], object]], None],
    ) -> None:
        """`write_later` runs a job that writes a file, off the frame path."""
        self._write_later = write_later
        self.lens_origin = self._reading_origin = FROM_FILE if given else ASSUMED
        self.delay_ns = delay_ns or 0
        self.delay_error_ms: float | None = None
        self.waiting_delay_ns: int | None = None  # found during a recording, and used live only after it
        self.view: str | None = None
        self._tracker = tracker
        self._given_lens = self._reading = given
        self._given_view: str | None = None  # a lens file is assumed to describe the first view
        self._given_delay_ns = delay_ns
        self._delay_lock = threading.Lock()
        self._delay_view: str | None = None  # of the last frame that arrived, so it may be ahead of `view`
        self._typed_delays_ns: dict[str | None, int | None] = {}  # by device; None once its delay has been measured
        self._last_device: str | None = None  # the one that the last run had
        self._is_delay_from_gyroscope = False
        self._rejections = 0
        self._warn, self._inform = warn, inform
        self._lenses, self._delays = LensStore(warn=warn), DelayStore(warn)
        self._size = (0, 0)
        self._learned_lens: Lens | None = None
        self._is_unsaved = False
        self._saved_ns: int | None = None

    @property
    def device(self) -> str | None:
        """The device of the present view, or None before the first frame. It changes when another phone takes over."""
        return _device(self.view)

    @property
    def typed_delay_ns(self) -> int | None:
        """The delay that was typed or given for the present device. Before the first frame, it is the last run's."""
        typed, device = self._typed_delays_ns.copy(), _device(self._delay_view)
        return typed.get(device, self._given_delay_ns if device else typed.get(self._last_device, self._given_delay_ns))

    @property
    def is_lens_known(self) -> bool:
        return self.lens_origin != ASSUMED

    @property
    def known_lens(self) -> Lens | None:
        """The lens for frames of the present size, unless it is only assumed."""
        with suppress(UserError):
            if self._learned_lens and self._learned_lens.has_shape_of(*self._size):
                return self._learned_lens.resized(*self._size)
            if self._reading:
                return lens_for_picture(self._reading, *self._size)[0]
        return None

    def restore_typed_delay(self, device: str, delay_ns: int) -> None:
        """Takes a delay that was typed in an earlier run. It applies once that device sends a frame."""
        self._last_device, self._typed_delays_ns[device] = device, delay_ns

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
        """Applies to the given lens the rows or columns that a phone's encoder cuts from the whole view."""
        if self._given_lens and crop != self._given_lens.crop:
            is_in_use = self._reading is self._given_lens
            self._given_lens = replace(self._given_lens, crop=crop)
            if is_in_use:
                self._use(self._given_lens, FROM_FILE)

    def before_tracking(self, view: str, size: tuple[int, int], reported: Lens | None = None) -> None:
        """Chooses the lens for a frame that is about to be tracked. One that we measured beats a `reported` one."""
        if (view, size) == (self.view, self._size):
            return
        self.save()
        is_first, is_other_view = self.view is None, view != self.view
        is_other_device = self.device not in (None, _device(view))
        self.view, self._size = view, size
        if self._given_view is None and not reported:
            self._given_view = view
        if is_other_device:
            self._warn(f"The camera is now '{printable(view)}'. The last one's lens and delay do not apply to it.")
        elif is_other_view and not is_first and not reported:
            self._warn(f"The camera changed its lens or zoom to '{printable(view)}', so its lens is found anew.")
        if self._given_lens and view == self._given_view:
            if is_other_view and not is_first:
                self._use(self._given_lens, FROM_FILE)
        elif view and not self._recall_lens() and (reported or not is_first):
            reading = LensReading.of(reported, "the phone's own lens") if reported else None
            self._use(reading, REPORTED if reported else ASSUMED)

    def after_tracking(self, t_ns: int, *, is_recording: bool = False) -> None:
        """Adopts a lens and a delay that the tracker has learned from the camera's movement, and saves the lens."""
        self._adopt_gyroscope_delay(is_recording)
        if len(self._tracker.rejections) > self._rejections:
            self._rejections = len(self._tracker.rejections)
            self.lens_origin, self._learned_lens, self._is_unsaved = self._reading_origin, None, False
        learned = self._tracker.learned_lens
        if learned and learned != self._learned_lens:
            self._learned_lens, self._is_unsaved, self.lens_origin = learned, True, FROM_MOVEMENT
        if self._is_unsaved and (self._saved_ns is None or t_ns - self._saved_ns > REMEMBER_EVERY_NS):
            self._saved_ns = t_ns
            self.save()

    def use_calibrated(self, lens: Lens) -> None:
        self._given_lens = None
        self._use(LensReading.of(lens, "the calibrated lens"), CALIBRATED)
        if self.view:
            self._write_later(partial(self._lenses.remember, *self._camera_and_zoom(), lens, "board"))

    def set_delay(self, delay_ns: int, error_ms: float | None = None) -> None:
        """Sets the delay. A delay without `error_ms` was typed, and holds only for this device."""
        with self._delay_lock:
            view = self._delay_view
            self.delay_ns, self.delay_error_ms, self._is_delay_from_gyroscope = delay_ns, error_ms, False
            self._typed_delays_ns[_device(view)] = delay_ns if error_ms is None else None
        if view and error_ms is not None:
            measured = MeasuredDelay(delay_ns / MILLISECOND, error_ms)
            self._write_later(partial(self._delays.remember, split_view(view)[0], measured))

    def save(self) -> None:
        """Remembers the learned lens, if it has changed since it was last saved."""
        if self._is_unsaved and self._learned_lens and self.view:
            self._write_later(partial(self._lenses.remember, *self._camera_and_zoom(), self._learned_lens, "movement"))
        self._is_unsaved = False

    def _adopt_gyroscope_delay(self, is_recording: bool) -> None:
        """A typed delay wins, and so does one that was measured against the glasses, as it includes their own."""
        self.waiting_delay_ns = None
        if (fit := self._tracker.gyroscope_fit) is None:
            return
        with self._delay_lock:
            is_typed = self._typed_delays_ns.get(self.device, self._given_delay_ns) is not None
            is_first = not self._is_delay_from_gyroscope
            if is_typed or self._delay_view != self.view or (is_first and self.delay_error_ms is not None):
                return
            if is_recording:  # a step of the timeline would cut frames and sound from the live video
                self.waiting_delay_ns = fit.delay_ns
                return
            if is_first or abs(fit.delay_ns - self.delay_ns) >= LEAST_DELAY_CHANGE_NS:
                self.delay_ns, self._is_delay_from_gyroscope = fit.delay_ns, True
            self.delay_error_ms = fit.error_ms
        if is_first:
            self._inform(f"The camera's delay is {fit.delay_ns / MILLISECOND:.0f} ms, by the phone's gyroscope.")

    def _use(self, reading: LensReading | None, origin: str) -> None:
        self._reading, self._reading_origin = reading, origin
        self._tracker.use_lens(reading)
        self.lens_origin, self._learned_lens, self._is_unsaved = origin, None, False

    def _recall_lens(self) -> bool:
        camera, zoom = self._camera_and_zoom()
        for name, is_own in _stored_names(camera):
            if reading := self._lenses.recall(name, zoom, *self._size):
                self._use(reading, REMEMBERED if is_own else UNCONFIRMED)
                if is_own:
                    self._inform(f"Using the lens remembered for '{printable(self.view or '')}'.")
                else:
                    self._inform(f"Guessing the lens from an earlier '{printable(name)}', which may be another camera.")
                return True
        return False

    def _choose_delay(self, view: str, is_other_device: bool) -> None:
        """Uses a typed or remembered delay. With neither, another camera of the same phone keeps the present delay."""
        self.delay_error_ms, self._is_delay_from_gyroscope = None, False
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
                    self._inform(f"Using the delay measured earlier for '{printable(name)}': {known.ms:.0f} ms.")
                else:
                    self._inform(
                        f"Guessing a delay of {known.ms:.0f} ms from an earlier '{printable(name)}', "
                        "which may be another camera. Press Measure delay to be sure."
                    )
                return

    def _camera_and_zoom(self) -> tuple[str, str]:
        return split_view(self.view or "")


def _device(view: str | None) -> str | None:
    return None if view is None else device_of_view(view)


def _stored_names(camera: str) -> list[tuple[str, bool]]:
    """Returns the names to look a camera up by, best first, each with whether it can only mean this camera."""
    return [(camera, is_unique(camera)), (shared_name(camera), False)]
