"""Holds the recording that is running, if one is, and reports how each ends."""

from collections.abc import Callable
from typing import TypeVar

from nreal_observer.bridge.orders import StartRecording
from nreal_observer.bridge.reports import Notice, Recorded, RecordingFailed, Report
from nreal_observer.bridge.studio.recording import Inputs, Recording
from nreal_observer.calibration.errors import UserError

Value = TypeVar("Value")


class Deck:
    def __init__(self, inputs: Inputs, report: Callable[[Report], None], on_change: Callable[[], None]) -> None:
        self.recording: Recording | None = None
        self.first_order = inputs.settings.record  # until it starts
        self._inputs = inputs
        self._report = report
        self._on_change = on_change

    def start(self, order: StartRecording, from_ns: int) -> None:
        if self.recording is None:
            order, self.first_order = self.first_order or order, None  # the button may come before the headset
            self.recording = Recording(order, self._inputs, from_ns, self._warn)
            self._on_change()

    def call_off(self) -> None:
        """For a stop that comes before the first order has started, as while the studio was restarting."""
        if self.first_order:
            self._report(Recorded(self.first_order.path))
            self.first_order = None

    def give(self, method: Callable[[Recording, Value], None], value: Value) -> None:
        try:
            if self.recording:
                method(self.recording, value)
        except UserError:
            self.finish()  # which meets the same failure, and reports it

    def finish(self, is_crash: bool = False) -> None:
        """A crash is not announced, so that the last status still shows a recording for the next studio to resume."""
        recording, self.recording = self.recording, None
        if recording is None:
            return
        if not is_crash:
            self._on_change()
        try:
            recorded = recording.finish()
            if recorded.missing_s:
                self._warn(f"The last {recorded.missing_s:.0f} s of {recorded.path} never came from the camera.")
            self._report(recorded)
        except UserError as error:
            if recording.order.is_the_whole_job:
                raise
            self._report(RecordingFailed(str(error)))  # the live picture is still worth having

    def _warn(self, text: str) -> None:
        self._report(Notice(text))
