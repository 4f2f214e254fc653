"""The real clip of a camera that turns quickly, with its motion capture."""

from contextlib import closing

import numpy as np
from scipy.spatial.transform import Rotation

from nreal_observer.calibration.lens_files.reader import read_lens
from nreal_observer.calibration.markers.board_reader import read_anchor
from nreal_observer.calibration.markers.pnp import Located
from nreal_observer.devices.media.video_file import VideoFile
from support.gyroscope import browser_samples, with_samples
from support.trials import drawn_at

ANCHOR_GONE_S = 3


class TurningClip:
    """The error is that of the point straight ahead of the true camera, at the scene's median depth."""

    def __init__(self, folder):
        self.anchor, self.reading = read_anchor(folder / "board.toml"), read_lens(str(folder / "lens.yaml"))
        with closing(VideoFile(folder / "anchor-for-3s.mp4")) as file:
            self.frames = [(picture.t_ns, picture.rgb) for picture in file.pictures()]
        truth, depths = np.loadtxt(folder / "truth.tum"), np.loadtxt(folder / "depth.txt")[:, 1:]
        self.times, self.rotations = truth[:, 0], Rotation.from_quat(truth[:, 4:])
        self.points = truth[:, 1:4] + depths * self.rotations.apply((0, 0, -1))
        assert np.allclose([t_ns / 1e9 for t_ns, _ in self.frames], self.times, atol=0.002)
        self.is_unanchored = self.times >= ANCHOR_GONE_S

    def with_gyroscope(self, delay_s, seed=0):
        return with_samples(self.frames, browser_samples(self.times, self.rotations, seed), delay_s)

    def errors_px(self, locations):
        centre = (self.reading.cx, self.reading.cy)
        drawn = [drawn_at(point[None], one)[0] for point, one in zip(self.points, locations, strict=False)]
        return np.minimum(np.hypot(*(np.array(drawn) - centre).T), 1e4)

    def is_shown(self, locations):
        return np.array([isinstance(one, Located) and one.basis != "fading" for one in locations])

    def expected_over_true(self, locations):
        is_shown = self.is_shown(locations)
        stated = np.array([getattr(one, "expected_px", np.nan) for one in locations])
        return float(np.sqrt(np.mean(stated[is_shown] ** 2) / np.mean(self.errors_px(locations)[is_shown] ** 2)))
