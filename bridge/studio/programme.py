"""The programme: the one picture, of whichever camera is on air, that is shown, streamed and recorded."""

from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction

from nreal_observer.bridge.outputs.live.outputs import LiveOutputs
from nreal_observer.bridge.outputs.live.targets import OutputStatus
from nreal_observer.bridge.outputs.logo import Logo
from nreal_observer.bridge.outputs.sound_selection import SoundSelector
from nreal_observer.bridge.render.layer import Rectangle
from nreal_observer.bridge.settings import Settings
from nreal_observer.bridge.studio.preview import FEED, Previewer
from nreal_observer.bridge.take.records import WEARER, Cut
from nreal_observer.calibration.units import MILLISECOND
from nreal_observer.devices.cameras.camera import Picture, Sound

SOUND_FAILOVER_NS = 300 * MILLISECOND  # a stream cannot wait as long for late sound as a file can


class Programme:
    def __init__(self, settings: Settings, rate: Fraction, previewer: Previewer, warn: Callable[[str], None]) -> None:
        self.cut = Cut(0, WEARER if settings.starts_on_wearer else 1, settings.inset)
        self.last_shown: Picture | None = None
        self._previewer = previewer
        self._logo = Logo(settings.logo, settings.logo_corner) if settings.logo else None
        self._outputs = LiveOutputs(
            settings.streams, rate, warn, settings.stream_bit_rate, settings.virtual_camera_device
        )
        self._sound = SoundSelector(1, SOUND_FAILOVER_NS)

    @property
    def leader(self) -> int:
        return leader_of(self.cut)

    def switch(self, camera: int, inset: bool, t_ns: int = 0) -> Cut:
        """It takes effect with the next picture."""
        self.cut = Cut(t_ns, camera, inset)
        return self.cut

    def show(self, picture: Picture, area: Rectangle | None = None) -> Picture:
        """Returns it as it was shown: never earlier than the one before, which may be another camera's.

        `area` is the part between any black bars.
        """
        if self.last_shown and picture.t_ns <= self.last_shown.t_ns:
            picture = replace(picture, t_ns=self.last_shown.t_ns + 1)
        if self._logo:
            self._logo.draw_onto(picture.rgb[area.slices] if area else picture.rgb)
        self.last_shown = picture
        self._previewer.offer(FEED, picture.rgb)
        self._outputs.offer(picture)
        return picture

    def play(self, camera: int, sound: Sound, t_ns: int) -> None:
        """`t_ns` is the sound's time on the timeline."""
        for chosen in self._sound.add(camera, replace(sound, t_ns=t_ns)):
            self._outputs.offer_sound(chosen)

    def output_statuses(self) -> tuple[OutputStatus, ...]:
        return tuple(self._outputs.statuses())

    def close(self) -> None:
        self._outputs.close()


def leader_of(cut: Cut) -> int:
    """The number of the camera whose frames clock the programme. The wearer's view goes by the first camera's."""
    return max(cut.camera, 1)
