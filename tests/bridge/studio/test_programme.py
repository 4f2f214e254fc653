"""The sound that the programme gives to the streams."""

from fractions import Fraction
from unittest.mock import Mock

import numpy as np
import pytest

from nreal_observer.bridge.ipc.settings import Settings
from nreal_observer.bridge.studio import programme
from nreal_observer.devices.media.frames import CameraFrame, Sound

PIECE_NS = 20_000_000


@pytest.mark.parametrize("late_pieces", [0, 25, 100])
def test_a_late_microphone_is_mixed_in_and_the_apps_sound_goes_on_when_it_stops(monkeypatch, late_pieces):
    monkeypatch.setattr(programme, "LiveOutputs", lambda *_: outputs)
    outputs = Mock()
    show = programme.Programme(Settings(streams=("rtmp://127.0.0.1/live",)), Fraction(50), Mock(), Mock(), print)
    for now in range(200, 600):
        show.play_app(7, Sound(np.full(960, 20, np.int16), 48_000, now * PIECE_NS))
        t_ns = (now - late_pieces) * PIECE_NS
        show.show(CameraFrame(np.zeros((2, 2, 3), np.uint8), t_ns))
        if now < 500:
            show.play(1, Sound(np.full(960, 100, np.int16), 48_000, t_ns), t_ns)
    sounds = [call.args[0] for call in outputs.offer_sound.call_args_list]
    both = [sound for sound in sounds if 210 * PIECE_NS <= sound.t_ns < (490 - late_pieces) * PIECE_NS]
    assert {level for sound in both for level in sound.samples.ravel()} == {120}
    assert sounds[-1].samples.max() == 20 and sounds[-1].end_ns >= t_ns - 16 * PIECE_NS
