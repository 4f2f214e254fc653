"""Says how well each camera was located during one recording. The cameras' own counts cover the whole run."""

from nreal_observer.bridge.ipc.events import CameraStatus, StudioStatus


class TakeCounts:
    """Keeps the cameras' counts from the start and from the end of the latest recording."""

    def __init__(self) -> None:
        self._was_recording = False
        self._before: tuple[CameraStatus, ...] = ()
        self._after: tuple[CameraStatus, ...] = ()

    def on_status(self, status: StudioStatus) -> None:
        if status.recording and not self._was_recording:
            self._before = status.cameras
        if status.recording or self._was_recording:
            self._after = status.cameras
        self._was_recording = status.recording is not None

    def sentences(self) -> list[str]:
        """Gives shares and not counts, as a status comes a few frames before or after the recording's ends."""
        sentences = []
        for before, after in zip(self._before, self._after, strict=True):
            frames, located = after.frames - before.frames, after.located - before.located
            if frames > 0 and (located or after.problem):
                name = f"Camera {after.number}" if len(self._after) > 1 else "The camera"
                dropped = after.dropped - before.dropped
                sentences.append(f"{name} was located in {100 * located // frames}% of the frames; {dropped} dropped.")
        return sentences
