"""Files, network streams and webcams as cameras, and the thread that reads them."""

import io
import socket
import time
from contextlib import closing
from dataclasses import replace
from fractions import Fraction
from functools import partial
from http.server import SimpleHTTPRequestHandler
from unittest.mock import Mock

import av
import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from nreal_observer.bridge.take.folder import Manifest, TakeCamera
from nreal_observer.bridge.take.footage import read_frames
from nreal_observer.bridge.take.reader import Take
from nreal_observer.bridge.take.writer import TakeWriter
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.devices.capture.reader import Capture, open_camera
from nreal_observer.devices.media.frames import CameraFrame, CameraLostError
from nreal_observer.devices.media.video_file import VideoFile
from support.camera_servers import MotionJpeg, Rtsp, serving
from support.service import wait_until
from support.video import ffmpeg

MS = 1_000_000


def make_clip(path, *options, source="color=0xC83C1E:s=64x48:r=25"):
    ffmpeg("-f", "lavfi", "-i", source, "-frames:v", 10, *options, path)
    return path


def read_file(path):
    with closing(VideoFile(path)) as file:
        return list(file.pictures())


def read_until_lost(url):
    frames = []
    with closing(open_camera(url)) as camera, pytest.raises(CameraLostError):
        while True:
            frames.append(camera.read())
    return {round(frame.rgb.mean() / 10): frame.t_ns for frame in frames}


@pytest.mark.parametrize("matrix", ["bt709", "smpte170m"])
@pytest.mark.parametrize("levels", ["tv", "pc"])
@pytest.mark.parametrize("pixels", ["yuv420p", "yuv420p10le"])
def test_a_file_is_decoded_by_its_colour_tags(tmp_path, matrix, levels, pixels):
    convert = f"format=rgb24,scale=out_color_matrix={matrix}:out_range={levels},format={pixels}"
    clip = make_clip(tmp_path / "a.mp4", "-vf", convert, "-colorspace", matrix, "-color_range", levels)
    assert read_file(clip)[0].rgb[24, 32].tolist() == pytest.approx((200, 60, 30), abs=4)


@pytest.mark.parametrize(
    ("name", "options"),
    [("12:30 é.mp4", []), ("a.ts", ["-output_ts_offset", 9]), ("a.h264", []), ("a.avi", ["-c:v", "libx264", "-bf", 3])],
)
def test_a_files_frames_are_timed_from_the_first(tmp_path, name, options):
    assert [frame.t_ns for frame in read_file(make_clip(tmp_path / name, *options))] == [40 * MS * n for n in range(10)]


def test_a_phones_portrait_clip_comes_out_as_ffmpeg_shows_it(shared):
    path = shared / "data/footage/phone/portrait_4k60.mp4"
    with closing(VideoFile(path)) as file:
        ours = next(file.pictures()).rgb
    theirs = np.frombuffer(ffmpeg("-i", path, "-frames:v", 1, "-f", "rawvideo", "-pix_fmt", "rgb24", "-"), np.uint8)
    assert ours.shape == (3840, 2160, 3)
    assert cv2.absdiff(ours, theirs.reshape(ours.shape)).mean() < 2


def test_a_file_plays_at_its_own_speed_and_never_early(tmp_path):
    with closing(open_camera(str(make_clip(tmp_path / "a.mp4")))) as camera:
        readings = [(frame.t_ns, time.perf_counter_ns()) for frame in iter(camera.read, None)]
    assert np.diff([t_ns for t_ns, _ in readings]).tolist() == [40 * MS] * 9
    assert all(t_ns <= read_ns + MS for t_ns, read_ns in readings)


def test_a_file_with_no_video_is_refused(tmp_path):
    ffmpeg("-f", "lavfi", "-i", "sine=d=0.1", tmp_path / "a.wav")
    with pytest.raises(UserError, match="no video track"):
        open_camera(str(tmp_path / "a.wav"))


@pytest.mark.realtime
def test_an_http_motion_jpeg_stream_is_timed_by_arrival():
    with serving(MotionJpeg) as port:
        times = read_until_lost(f"http://127.0.0.1:{port}/video")
    assert list(times)[-5:] == [15, 16, 17, 18, 19]
    assert times[19] - times[12] > 400 * MS  # FFmpeg's made-up 25 fps would give 280


@pytest.mark.realtime
def test_an_rtsp_stream_keeps_its_own_spacing_through_a_stall():
    with serving(Rtsp) as port:
        times = read_until_lost(f"rtsp://127.0.0.1:{port}/camera")
    assert list(times)[-5:] == [15, 16, 17, 18, 19]
    # By arrival, the stall would put 300 ms between frames 13 and 14.
    assert max(np.diff([times[index] for index in range(13, 20)])) < 51 * MS


def test_a_finished_clip_on_a_web_server_is_played_whole(tmp_path):
    make_clip(tmp_path / "a.mp4", "-movflags", "faststart")

    class Files(SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=tmp_path)

    with serving(Files) as port, closing(open_camera(f"http://127.0.0.1:{port}/a.mp4")) as camera:
        assert np.diff([frame.t_ns for frame in iter(camera.read, None)]).tolist() == [40 * MS] * 9


def test_a_stream_that_is_not_there_is_named_without_its_password():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(UserError, match=r"rtsp://127.0.0.1:\d+/a cannot be opened \(Connection refused"):
            open_camera(f"rtsp://me:secret@127.0.0.1:{unused.getsockname()[1]}/a")


def test_a_webcam_gives_rgb_at_the_time_of_reading(tmp_path, monkeypatch):
    """There is no webcam here, so OpenCV is handed a file where it would open the device."""
    clip, open_capture = make_clip(tmp_path / "a.avi", "-c:v", "mjpeg"), cv2.VideoCapture
    monkeypatch.setattr(cv2, "VideoCapture", lambda index: open_capture({3: str(clip)}[index]))
    with closing(open_camera("3")) as camera:
        before_ns, frame, after_ns = time.perf_counter_ns(), camera.read(), time.perf_counter_ns()
        assert before_ns < frame.t_ns < after_ns
        assert frame.rgb[24, 32].tolist() == pytest.approx((200, 60, 30), abs=5)
        with pytest.raises(CameraLostError):
            for _ in range(10):
                camera.read()


def test_a_webcams_own_jpegs_go_into_the_take_unchanged(tmp_path, monkeypatch):
    """A camera's JPEGs have no Huffman tables, and a busy USB port spoils one now and then."""
    make_clip(tmp_path / "a.avi", "-c:v", "mjpeg", "-huffman", "default", "-pix_fmt", "yuvj422p")
    with av.open(str(tmp_path / "a.avi")) as clip:
        whole = [bytes(packet) for packet in clip.demux(video=0) if packet.size][:3]
    jpegs = [
        jpeg[: (at := jpeg.index(b"\xff\xc4"))] + jpeg[at + 2 + int.from_bytes(jpeg[at + 2 : at + 4]) :]
        for jpeg in whole
    ]
    buffers = iter([jpegs[0], b"spoilt", *jpegs[1:]])
    device = Mock(retrieve=lambda: (True, np.frombuffer(next(buffers), np.uint8)[None]), get=lambda _: 25)
    monkeypatch.setattr(cv2, "VideoCapture", lambda _: device)
    manifest = Manifest(recorded="2026-01-02T03:04:05", rate=(25, 1), size=(64, 48), cameras=[TakeCamera("webcam 0")])
    with closing(open_camera("0")) as camera, closing(TakeWriter(tmp_path / "a.take", manifest, pytest.fail)) as take:
        for index in range(3):
            frame = camera.read()
            assert frame.rgb[24, 32].tolist() == pytest.approx((200, 60, 30), abs=5)
            take.add_frame(1, replace(frame, t_ns=40 * MS * (index + 1)), camera.rate)
            frame.rgb[:] = 0  # as the drawing does
    with av.open(str(tmp_path / "a.take/camera-1-1.mkv")) as stored:
        assert [bytes(packet) for packet in stored.demux(video=0) if packet.size] == jpegs
    frames = read_frames(Take(tmp_path / "a.take").cameras[1], 0, 1000 * MS, pytest.fail)
    assert [one.rgb[24, 32].tolist() for one in frames] == [pytest.approx((200, 60, 30), abs=5)] * 3


@pytest.mark.parametrize("tag", ["turned", "limited range"])
def test_a_webcams_stored_picture_is_the_live_one_whatever_tags_its_jpegs_have(tmp_path, monkeypatch, tag):
    picture, file, exif = np.full((48, 64, 3), 30, np.uint8), io.BytesIO(), Image.Exif()
    picture[:16, :32], exif[ExifTags.Base.Orientation] = 220, 6
    Image.fromarray(picture).save(file, "JPEG", **({"exif": exif} if tag == "turned" else {"comment": b"CS=ITU601\0"}))
    device = Mock(retrieve=lambda: (True, np.frombuffer(file.getvalue(), np.uint8)[None]), get=lambda _: 25)
    monkeypatch.setattr(cv2, "VideoCapture", lambda _: device)
    manifest = Manifest(recorded="2026-01-02T03:04:05", rate=(25, 1), size=(64, 48), cameras=[TakeCamera("webcam 0")])
    with closing(open_camera("0")) as camera, closing(TakeWriter(tmp_path / "a.take", manifest, pytest.fail)) as take:
        take.add_frame(1, live := replace(camera.read(), t_ns=40 * MS), camera.rate)
    (stored,) = read_frames(Take(tmp_path / "a.take").cameras[1], 0, 1000 * MS, pytest.fail)
    for frame in (live, stored):
        assert frame.size == (64, 48) and np.abs(frame.rgb.astype(int) - picture).max() <= 2


def test_jpegs_with_no_huffman_tables_are_not_read_with_those_of_the_webcam_before(tmp_path):
    picture, jpegs = cv2.resize(np.random.default_rng(1).integers(0, 256, (3, 4), np.uint8), (64, 48)), []
    for is_optimised in (1, 0):
        jpegs.append(
            cv2.imencode(".jpg", cv2.merge([picture] * 3), [cv2.IMWRITE_JPEG_OPTIMIZE, is_optimised])[1].tobytes()
        )
    jpegs[1] = jpegs[1][: jpegs[1].index(b"\xff\xc4")] + jpegs[1][jpegs[1].index(b"\xff\xda") :]
    manifest = Manifest(recorded="2026-01-02T03:04:05", rate=(25, 1), size=(64, 48), cameras=[TakeCamera("webcam 0")])
    with closing(TakeWriter(tmp_path / "a.take", manifest, pytest.fail)) as take:
        for number, jpeg in enumerate(jpegs, 1):
            take.add_frame(1, CameraFrame(cv2.merge([picture] * 3), 40 * MS * number, jpeg=jpeg), Fraction(25))
    frames = read_frames(Take(tmp_path / "a.take").cameras[1], 0, 1000 * MS, pytest.fail)
    assert [np.abs(one.rgb[..., 1].astype(int) - picture).max() <= 5 for one in frames] == [True, True]


class ScriptedCamera:
    name, rate = "scripted", Fraction(30)

    def __init__(self, steps, is_live, shape=(2, 2, 3)):
        self.steps, self.is_live, self.shape = steps, is_live, shape

    def read(self):
        step = next(self.steps, None)
        if step == "unplugged":
            raise CameraLostError(step)
        return None if step is None else CameraFrame(np.zeros(self.shape, np.uint8), step)

    def close(self):
        pass


def drain(capture):
    times = []
    with closing(capture), pytest.raises(EOFError):
        while True:
            times += [frame.t_ns] if (frame := capture.next(0.05)) else []
    return times


def test_a_slow_reader_loses_a_live_cameras_oldest_frames_and_they_are_counted():
    capture = Capture(partial(ScriptedCamera, iter(range(40)), is_live=True))
    capture.start()
    wait_until(lambda: capture.dropped == 25)
    assert drain(capture) == list(range(25, 40))


@pytest.mark.parametrize(("shape", "kept"), [((1080, 1920, 3), 10), ((4320, 7680, 3), 2)])
def test_the_queue_holds_fewer_frames_when_they_are_large(shape, kept):
    capture = Capture(partial(ScriptedCamera, iter(range(20)), is_live=True, shape=shape))
    capture.start()
    wait_until(lambda: (capture.dropped, capture.waiting) == (20 - kept, kept))
    assert drain(capture) == list(range(20 - kept, 20))


def test_a_slow_reader_loses_nothing_of_a_file():
    capture = Capture(partial(ScriptedCamera, iter(range(40)), is_live=False))
    capture.start()
    time.sleep(0.3)
    assert drain(capture) == list(range(40))


def test_a_lost_camera_is_opened_again_and_the_log_says_so(monkeypatch, caplog):
    caplog.set_level("INFO")
    monkeypatch.setattr("nreal_observer.devices.capture.reader.RETRY_S", 0.001)
    capture = Capture(partial(ScriptedCamera, iter([1, "unplugged", "unplugged", 2]), is_live=True))
    capture.start()
    assert drain(capture) == [1, 2]
    events = ["is open, at 30.00 fps", "was lost: unplugged", "is back"]
    assert caplog.messages == [f"The camera scripted {event}" for event in events]


def test_a_fault_in_the_capture_thread_is_logged_and_raised_after_the_last_frame(caplog):
    with closing(Capture(partial(ScriptedCamera, (1 // step for step in (1, 0)), is_live=True))) as capture:
        capture.start()
        assert capture.next(30).t_ns == 1
        with pytest.raises(ZeroDivisionError):
            capture.next(30)
    assert "the camera scripted failed" in caplog.text and "Traceback" in caplog.text


def test_a_streams_password_is_not_logged(caplog):
    caplog.set_level("INFO")
    with serving(MotionJpeg) as port:
        Capture(partial(open_camera, f"http://me:hunter2@127.0.0.1:{port}/video")).close()
    assert f"http://127.0.0.1:{port}/video is open" in caplog.text and "hunter2" not in caplog.text


def test_an_unplugged_webcam_is_awaited_and_comes_back_at_another_size(monkeypatch):
    """OpenCV's device is played by a script: frames by their widths, one of them spoilt, and an absence."""
    plugs, reasons = iter([[4, "spoilt", 4], None, None, [8]]), []

    class Device:
        def __init__(self, index):
            self.frames = next(plugs, None)
            self.set = self.get = self.release = lambda *_: 0

        def isOpened(self):
            reasons.extend(capture.lost_because for capture in captures)
            return self.frames is not None

        def grab(self):
            return bool(self.frames)

        def retrieve(self):
            if (width := self.frames.pop(0)) == "spoilt":
                raise cv2.error
            return True, np.zeros((2, width, 3), np.uint8)

    monkeypatch.setattr(cv2, "VideoCapture", Device)
    monkeypatch.setattr("nreal_observer.devices.capture.reader.RETRY_S", 0.001)
    captures = []
    with closing(Capture(partial(open_camera, "0"))) as capture:
        captures.append(capture)
        capture.start()
        assert [capture.next(30).rgb.shape[1] for _ in range(3)] == [4, 4, 8]
    assert reasons[:3] == ["it gives no picture"] * 3


def test_a_title_that_is_not_utf8_does_not_stop_the_file_from_opening(tmp_path):
    clip = make_clip(tmp_path / "a.avi", "-metadata", "title=CafX")
    clip.write_bytes(clip.read_bytes().replace(b"CafX", b"Caf\xe9"))
    assert len(read_file(clip)) == 10


@pytest.mark.parametrize(("share", "complaints"), [(1, 0), (0.6, 1)])
def test_a_file_that_is_cut_short_is_played_with_a_warning(tmp_path, share, complaints):
    clip = make_clip(tmp_path / "a.avi", "-c:v", "mjpeg", source="testsrc=s=320x240")
    clip.write_bytes(clip.read_bytes()[: int(share * clip.stat().st_size)])
    warnings = []
    with closing(open_camera(str(clip), warn=warnings.append)) as camera:
        assert len(list(iter(camera.read, None))) >= 4
    assert ["of its 10 frames" in warning for warning in warnings] == [True] * complaints
