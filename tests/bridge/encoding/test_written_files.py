"""What the written files declare must be true for decoders that are stricter than FFmpeg."""

from contextlib import closing
from fractions import Fraction

import av
import numpy as np
import pytest

from nreal_observer.bridge.encoding import mp4
from nreal_observer.bridge.encoding.encoders import Encoder
from nreal_observer.bridge.offline.layers import LayerWriter
from nreal_observer.devices.media.frames import CameraFrame, Sound
from support.video import ffmpeg, onsets, probe, sound_of

MS = 1_000_000


def grey(level):
    return np.full((48, 64, 3), level, np.uint8)


def levels_by_the_header_alone(path):
    """Decodes the grey levels with the header's parameter sets alone, as some decoders ignore any others."""
    stripped = path.with_suffix(".mov")
    ffmpeg("-i", path, "-an", "-c", "copy", "-bsf:v", "filter_units=remove_types=7|8", stripped)
    with av.open(path) as original, av.open(stripped) as container:
        decoder = av.CodecContext.create("h264", "r")
        decoder.extradata = original.streams.video[0].codec_context.extradata
        frames = [frame for packet in container.demux() for frame in decoder.decode(packet)]
    return [round(frame.to_ndarray(format="rgb24")[8, 8, 1] / 8) for frame in frames]


@pytest.mark.parametrize("fails_at", [1, 15, 30], ids=["at once", "in the middle", "at the end"])
def test_when_hardware_fails_every_frame_and_sound_is_in_a_file_whose_header_fits(
    tmp_path, monkeypatch, capsys, fails_at
):
    contexts = []

    class Hardware(Encoder):
        is_hardware = True

        def open_context(self, context, *arguments):
            contexts.append(context)
            super().open_context(context, *arguments)

    holding_frames = {"preset": "veryfast", "threads": "1", "x264-params": "rc-lookahead=2:sync-lookahead=0"}
    monkeypatch.setattr(mp4, "live_encoder", lambda: Hardware("libx264", holding_frames))
    (tmp_path / "a-2.mp4").write_text("precious")
    with closing(mp4.Mp4Writer(tmp_path / "a.mp4", Fraction(25), CameraFrame(grey(0), 0), has_sound=True)) as writer:
        for index in range(30):
            writer.write(CameraFrame(grey(8 * index), 40 * index * MS))
            if (late := index - 6) >= 0:
                beep = 16_000 * np.sin(np.arange(1920) * 0.2) * (late in (10, 22))
                writer.write_sound(Sound(beep.astype(np.int16), 48_000, 40 * late * MS))
            if index + 1 == fails_at:
                contexts[0].encode(None)  # it loses the frames that it holds, and refuses all others
    files = [path for path in (tmp_path / "a.mp4", tmp_path / "a-3.mp4") if path.exists()]
    levels = [levels_by_the_header_alone(path) for path in files]
    assert [level for part in levels for level in part] == list(range(30))
    beeps = [
        part[0] / 25 + t
        for path, part in zip(files, levels, strict=True)
        for t in onsets(np.abs(sound_of(path)) > 0.2, 48_000)
    ]
    assert beeps == pytest.approx([0.4, 0.88], abs=0.014)
    assert ("a-3.mp4" in capsys.readouterr().out) == (len(files) == 2) == (fails_at > 1)
    assert (tmp_path / "a-2.mp4").read_text() == "precious"


def test_the_declared_chroma_siting_is_where_the_colour_was_averaged(tmp_path):
    rgb = grey(0)
    rgb[:, 1::2, 2] = 255  # sampled on the left columns, the colour would be grey
    with closing(mp4.Mp4Writer(tmp_path / "a.mp4", Fraction(25), CameraFrame(rgb, 0), best=True)) as writer:
        writer.write(CameraFrame(rgb, 0))
    u = np.frombuffer(ffmpeg("-i", tmp_path / "a.mp4", "-vf", "extractplanes=u", "-f", "rawvideo", "-"), np.uint8)
    assert u.mean() == pytest.approx((128 + 240) / 2, abs=2)
    assert probe(tmp_path / "a.mp4")["streams"][0]["chroma_location"] == "center"


def test_opaque_content_has_the_highest_alpha_in_prores(tmp_path):
    content = np.zeros((48, 64, 4), np.uint8)
    content[:, 32:] = 255
    with closing(LayerWriter(tmp_path, Fraction(25))) as writer:
        writer.write(grey(90), content, None)
    alpha = np.frombuffer(
        ffmpeg("-i", tmp_path / "content.mov", "-pix_fmt", "yuva444p12le", "-f", "rawvideo", "-"), "<u2"
    )
    assert set(alpha.reshape(4, -1)[3].tolist()) == {0, 4095}
