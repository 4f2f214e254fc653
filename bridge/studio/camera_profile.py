"""What is known of one camera's lens and delay: from the command line, from an earlier run, or measured in this one."""

from collections.abc import Callable
from contextlib import suppress

from nreal_observer.bridge.delay_store import DelayStore, MeasuredDelay
from nreal_observer.bridge.lens_store import LensStore
from nreal_observer.calibration.errors import UserError, printable
from nreal_observer.calibration.lens import Lens, LensReading, lens_for_picture
from nreal_observer.calibration.tracking.tracker import Tracker
from nreal_observer.calibration.units import MILLISECOND, SECOND

ZOOM_MARK = " ×"  # as the phone's page writes it
REMEMBER_EVERY_NS = 20 * SECOND
ASSUMED, FROM_FILE, REMEMBERED, FROM_MOVEMENT, CALIBRATED = "assumed", "file", "remembered", "movement", "calibrated"


class CameraProfile:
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
        self._is_delay_given = delay_ns is not None
        self._warn, self._tell = warn, tell
        self._lenses, self._delays = LensStore(warn=warn), DelayStore(warn)
        self._size = (0, 0)
        self._learned: Lens | None = None
        self._unsaved = False
        self._saved_ns: int | None = None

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

    def before_tracking(self, view: str, size: tuple[int, int]) -> None:
        if (view, size) == (self.view, self._size):
            return
        self.save()
        is_first, is_other_view = self.view is None, view != self.view
        self.view, self._size = view, size
        self._given_view = view if is_first else self._given_view
        if is_other_view and not is_first:
            self._warn(f"The camera changed its lens or zoom to '{printable(view)}', so its lens is found anew.")
        if is_other_view and view and not self._is_delay_given:
            self._recall_delay()
        if self._given and view == self._given_view:
            if is_other_view and not is_first:
                self._use(self._given, FROM_FILE)
        elif view and (remembered := self._lenses.recall(*self._camera_and_zoom(), *size)):
            self._use(remembered, REMEMBERED)
            self._tell(f"Using the lens remembered for '{printable(view)}'.")
        elif view and not is_first:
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
        """One with no error was typed, and holds for this run only."""
        self.delay_ns, self.delay_error_ms, self._is_delay_given = delay_ns, error_ms, error_ms is None
        if self.view and error_ms is not None:
            self._delays.remember(self._camera_and_zoom()[0], MeasuredDelay(delay_ns / MILLISECOND, error_ms))

    def save(self) -> None:
        if self._unsaved and self._learned and self.view:
            self._lenses.remember(*self._camera_and_zoom(), self._learned, "movement")
        self._unsaved = False

    def _use(self, reading: LensReading | None, origin: str) -> None:
        self._reading = reading
        self._tracker.use_lens(reading)
        self.lens_origin, self._learned, self._unsaved = origin, None, False

    def _recall_delay(self) -> None:
        if known := self._delays.recall(self._camera_and_zoom()[0]):
            self.delay_ns, self.delay_error_ms = round(known.ms * MILLISECOND), known.error_ms
            self._tell(f"Using the delay measured earlier for '{printable(self.view or '')}': {known.ms:.0f} ms.")

    def _camera_and_zoom(self) -> tuple[str, str]:
        camera, mark, zoom = (self.view or "").rpartition(ZOOM_MARK)
        return (camera, zoom) if mark else (zoom, "")
