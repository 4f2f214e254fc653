"""A render does not fall back on live poses that have proved wrong."""

from nreal_observer.bridge.offline.camera_path import CameraPath, fill_from_live
from nreal_observer.bridge.take.records import LensUsed, Tracked
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.calibration.markers.pnp import Located, NotLocated


class LiveClip:
    def lenses(self):
        return [LensUsed(0, 1, Lens.typical(640, 360), False)]

    def tracked(self):
        return [Tracked(t_ns, 1, Pose((0, 1, 1)), "markers") for t_ns in (0, 10**8)]


def test_only_frames_that_were_not_rejected_are_filled():
    path = CameraPath([0, 10**8], [[NotLocated("on a screen"), NotLocated("no marker")]], rejections={"on a screen"})
    fill_from_live(path, LiveClip(), is_on_wall=False, everywhere=False)
    assert [isinstance(path.location(index), Located) for index in (0, 1)] == [False, True]
