"""A take of each released format, as the service wrote it. These folders must never be changed."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest

from nreal_observer.bridge.take.folder import FORMAT_VERSION
from support.footage import small_camera, view_from
from support.takes import MAGENTA
from support.video import centre_of, frames_of, sound_of

VERSIONS = Path(__file__).with_name("versions")
# A file with a tone, then a cut to a phone held on its side. A stock app's ball lies still, and the simulator runs.
FRONT, SIDE, BALL = view_from((0, 0.9, 1.3)), view_from((1.3, 0.8, 0.3)), (-0.55, 0.25, 0.1)


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_take_of_each_released_format_opens_and_renders_whole(run, tmp_path, version):
    take = VERSIONS / f"{version}.take"
    summary = json.loads(run("info", take, "--json", "--poses", "poses.csv"))
    assert (summary["format_version"], summary["damaged_records"], summary["was_finished"]) == (version, 0, True)
    assert [(camera["delay_ms"], camera["missing_files"]) for camera in summary["cameras"]] == [(20, []), (0, [])]
    assert [cut["camera"] for cut in summary["cuts"]] == [1, 2]
    with (tmp_path / "poses.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert {row["flags"] for row in rows if row["key"] == "head"} == {"1"}

    assert "No model" not in run("render", take, "--out", "out.mp4")  # its one object without a model is hidden
    frames = frames_of(tmp_path / "out.mp4")
    for frame, view in ((frames[0], FRONT), (frames[-1], SIDE)):
        assert centre_of(frame, MAGENTA) == pytest.approx(small_camera().project(BALL, view)[0], abs=1)
        assert max(centre_of(frame, (0, 255, 0))) < 60  # the logo
        assert np.sum(frame[..., 0].astype(int) - frame[..., 2] > 60) > 30  # an uploaded orange mesh
    spectrum = np.abs(np.fft.rfft(sound_of(tmp_path / "out.mp4"), 48_000))
    assert spectrum.argmax() == pytest.approx(440, abs=3)
