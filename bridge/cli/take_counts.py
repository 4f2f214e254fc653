"""Works out each take's own frame counts, as the cameras' statuses count from the start of the service."""

from pathlib import Path

from nreal_observer.bridge.ipc.events import CameraStatus, StudioStatus


class TakeCounts:
    """Follows the studio's statuses. The studio sends one at once when a take starts, and when it is stopped."""

    def __init__(self) -> None:
        self._path: Path | None = None
        self._had_frames = False
        self._is_stopped = False
        self._at_start: dict[int, CameraStatus] = {}  # empty for a take that began with the service
        self._at_end: tuple[CameraStatus, ...] = ()

    def on_status(self, status: StudioStatus) -> None:
        recording = status.recording
        if recording and recording.path != self._path:
            self._path, self._is_stopped = recording.path, False
            self._at_start = {camera.number: camera for camera in status.cameras} if self._had_frames else {}
        if not self._is_stopped:
            self._at_end = status.cameras
            # A take that began with the service may be stopped while its file's last frames still wait.
            self._is_stopped = bool(self._at_start) and (recording is None or recording.finishing)
        self._had_frames = any(camera.frames for camera in status.cameras)

    def sentences(self) -> list[str]:
        """Returns a sentence about the latest take for each camera that is tracked."""
        sentences = []
        for end in (camera for camera in self._at_end if camera.located or camera.problem):
            start = self._at_start.get(end.number, CameraStatus())
            name = f"Camera {end.number}" if len(self._at_end) > 1 else "The camera"
            # The statuses are not taken at the take's very first and last frame.
            counts = f"{end.located - start.located} of {end.frames - start.frames} frames tracked meanwhile"
            sentences.append(f"{name} was located in {counts}; {end.dropped - start.dropped} dropped.")
        return sentences
