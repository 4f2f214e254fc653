"""What is on the disk after a kill or a full disk, and where the finished file's index lies."""

import errno
import os
import struct
import subprocess
import sys
from contextlib import closing, suppress
from fractions import Fraction

import av
import numpy as np
import pytest

from nreal_observer.bridge.outputs import mp4_file
from nreal_observer.bridge.outputs.mp4 import Mp4Writer
from nreal_observer.devices.cameras.camera import Picture, Sound
from support.video import frames_of, probe

FRAMES, MS = 60, 1_000_000
NOISE = np.random.default_rng(1).integers(0, 256, (FRAMES, 16, 64, 3), np.uint8)
WAYS = {"copied": (1 << 24, 1 << 27), "copied across the gap": (20_000, 1 << 27), "in place": (20_000, 0)}


@pytest.fixture(params=WAYS)
def way(request, monkeypatch):
    """Each way of finishing, with the sizes that choose it scaled down."""
    monkeypatch.setattr(mp4_file, "HEAD_BYTES", WAYS[request.param][0])
    monkeypatch.setattr(mp4_file, "MAX_COPIED_BYTES", WAYS[request.param][1])


def picture(index):
    return np.vstack([np.full((32, 64, 3), 4 * index, np.uint8), NOISE[index]])


def opened(path, **options):
    return closing(Mp4Writer(path, Fraction(25), Picture(picture(0), 0), has_sound=True, **options))


def fill(writer, sound_until=FRAMES):
    for index in range(FRAMES):
        writer.write(picture(index), 40 * index * MS)
        if index < sound_until:
            writer.write_sound(Sound(np.zeros(1920, np.int16), 48_000, 40 * index * MS))


def shown(path):
    with av.open(str(path)) as file:
        greys = [frame.to_ndarray()[8, 8] for frame in file.decode(video=0)]
    return [round((int(grey) - 16) * 255 / 219 / 4) for grey in greys]


def layout(path):
    data, start, kinds = path.read_bytes(), 0, []
    while start < len(data):
        size, kind, long_size = struct.unpack_from(">I4sQ", data, start)
        start += long_size if size == 1 else size
        kinds.append(kind.decode())
    assert start == len(data)
    return kinds


def test_a_finished_file_has_its_index_first_and_its_frames_in_order(tmp_path, way):
    with opened(tmp_path / "a.mp4") as writer:
        fill(writer)
    assert layout(tmp_path / "a.mp4") == ["ftyp", "moov", "mdat"]
    assert len(frames_of(tmp_path / "a.mp4")) == FRAMES and shown(tmp_path / "a.mp4") == list(range(FRAMES))
    found = probe(tmp_path / "a.mp4", "-show_packets", "-select_streams", "v")
    assert (found["streams"][0]["duration"], found["streams"][0]["avg_frame_rate"]) == ("2.400000", "25/1")
    assert np.diff([int(packet["pos"]) for packet in found["packets"]]).min() > 0
    assert [path.name for path in tmp_path.iterdir()] == ["a.mp4"]


@pytest.mark.parametrize(("head_bytes", "boxes"), [(1 << 24, ["mdat", "moov"]), (20_000, ["moov", "mdat"])])
def test_a_file_that_windows_will_not_replace_is_finished_in_place(tmp_path, monkeypatch, head_bytes, boxes):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(mp4_file, "HEAD_BYTES", head_bytes)
    monkeypatch.setattr(os, "replace", refuse)
    with opened(tmp_path / "a.mp4") as writer:
        fill(writer)
    assert layout(tmp_path / "a.mp4") == ["ftyp", *boxes]
    assert shown(tmp_path / "a.mp4") == list(range(FRAMES))
    assert [path.name for path in tmp_path.iterdir()] == ["a.mp4"]


def test_an_index_too_long_for_its_room_stays_at_the_end(tmp_path, monkeypatch):
    monkeypatch.setattr(mp4_file, "HEAD_BYTES", 1000)
    monkeypatch.setattr(mp4_file, "MAX_COPIED_BYTES", 0)
    with opened(tmp_path / "a.mp4") as writer:
        fill(writer)
    assert layout(tmp_path / "a.mp4") == ["ftyp", "mdat", "moov"]
    assert shown(tmp_path / "a.mp4") == list(range(FRAMES))


@pytest.mark.parametrize("best", [False, True])
def test_a_kill_at_any_write_leaves_all_but_the_last_second(tmp_path, way, monkeypatch, best):
    """Before each write and halfway through it, the file is what a kill would leave. The sound stops midway."""
    path, write_at, counts = tmp_path / "a.mp4", mp4_file._write_at, []

    def watched(file, position, data):
        for part in (data[: len(data) // 2] if len(data) > 16 else b"", data):  # one box header is written whole
            write_at(file, position, part)
            if writer.frames >= 25:
                with av.open(str(path)) as left:
                    frames = []
                    with suppress(av.InvalidDataError):  # the frame that was being written
                        frames.extend(left.decode(video=0))
                counts.append(len(frames))
                assert len(frames) > writer.frames - 25

    monkeypatch.setattr(mp4_file, "_write_at", watched)
    with opened(path, best=best) as writer:
        fill(writer, sound_until=20)
    assert len(counts) > 10 and counts[-5:] == [FRAMES] * 5


def test_a_disk_that_fills_while_finishing_costs_nothing_that_was_written(tmp_path, way, monkeypatch):
    write_at = mp4_file._write_at
    for failing in range(9):
        writes = iter(range(failing))

        def filling(file, position, data, writes=writes):
            if next(writes, None) is None:
                write_at(file, position, data[: len(data) // 2] if len(data) > 16 else b"")
                raise OSError(errno.ENOSPC, "No space left on device")
            write_at(file, position, data)

        with monkeypatch.context() as patch, suppress(OSError), opened(tmp_path / "a.mp4") as writer:
            fill(writer)
            patch.setattr(mp4_file, "_write_at", filling)
        frames = shown(tmp_path / "a.mp4")
        assert frames == list(range(len(frames))) and len(frames) > FRAMES - 12
        assert [path.name for path in tmp_path.iterdir()] == ["a.mp4"]


RECORD_UNTIL_STOPPED = """
import os, resource, sys
from fractions import Fraction
from pathlib import Path
import numpy as np
from nreal_observer.bridge.outputs.recorder import Recorder
from nreal_observer.devices.cameras.camera import Picture

path, fault = Path(sys.argv[1]), sys.argv[2]
if fault == "full":
    resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))
recorder, noise = Recorder(path, Fraction(25), has_sound=True), np.random.default_rng(1)
try:
    for index in range(100 if fault == "kill" else 10_000):
        recorder.add(Picture(noise.integers(0, 256, (48, 64, 3), np.uint8), index * 40_000_000))
        print(index, flush=True)
    os.kill(os.getpid(), 9)
except Exception as error:
    print(error, file=sys.stderr)
    recorder.finish()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="it has neither SIGKILL nor a limit on file size")
@pytest.mark.parametrize(("fault", "said"), [("kill", ""), ("full", "a.mp4: cannot be written (File too large)")])
def test_a_real_kill_or_a_full_disk_leaves_a_playable_file(tmp_path, fault, said):
    command = [sys.executable, "-c", RECORD_UNTIL_STOPPED, tmp_path / "a.mp4", fault]
    run = subprocess.run(command, capture_output=True, encoding="utf-8")
    assert run.returncode and said in run.stderr
    assert len(frames_of(tmp_path / "a.mp4")) > len(run.stdout.split()) - 25 > 25


def test_a_recording_that_was_moved_does_not_replace_what_took_its_name(tmp_path):
    with opened(tmp_path / "a.mp4") as writer:
        fill(writer)
        (tmp_path / "a.mp4").rename(tmp_path / "moved.mp4")
        (tmp_path / "a.mp4").write_bytes(b"another")
    assert (tmp_path / "a.mp4").read_bytes() == b"another"
    assert shown(tmp_path / "moved.mp4") == list(range(FRAMES))


def test_the_best_quality_gives_the_same_bytes_each_time(tmp_path):
    for name in "ab":
        with opened(tmp_path / f"{name}.mp4", best=True) as writer:
            fill(writer)
    assert (tmp_path / "a.mp4").read_bytes() == (tmp_path / "b.mp4").read_bytes()
    assert shown(tmp_path / "a.mp4") == list(range(FRAMES))
