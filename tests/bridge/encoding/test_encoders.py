"""The choice and the settings of the H.264 encoders. x264 under another name stands in for the hardware."""

from contextlib import closing
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from nreal_observer.bridge.encoding import encoders, mp4
from nreal_observer.bridge.encoding.encoders import SOFTWARE, Encoder, works
from nreal_observer.bridge.encoding.h264 import PictureEncoder
from nreal_observer.devices.media.decoding import RgbConverter
from nreal_observer.devices.media.frames import CameraFrame
from support.video import ffmpeg, frames_of, probe

MS = 1_000_000


class Hardware(Encoder):
    is_hardware = True


def grey(level):
    return np.full((48, 64, 3), level, np.uint8)


@pytest.mark.parametrize(
    ("encoder", "is_good"),
    [
        (Encoder("libx264", {"tune": "zerolatency"}, 0.3, "nv12"), True),
        (Encoder("h264_nonesuch", {}), False),
        (Encoder("libx264", {"preset": "nonesuch"}), False),  # listed, but does not open
        (Encoder("libx264", {"preset": "fast"}), False),  # holds frames back
        (Encoder("mpeg4", {}), False),  # gives out something else
    ],
)
def test_only_an_encoder_that_passes_a_trial_is_accepted(encoder, is_good):
    assert works(encoder) == is_good


def test_an_encoder_that_gives_no_header_for_an_mp4_is_rejected():
    class Headerless(Encoder):
        def open_context(self, context, *arguments):
            context.flags &= ~av.codec.context.Flags.global_header
            super().open_context(context, *arguments)

    assert not works(Headerless("libx264", {"tune": "zerolatency"}))


def test_looking_for_hardware_is_quiet_and_can_be_turned_off(monkeypatch, capfd):
    encoders._first_that_works.cache_clear()
    assert works(encoders.live_encoder())
    assert capfd.readouterr() == ("", "")
    monkeypatch.setattr(encoders, "_first_that_works", lambda: Hardware("h264_nvenc", {}))
    assert encoders.live_encoder().is_hardware
    monkeypatch.setenv("NREAL_OBSERVER_ENCODER", "software")
    assert encoders.live_encoder() is SOFTWARE


def test_software_is_used_and_logged_when_the_hardware_does_not_open(tmp_path, monkeypatch, caplog):
    caplog.set_level("INFO")
    monkeypatch.setattr(mp4, "live_encoder", lambda: Hardware("libx264", {"preset": "nonesuch"}))
    with closing(mp4.Mp4Writer(tmp_path / "a.mp4", Fraction(25), CameraFrame(grey(0), 0))) as writer:
        for index in range(20):
            writer.write(CameraFrame(grey(10 * index), 40 * index * MS))
    assert writer.encoder is SOFTWARE
    assert "did not open" in caplog.text and "a.mp4 with libx264, 64x48" in caplog.text
    assert (frames_of(tmp_path / "a.mp4")[:, 8, 8, 1] / 10).round().tolist() == list(range(20))


def test_the_ffmpeg_program_takes_the_same_settings(tmp_path):
    arguments = SOFTWARE.ffmpeg_arguments((64, 48), Fraction(25))
    ffmpeg("-f", "lavfi", "-i", "testsrc=s=64x48:d=0.1", *arguments, tmp_path / "theirs.mp4")
    with closing(mp4.Mp4Writer(tmp_path / "ours.mp4", Fraction(25), CameraFrame(grey(0), 0))) as writer:
        writer.write(CameraFrame(grey(0), 0))
    if writer.encoder is SOFTWARE:  # x264 writes its settings into the stream
        ours, theirs = (
            set((tmp_path / name).read_bytes().partition(b"options: ")[2].partition(b"\0")[0].split())
            for name in ("ours.mp4", "theirs.mp4")
        )
        assert b"crf=20.0" in ours and ours <= theirs


def test_a_takes_frame_is_encoded_at_once_and_can_be_decoded_from_any_second(tmp_path):
    texture = cv2.resize(np.random.default_rng(1).integers(0, 256, (12, 30, 3), np.uint8), (480, 193))
    times = [33 * index * MS for index in range(40)] + [(1400 + 300 * index) * MS for index in range(10)]
    encoder = PictureEncoder((321, 193), Fraction(30))
    images = [texture[:, 3 * index : 3 * index + 321] for index in range(len(times))]
    packets = [encoder.encode(image, t_ns)[0] for image, t_ns in zip(images, times, strict=True)]
    assert [t_ns for t_ns, _, _ in packets] == times
    keys = [index for index, (_, is_key, _) in enumerate(packets) if is_key]
    assert keys == [0, 30, 42, 46]
    decoder = av.CodecContext.create("h264", "r")
    for index in range(30, 50):
        (frame,) = decoder.decode(av.Packet(packets[index][2]))
        assert cv2.PSNR(rgb := RgbConverter(is_accurate=True).convert(frame, 0), images[index][:192, :320]) > 38
        assert rgb.mean() == pytest.approx(images[index][:192, :320].mean(), abs=0.4)
    (tmp_path / "a.h264").write_bytes(b"".join(data for _, _, data in packets))
    (stream,) = probe(tmp_path / "a.h264")["streams"]
    assert (stream["color_range"], stream["color_space"], stream["has_b_frames"]) == ("tv", "bt709", 0)
