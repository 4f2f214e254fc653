"""The tracker's states, as frames drive them, and their lines in the log."""

import logging
from itertools import groupby

import numpy as np
import pytest

from nreal_observer.calibration.base.units import SECOND
from nreal_observer.calibration.markers.board import default_anchor
from nreal_observer.calibration.tracking.online.state import TrackingEvent, TrackingState, TrackingStateMachine
from nreal_observer.calibration.tracking.online.tracker import Tracker
from support import trials
from support.trials import true_lens

CLIP = trials.orbit(size=(640, 360))


@pytest.fixture(scope="module")
def pictures():
    """Two views of the anchor from places 3 cm apart, and a blank picture."""
    grays = {"here": CLIP.picture(0), "there": CLIP.picture(0.07), "blank": np.full((360, 640), 128)}
    return {name: np.dstack([gray.astype(np.uint8)] * 3) for name, gray in grays.items()}


class Feeder:
    def __init__(self, pictures):
        self.tracker = Tracker(default_anchor(), true_lens(CLIP), print, name="camera 2")
        self.pictures, self.t_ns = pictures, 0

    def show(self, name, frames=1):
        """Returns the states that the tracker passes through."""
        states = []
        for _ in range(frames):
            self.t_ns += SECOND // 30
            self.tracker.track(self.pictures[name], self.t_ns)
            states.append(self.tracker.state.name)
        return [state for state, _ in groupby(states)]

    def show_until(self, name, state):
        assert any(self.show(name) == [state] for _ in range(30))


def test_a_camera_is_found_held_knocked_lost_and_found_again(pictures):
    feeder = Feeder(pictures)
    assert feeder.tracker.state is TrackingState.INITIALIZING
    assert feeder.show("blank", 2) == ["INITIALIZING"]
    assert feeder.show("here", 20) == ["TRACKING", "SETTLING", "STATIONARY"]
    assert feeder.show("there", 22) == ["TRACKING", "SETTLING", "STATIONARY"]
    assert feeder.show("blank", 3) == ["LOST"]
    assert feeder.show("here") == ["TRACKING"]


@pytest.mark.parametrize(("picture", "state"), [("there", "TRACKING"), ("blank", "LOST")])
def test_settling_ends_when_the_camera_moves_or_is_covered(pictures, picture, state):
    feeder = Feeder(pictures)
    feeder.show_until("here", "SETTLING")
    assert feeder.show(picture) == [state]


def test_a_new_lens_or_a_clock_that_jumps_back_starts_again(pictures):
    feeder = Feeder(pictures)
    feeder.show_until("here", "STATIONARY")
    feeder.tracker.use_lens(None)
    assert feeder.show("blank") == ["INITIALIZING"]
    assert feeder.show("here") == ["TRACKING"]
    feeder.t_ns -= 5 * SECOND
    assert feeder.show("blank") == ["INITIALIZING"]


def test_the_tracker_logs_a_loss(pictures, caplog):
    feeder = Feeder(pictures)
    with caplog.at_level(logging.INFO):
        feeder.show("here")
        feeder.t_ns += 5 * SECOND
        feeder.show("blank")
    assert caplog.messages == [
        "Tracking state of camera 2: INITIALIZING -> TRACKING (changes: 1)",
        "Tracking state of camera 2: TRACKING -> LOST (changes: 1)",
    ]


def test_a_state_that_flickers_is_logged_once_in_five_seconds_and_the_last_change_is_not_lost(caplog):
    machine = TrackingStateMachine("camera 2")
    with caplog.at_level(logging.INFO):
        for frame in range(600):
            if frame < 200:
                machine.handle(TrackingEvent.NO_POSE if frame % 2 else TrackingEvent.POSE_FOUND)
            machine.log_changes(frame * SECOND // 30)
    assert caplog.messages == [
        "Tracking state of camera 2: INITIALIZING -> TRACKING (changes: 1)",
        "Tracking state of camera 2: TRACKING -> TRACKING (changes: 150)",
        "Tracking state of camera 2: TRACKING -> LOST (changes: 49)",
    ]
