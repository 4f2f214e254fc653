"""What the terminal prints for the service's events."""

from pathlib import Path

from nreal_observer.bridge.cli.terminal import Terminal
from nreal_observer.bridge.encoding.result import Recorded
from nreal_observer.bridge.ipc.events import CameraStatus, RecordingStatus, RelayStatus, StudioReady, StudioStatus


def status(frames, located, dropped, take=None, finishing=False):
    camera = CameraStatus(frames=frames, located=located, dropped=dropped)
    return StudioStatus((camera,), recording=take and RecordingStatus(Path(take), 0, finishing))


def printed(capsys, *events):
    with Terminal() as terminal:
        for event in events:
            terminal.show(event)
    return capsys.readouterr().out.splitlines()


def test_each_take_has_its_own_counts(capsys):
    first = [status(0, 0, 0), status(2, 2, 0, "a"), status(30, 30, 1, "a", True), status(31, 31, 1)]
    second = [status(90, 80, 3), status(94, 84, 3, "b"), status(116, 104, 5, "b", True), status(150, 130, 9)]
    assert printed(capsys, *first, Recorded(Path("a"), 31, 1), *second, Recorded(Path("b"), 22, 0.7)) == [
        "Recorded a: 31 frames, 1.0 s. The camera was located in 31 of 31 frames tracked meanwhile; 1 dropped.",
        "Recorded b: 22 frames, 0.7 s. The camera was located in 20 of 22 frames tracked meanwhile; 2 dropped.",
    ]


def test_a_lock_is_shown(capsys):
    assert "Locked: new headsets are refused" in printed(capsys, StudioReady([], []), RelayStatus(locked=True))[0]
