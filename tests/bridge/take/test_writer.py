"""The take's writer names a failure for what it is, reads each file once, and stores all its sound."""

import errno
import os
import zlib
from functools import partial

import av
import cv2
import numpy as np
import pytest

from nreal_observer.bridge.take import checksums, records
from nreal_observer.bridge.take.folder import Manifest, TakeCamera
from nreal_observer.bridge.take.writer import TakeWriter
from nreal_observer.devices.media.frames import Sound
from nreal_observer.devices.phone.packets import Video
from support.takes import log_of
from support.video import sound_of

MANIFEST = Manifest(recorded="2026-01-02T03:04:05", rate=(25, 1), size=(64, 48), cameras=[TakeCamera("phone", True)])


def test_a_fault_of_ours_is_not_blamed_on_the_disk_and_does_not_end_the_take(tmp_path, caplog):
    warnings = []
    writer = TakeWriter(tmp_path / "a.take", MANIFEST, warnings.append)
    writer.log(records.Cut(1, object()))
    writer.log(records.Began(2))
    writer.close()
    (warning,) = warnings
    assert "TypeError" in warning
    assert "free space" not in warning
    assert "Traceback" in caplog.text
    assert log_of(tmp_path / "a.take", "Began") == [[2]]


@pytest.mark.parametrize("number", [errno.ENOSPC, errno.EINVAL])
def test_an_error_of_ffmpeg_is_blamed_on_the_disk_only_if_it_comes_from_there(tmp_path, number):
    warnings = []
    writer = TakeWriter(tmp_path / "a.take", MANIFEST, warnings.append)
    writer.write_file("logo", partial(av.error.err_check, -number))
    writer.close()
    (warning,) = warnings
    assert ("free space" in warning) == (number == errno.ENOSPC)


def test_each_file_is_read_once_for_its_checksum_however_often_the_scene_is_edited(tmp_path, monkeypatch):
    def store_scene(name, text):
        (tmp_path / name).mkdir()
        (tmp_path / name / "scene.toml").write_text(text)
        if name == "scene":
            (tmp_path / "scene/model.glb").write_bytes(b"model")
        else:
            (tmp_path / name / "model.glb").hardlink_to(tmp_path / "scene/model.glb")

    read, checksum_of = [], checksums.checksum_of
    monkeypatch.setattr(checksums, "checksum_of", lambda path: read.append(path.name) or checksum_of(path))
    writer = TakeWriter(tmp_path, MANIFEST, pytest.fail)
    for name, text in (("scene", "a"), ("scene-2", "b"), ("scene-3", "c")):
        writer.write_file("scene", partial(store_scene, name, text))
    writer.close()
    logged = {name: value for _, stored in log_of(tmp_path, "FilesStored") for name, value in stored.items()}
    files = [tmp_path / "take.json", *tmp_path.glob("scene*/*")]
    assert logged == {path.relative_to(tmp_path).as_posix(): zlib.crc32(path.read_bytes()) for path in files}
    assert sorted(read) == ["model.glb", *["scene.toml"] * 3, "take.json"]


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
