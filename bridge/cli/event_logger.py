"""Writes the running service's events to the log."""

import logging

from nreal_observer.bridge.encoding.result import Recorded
from nreal_observer.bridge.ipc import events

logger = logging.getLogger(__name__)


class EventLogger:
    """Logs the service's notices, and each change of a camera, a live output or the recording."""

    def __init__(self) -> None:
        self._states: dict[str, str] = {}

    def on_event(self, event: events.Event) -> None:
        match event:
            case events.Notice(text, False):
                logger.info("%s", text)
            case events.Notice(text) | events.RecordingFailed(text):
                logger.warning("%s", text)
            case events.RelayReady() | Recorded():
                logger.info("%s", event)
            case events.StudioStatus():
                for camera in event.cameras:
                    picture = "{}x{}".format(*camera.size) if camera.has_picture and camera.size else "no picture"
                    self._log_change(f"Camera {camera.number}", f"{camera.name}, {picture}, lens {camera.lens}")
                for output in event.outputs:
                    self._log_change(f"Output {output.name}", f"{output.state} {output.reason}".strip())
                for view in event.app_views:
                    state = f"{view.size} by {view.transport or 'RTP'}" if view.is_shown else "not shown"
                    self._log_change(f"The {view.kind} of headset {view.headset}", state)
                self._log_change("Recording", str(event.recording.path) if event.recording else "none")

    def _log_change(self, subject: str, state: str) -> None:
        if self._states.get(subject) != state:
            self._states[subject] = state
            logger.info("%s: %s", subject, state)
