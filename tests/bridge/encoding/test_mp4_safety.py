"""What is on the disk after a kill, a full disk or a failure, and where the finished file's index lies."""

import errno
import os
import shutil
import struct
import subprocess
import sys
import threading
from contextlib import closing, suppress
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
import pytest

from nreal_observer.bridge.encoding import faststart
from nreal_observer.bridge.encoding.mp4 import Mp4Writer
from nreal_observer.bridge.encoding.mp4_muxer import FragmentedFile
from nreal_observer.bridge.encoding.recorder import Recorder
from nreal_observer.calibration.base.drafts import remove_abandoned_drafts
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.devices.media.frames import CameraFrame, Sound
from support.video import ffmpeg, frames_of, probe

FRAMES, MS = 60, 1_000_000
NOISE = np.random.default_rng(1).integers(0, 256, (FRAMES, 16, 64, 3), np.uint8)
INDEX_FIRST, INDEX_LAST = ["ftyp", "moov", "mdat"], ["ftyp", "mdat", "moov"]
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="it has neither SIGKILL nor a limit on file size")


def numbered_image(index):
    return np.vstack([np.full((32, 64, 3), 4 * index, np.uint8), NOISE[index]])


def open_writer(path, **options):
    return closing(Mp4Writer(path, Fraction(25), CameraFrame(numbered_image(0), 0), has_sound=True, **options))


def fill(writer, sound_until=FRAMES):
    for index in range(FRAMES):
        writer.write(CameraFrame(numbered_image(index), 40 * index * MS))
        if index < sound_until:
            writer.write_sound(Sound(np.zeros(1920, np.int16), 48_000, 40 * index * MS))


@pytest.fixture
def recording(tmp_path):
    """A finished live recording, alone in its folder."""
    (tmp_path / "out").mkdir()
    with open_writer(tmp_path / "out/a.mp4") as writer:
        fill(writer)
    return tmp_path / "out/a.mp4"


def frame_numbers(path):
    """Raises an error if any frame is damaged."""
    with av.open(str(path)) as file:
        greys = [frame.to_ndarray()[8, 8] for frame in file.decode(video=0)]
    return [round((int(grey) - 16) * 255 / 219 / 4) for grey in greys]


def box_types(path):
    """Lists the top-level boxes apart from padding, and checks that the last one is whole."""
    data, start, types = path.read_bytes(), 0, []
    while start < len(data):
        size, box_type = struct.unpack_from(">I4s", data, start)
        start += struct.unpack_from(">Q", data, start + 8)[0] if size == 1 else size
        types += [] if box_type == b"free" else [box_type.decode()]
    assert start == len(data)
    return types


def run_faststart(path):
    """Returns its warnings."""
    warnings = []
    faststart.start_faststart([path], warnings.append).join()
    assert list(path.parent.iterdir()) == [path]
    return warnings


def failing_with(error):
    def fail(*_):
        raise error

    return fail


def test_faststart_moves_the_index_to_the_front_and_changes_no_packet_or_tag(recording):
    def contents():
        found = probe(recording, "-show_packets", "-show_data_hash", "crc32")
        packets = sorted(found["packets"], key=lambda packet: (packet["stream_index"], packet["dts"]))
        return found["streams"], [packet | {"pos": None} for packet in packets]

    recording.chmod(0o600)
    before, mode = contents(), recording.stat().st_mode
    assert box_types(recording) == INDEX_LAST
    assert run_faststart(recording) == []
    assert box_types(recording) == INDEX_FIRST and b"elst" not in recording.read_bytes()
    assert contents() == before and recording.stat().st_mode == mode
    assert frame_numbers(recording) == list(range(FRAMES))
    assert (before[0][0]["duration"], before[0][0]["avg_frame_rate"]) == ("2.400000", "25/1")


# The remux ends later than the supervisor would wait for a process that has closed its pipe.
SLOW_REMUX = """
import shutil, threading, time
shutil.copymode = lambda *_: time.sleep(2.5 * (threading.current_thread().name == "faststart"))
"""


def test_a_run_that_ends_by_itself_waits_until_the_index_is_first_and_leaves_no_draft(start, write, tmp_path):
    hooks = write("sitecustomize.py", SLOW_REMUX).parent
    env = {"PYTHONPATH": os.pathsep.join(filter(None, [str(hooks), os.environ.get("PYTHONPATH")]))}
    ffmpeg("-f", "lavfi", "-i", "testsrc=s=160x120:d=0.4", tmp_path / "in.mp4")
    start("serve", "--camera", "in.mp4", "--record", "out/a.mp4", env=env).finish()
    assert box_types(tmp_path / "out/a.mp4") == INDEX_FIRST
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["a.mp4", "a.take"]


def test_a_render_has_its_index_first_no_edit_list_and_the_same_bytes_each_time(tmp_path):
    first, second = tmp_path / "a.mp4", tmp_path / "b.mp4"
    for path in (first, second):
        with open_writer(path, best=True) as writer:
            fill(writer)
    assert first.read_bytes() == second.read_bytes()
    assert box_types(first) == INDEX_FIRST and b"elst" not in first.read_bytes()
    assert frame_numbers(first) == list(range(FRAMES))
    assert [stream["start_time"] for stream in probe(first)["streams"]] == ["0.000000"] * 2


@pytest.mark.parametrize(
    ("owner", "name", "replacement", "warning"),
    [
        (os, "replace", failing_with(PermissionError()), None),
        (os, "fsync", failing_with(OSError(errno.EIO, "Input/output error")), None),
        (shutil, "disk_usage", lambda _: SimpleNamespace(free=1000), None),
        (faststart, "INDEX_BYTES_PER_PACKET", -45, None),
        (shutil, "copymode", failing_with(TypeError()), "is complete. But: Moving its index"),
    ],
    ids=["open in a player on Windows", "bad disk", "little room", "index too large", "our own fault"],
)
def test_a_faststart_that_fails_leaves_the_recording_as_it_was(
    recording, monkeypatch, owner, name, replacement, warning
):
    before = recording.read_bytes()
    monkeypatch.setattr(owner, name, replacement)
    assert [warning in text for text in run_faststart(recording)] == [True] * bool(warning)
    assert recording.read_bytes() == before


def test_a_recording_that_is_moved_during_faststart_does_not_replace_what_took_its_name(
    recording, tmp_path, monkeypatch
):
    def move(*_):
        recording.rename(tmp_path / "moved.mp4")
        recording.write_bytes(b"another")

    monkeypatch.setattr(shutil, "copymode", move)
    run_faststart(recording)
    assert recording.read_bytes() == b"another"
    assert frame_numbers(tmp_path / "moved.mp4") == list(range(FRAMES))


def test_a_reader_that_has_the_recording_open_gets_the_whole_of_it(recording):
    before = recording.read_bytes()
    with recording.open("rb", buffering=0) as download:
        start = download.read(1000)
        run_faststart(recording)
        assert start + download.read() == before


FASTSTART_AT_EXIT = """
import os, resource, shutil, sys, threading
from pathlib import Path
from nreal_observer.bridge.encoding import faststart

path, fault, remux = Path(sys.argv[1]), sys.argv[2], faststart._remux
faststart._remux = lambda *paths: (threading.main_thread().join(), remux(*paths))
if fault == "slow":
    faststart.EXIT_WAIT_S = 0
if fault == "full":
    resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size // 2,) * 2)
if fault == "kill":
    shutil.copymode = lambda *_: os.kill(os.getpid(), 9)
faststart.start_faststart([path], print)
"""


@posix_only
@pytest.mark.parametrize("fault", ["none", "slow", "full", "kill"])
def test_a_process_that_ends_during_faststart_leaves_a_whole_recording_and_no_draft(recording, fault):
    run = subprocess.run([sys.executable, "-c", FASTSTART_AT_EXIT, recording, fault], capture_output=True)
    assert (run.returncode, run.stdout) == (-9 if fault == "kill" else 0, b"")
    if fault == "kill":
        remove_abandoned_drafts(recording.parent)  # as the next command that writes into this folder does
    assert list(recording.parent.iterdir()) == [recording]
    assert box_types(recording) == (INDEX_FIRST if fault == "none" else INDEX_LAST)
    assert frame_numbers(recording) == list(range(FRAMES))


def test_a_kill_at_any_write_leaves_all_but_the_last_second(tmp_path, monkeypatch):
    """After each write and halfway through it, the file is what a kill would leave. The sound stops midway."""
    path, write, counts = tmp_path / "a.mp4", FragmentedFile.write, []

    def watched(file, data):
        middle = len(data) // 2 if len(data) > 16 else 0  # one box header is written whole
        for part in (data[:middle], data[middle:]):
            write(file, part)
            if writer.frames >= 25:
                frames = []
                with av.open(str(path)) as left, suppress(av.InvalidDataError):  # the frame that was being written
                    frames.extend(left.decode(video=0))
                counts.append((len(frames), writer.frames))
        return len(data)

    monkeypatch.setattr(FragmentedFile, "write", watched)
    with open_writer(path) as writer:
        fill(writer, sound_until=20)
    assert all(left > written - 25 for left, written in counts)
    assert len(counts) > 10 and counts[-5:] == [(FRAMES, FRAMES)] * 5


def test_the_index_is_forced_to_the_disk_before_the_fragments_are_hidden(tmp_path, monkeypatch):
    synced, thread = [], threading.current_thread()

    def note_sync(_):
        if threading.current_thread() is thread:
            synced.append(box_types(tmp_path / "a.mp4"))

    monkeypatch.setattr(os, "fsync", note_sync)
    with open_writer(tmp_path / "a.mp4") as writer:
        fill(writer)
    assert synced[0][-3:] == ["moof", "mdat", "moov"]


def test_a_failed_sync_is_reported_as_a_fault_of_the_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", failing_with(OSError(errno.EIO, "Input/output error")))
    recorder = Recorder(tmp_path / "a.mp4", Fraction(25))
    recorder.add(CameraFrame(numbered_image(0), 0))
    with pytest.raises(UserError, match=r"cannot be written \(Input/output error"):
        recorder.finish()


@posix_only
def test_a_disk_that_fills_at_any_point_leaves_only_whole_fragments(recording):
    import resource

    size, index_start = recording.stat().st_size, recording.read_bytes().rindex(b"moov") - 4
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    for room in (
        size // 2,
        size // 2 + 999,
        index_start - 3000,
        index_start - 1,
        index_start,
        index_start + 4,
        size - 1,
    ):
        error = None
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            with open_writer(recording) as writer:
                fill(writer)
        except OSError as raised:
            error = raised
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        numbers = frame_numbers(recording)
        assert box_types(recording)[-2:] == ["moof", "mdat"]
        assert numbers == list(range(len(numbers))) and len(numbers) > writer.frames - 12
        # If only the index has no room, no frame is lost, so that is no error.
        assert (error is None and len(numbers) == FRAMES) == (room >= index_start)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="only Linux has /dev/full")
@pytest.mark.parametrize("best", [False, True])
@pytest.mark.parametrize("has_sound", [False, True])
@pytest.mark.parametrize("frames", [1, 20])
def test_a_disk_with_no_room_for_the_header_gives_an_error(best, has_sound, frames):
    recorder = Recorder(Path("/dev/full"), Fraction(30), has_sound, best=best)
    for number in range(frames):
        with suppress(UserError):
            recorder.add(CameraFrame(np.zeros((90, 160, 3), np.uint8), number * 33_333_333))
    with pytest.raises(UserError, match="No space left"):
        recorder.finish()


def test_an_unexpected_error_is_logged_and_not_blamed_on_the_disk(tmp_path, caplog):
    recorder = Recorder(tmp_path / "a.mp4", Fraction(25))
    for index in range(3):
        recorder.add(CameraFrame(numbered_image(index), 40 * index * MS))
    with suppress(UserError):
        recorder.add(CameraFrame(None, 120 * MS))
    with pytest.raises(UserError, match=r"a.mp4 stopped because of a fault in nreal-observer \(AttributeError"):
        recorder.finish()
    assert "Traceback" in caplog.text and frame_numbers(tmp_path / "a.mp4") == [0, 1, 2]


RECORD_UNTIL_STOPPED = """
import os, resource, sys
from fractions import Fraction
from pathlib import Path
import numpy as np
from nreal_observer.bridge.encoding.recorder import Recorder
from nreal_observer.devices.media.frames import CameraFrame

path, fault = Path(sys.argv[1]), sys.argv[2]
if fault == "full":
    resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))
recorder, noise = Recorder(path, Fraction(25), has_sound=True), np.random.default_rng(1)
try:
    for index in range(100 if fault == "kill" else 10_000):
        recorder.add(CameraFrame(noise.integers(0, 256, (48, 64, 3), np.uint8), index * 40_000_000))
        print(index, flush=True)
    os.kill(os.getpid(), 9)
except Exception as error:
    print(error, file=sys.stderr)
    recorder.finish()
"""


@posix_only
@pytest.mark.parametrize(("fault", "message"), [("kill", ""), ("full", "a.mp4: cannot be written (File too large)")])
def test_a_real_kill_or_a_full_disk_leaves_a_playable_file(tmp_path, fault, message):
    command = [sys.executable, "-c", RECORD_UNTIL_STOPPED, tmp_path / "a.mp4", fault]
    run = subprocess.run(command, capture_output=True, encoding="utf-8")
    assert run.returncode and message in run.stderr
    assert len(frames_of(tmp_path / "a.mp4")) > len(run.stdout.split()) - 25 > 25
