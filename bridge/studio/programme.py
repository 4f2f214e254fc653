"""The programme: the one picture, of whichever camera is on air, that the audience sees."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from fractions import Fraction

from nreal_observer.bridge.encoding.sound_mixer import SoundMixer
from nreal_observer.bridge.encoding.sound_selection import SoundSelector
from nreal_observer.bridge.ipc.commands import SetProgramme
from nreal_observer.bridge.ipc.settings import Settings
from nreal_observer.bridge.streaming.outputs import LiveOutputs
from nreal_observer.bridge.streaming.targets import OutputStatus
from nreal_observer.bridge.streaming.viewer_feed import ViewerFeed
from nreal_observer.bridge.studio.preview import FEED, Previewer
from nreal_observer.bridge.take.records import WEARER, Cut
from nreal_observer.calibration.base.units import MILLISECOND
from nreal_observer.devices.media.frames import CameraFrame, Sound

SOUND_FAILOVER_NS = 300 * MILLISECOND  # a stream cannot wait as long for late sound as a file can
MIX_WAIT_S, MAX_MIX_WAIT_S = 0.3, 10.0


def changed(before: Cut, change: SetProgramme, t_ns: int) -> Cut:
    """Returns what is on air after a change that is made at this time."""
    return Cut(
        t_ns,
        before.camera if change.camera is None else change.camera,
        before.inset if change.inset is None else change.inset,
        before.headset if change.headset is None else change.headset or None,
    )


class Programme:
    """Holds the operator's choices of what is on air, and sends the result to the previews, streams and viewers."""

    def __init__(
        self, settings: Settings, rate: Fraction, previewer: Previewer, viewers: ViewerFeed, warn: Callable[[str], None]
    ) -> None:
        self.cut = Cut(0, WEARER if settings.starts_on_wearer else 1, settings.inset)
        self.camera_after_take: int | None = None  # the one that goes on air again after a take without a camera
        self.is_camera_absent = False  # the first camera has no picture, so it cannot clock the wearer's view
        self.last_shown: CameraFrame | None = None
        self.viewers = viewers
        self._previewer = previewer
        self.is_matte_on, self.hides_anchor = settings.matte, settings.hides_anchor
        self._outputs = LiveOutputs(
            settings.streams, rate, warn, settings.stream_bit_rate, settings.virtual_camera_device
        )
        self._sound = SoundSelector(1, SOUND_FAILOVER_NS)
        self._mixer = SoundMixer(MIX_WAIT_S, MAX_MIX_WAIT_S, app_wait_s=MIX_WAIT_S)

    @property
    def leader(self) -> int:
        return self.leader_of(self.cut)

    def leader_of(self, cut: Cut) -> int:
        """Returns the camera whose frames clock the programme, or WEARER for the blank stand-in of the first one."""
        return cut.camera if self.is_camera_absent else cut.leader

    def show(self, frame: CameraFrame) -> CameraFrame:
        """Sends a finished frame to the previews and the live outputs, and returns it for the recording.

        Its time is made later than that of the frame before, which may be another camera's.
        """
        if self.last_shown and frame.t_ns <= self.last_shown.t_ns:
            frame = replace(frame, t_ns=self.last_shown.t_ns + 1)
        self.last_shown = frame
        self._previewer.offer(FEED, frame.rgb)
        self._outputs.offer(frame)
        self.viewers.offer(frame)
        return frame

    def play(self, camera: int, sound: Sound, t_ns: int) -> None:
        """Sends a camera's sound to the live outputs, if that camera supplies it now. `t_ns` is on the timeline."""
        for chosen in self._sound.add(camera, replace(sound, t_ns=t_ns)):
            self._send(self._mixer.add_camera(chosen))

    def play_app(self, sender: int, sound: Sound) -> None:
        """An app's sound is earlier than a camera's by that camera's delay, so it waits as long as the pictures do."""
        self._send(self._mixer.add_app(sender, sound))
        if shown := self.last_shown:
            self._send(self._mixer.give_up_before(shown.t_ns - SOUND_FAILOVER_NS))

    def end_app(self, sender: int) -> None:
        self._mixer.end_app(sender)

    def output_statuses(self) -> tuple[OutputStatus, ...]:
        return tuple(self._outputs.statuses())

    def close(self) -> None:
        self._outputs.close()

    def _send(self, sounds: Iterable[Sound]) -> None:
        for sound in sounds:
            self._outputs.offer_sound(sound)
            self.viewers.offer_sound(sound)
