"""The take's writer names a failure for what it is, and stores all the sound that it is given."""

import errno
import os

import cv2
import numpy as np
import pytest

from nreal_observer.bridge.take import records
from nreal_observer.bridge.take.folder import Manifest, TakeCamera
from nreal_observer.bridge.take.writer import TakeWriter
from nreal_observer.devices.cameras.camera import Sound
from nreal_observer.devices.phone.packets import Video
from support.takes import log_of
from support.video import sound_of

MANIFEST = Manifest(recorded="2026-01-02T03:04:05", rate=(25, 1), size=(64, 48), cameras=[TakeCamera("phone", True)])


def test_a_fault_of_ours_is_not_blamed_on_the_disk_and_does_not_end_the_take(tmp_path, capsys):
    warnings = []
    writer = TakeWriter(tmp_path / "a.take", MANIFEST, warnings.append)
    writer.log(records.Cut(1, object()))
    writer.log(records.Began(2))
    writer.close()
    (warning,) = warnings
    assert "TypeError" in warning
    assert "free space" not in warning
    assert "Traceback" in capsys.readouterr().err
    assert log_of(tmp_path / "a.take", "Began") == [[2]]


def test_data_that_the_disk_lost_is_reported(tmp_path, monkeypatch):
    def failing(_):
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    warnings = []
    writer = TakeWriter(tmp_path / "a.take", MANIFEST, warnings.append)
    monkeypatch.setattr(os, "fsync", failing)
    writer.close()
    assert os.strerror(errno.EIO) in warnings[0]


@pytest.mark.parametrize("lag", [-5, 0, 10], ids=["sound ahead", "in step", "sound behind"])
def test_no_sound_is_lost_when_the_phone_is_turned(tmp_path, lag):
    jpeg = cv2.imencode(".jpg", np.zeros((48, 64, 3), np.uint8))[1].tobytes()
    writer = TakeWriter(tmp_path / "a.take", MANIFEST, pytest.fail)
    for index in range(-5, 60):
        if 0 <= index < 50:
            header = Video(index + 1, 40.0 * index, index, "jpeg", True, 64, 48, 90 if index >= 25 else 0)
            writer.add_phone_frame(1, header, jpeg)
        if 0 <= index - lag < 50:
            writer.add_sound(1, Sound(np.full(1920, 9000, np.int16), 48_000, 40_000_000 * (index - lag)))
    writer.close()
    heard = [np.sum(sound_of(file) > 0.2) for file in (tmp_path / "a.take").glob("*.mkv")]
    assert (len(heard), sum(heard)) == (2, 50 * 1920)
