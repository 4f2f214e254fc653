"""The programme: the one picture, of whichever camera is on air, that is shown, streamed and recorded."""

from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction

from nreal_observer.bridge.outputs.live.outputs import LiveOutputs
from nreal_observer.bridge.outputs.live.targets import OutputStatus
from nreal_observer.bridge.outputs.logo import Logo
from nreal_observer.bridge.settings import Settings
from nreal_observer.bridge.studio.preview import SIZES, Previewer
from nreal_observer.bridge.take.records import WEARER, Cut
from nreal_observer.devices.cameras.camera import Picture, Sound


class Programme:
    def __init__(self, settings: Settings, rate: Fraction, previewer: Previewer, warn: Callable[[str], None]) -> None:
        self.cut = Cut(0, WEARER if settings.starts_on_wearer else 1, settings.inset)
        self._previewer = previewer
        self._logo = Logo(settings.logo, settings.logo_corner) if settings.logo else None
        self._outputs = LiveOutputs(settings.streams, rate, warn)
        self._shown_ns: int | None = None

    def switch(self, camera: int, inset: bool) -> Cut:
        """It takes effect with the next picture."""
        self.cut = Cut(0 if self._shown_ns is None else self._shown_ns + 1, camera, inset)
        return self.cut

    def show(self, picture: Picture) -> Picture:
        """Returns it as it was shown: never earlier than the one before, which may be another camera's."""
        if self._shown_ns is not None and picture.t_ns <= self._shown_ns:
            picture = replace(picture, t_ns=self._shown_ns + 1)
        self._shown_ns = picture.t_ns
        if self._logo:
            self._logo.draw_onto(picture.rgb)
        for name in SIZES:
            self._previewer.offer(name, picture.rgb)
        self._outputs.offer(picture)
        return picture

    def play(self, sound: Sound) -> None:
        self._outputs.offer_sound(sound)

    def output_statuses(self) -> tuple[OutputStatus, ...]:
        return tuple(self._outputs.statuses())

    def close(self) -> None:
        self._outputs.close()
