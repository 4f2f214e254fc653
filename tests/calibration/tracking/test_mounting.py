"""Whether the anchor lies flat or hangs on a wall."""

import pytest
from scipy.spatial.transform import Rotation

from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.calibration.geometry.sensors import SensorSample
from nreal_observer.calibration.markers.board import default_anchor
from nreal_observer.calibration.markers.board_reader import read_anchor
from nreal_observer.calibration.markers.board_writer import write_board
from nreal_observer.calibration.tracking.online.mounting import AnchorMounting, Evidence
from nreal_observer.calibration.tracking.online.tracker import Tracker
from support.footage import CENTRES
from support.room import SyntheticClip, laid_anchor, path, room, sheet

PLACE = (0.3, 1.3, 1.9)
LEVEL_PHONE, FLAT_PHONE = [SensorSample(0, None, (0, 9.8, 0))], [SensorSample(0, None, (0, 0, 9.8))]


def looking_down(degrees, yaw=0):
    """A camera over the print. At 90° it faces the print squarely, as one does before a wall."""
    return Pose((0, 1, 0), tuple(Rotation.from_euler("YX", [yaw, -degrees], degrees=True).as_quat()))


@pytest.mark.parametrize(
    ("view", "sensors", "is_on_wall"),
    [
        (looking_down(35), [], False),
        (looking_down(78), [], False),
        (looking_down(130), [], True),
        (looking_down(90, yaw=90), [], False),
        (looking_down(90), [], True),
        (looking_down(90), FLAT_PHONE, False),
        (looking_down(90), LEVEL_PHONE, True),
        (looking_down(35), [SensorSample(0, None, (0, 90, 0))], False),
    ],
)
def test_gravity_decides_and_otherwise_the_first_view(view, sensors, is_on_wall):
    notes = []
    mounting = AnchorMounting(note=notes.append)
    mounting.on_located(1, view, sensors, 0, markers=4)
    assert mounting.is_on_wall == is_on_wall
    assert ["--anchor-on table" in note for note in notes] == [True] * (is_on_wall and not sensors)


def test_a_second_camera_refutes_the_guess_and_the_glasses_overrule_it_but_not_the_user():
    guessed, given = AnchorMounting(), AnchorMounting(is_on_wall=False)
    for t_ns in (0, 10**9):
        guessed.on_located(1, looking_down(90), [], t_ns, markers=4)
        guessed.on_located(2, looking_down(30), [], t_ns, markers=4)
        assert guessed.is_on_wall == (t_ns == 0)
    for mounting in (guessed, given):
        mounting.decide(True, Evidence.HEADSET)
    assert (guessed.is_on_wall, given.is_on_wall) == (True, False)


def test_a_look_at_the_floor_refutes_nothing_and_a_print_that_is_laid_down_is_followed():
    notes = []
    guessed, measured = AnchorMounting(), AnchorMounting(note=notes.append)
    guessed.on_located(1, looking_down(90), [], 0, markers=4)
    measured.on_located(1, looking_down(90), LEVEL_PHONE, 0, markers=4)
    for t_ns in (10**9, 2 * 10**9):
        guessed.on_located(1, looking_down(165), [], t_ns, markers=0)
        measured.on_located(1, looking_down(90), FLAT_PHONE, t_ns, markers=4)
    assert (guessed.is_on_wall, measured.is_on_wall) == (True, False)
    assert ["lie flat" in note for note in notes] == [True]


def still(panels):
    clip = SyntheticClip([*room(), *panels], path((0, PLACE, (0, 0.45, 0)), tremor=0), 1, (640, 360))
    return clip.picture(0).astype("u1")[..., None].repeat(3, axis=2)


def track(*parts, anchor=None, mounting=None):
    tracker = Tracker(anchor or default_anchor(), None, print, mounting=mounting)
    pictures = [picture for picture, count in parts for _ in range(count)]
    return tracker, [tracker.track(picture, index * 10**8) for index, picture in enumerate(pictures)][-1]


def test_an_anchor_that_is_held_up_and_then_laid_down_out_of_view_is_followed():
    held = still(sheet(marker, (x, 0.6 - z, 0), degrees=(90, 0, 0)) for marker, (x, z) in CENTRES.items())
    _, last = track((held, 20), (still([]), 10), (still(laid_anchor()), 50))
    assert last.anchor_from_camera.position == pytest.approx(PLACE, abs=0.2)


def test_a_reflection_that_is_seen_first_gives_way_to_the_anchor():
    reflected, both = still([]), still(laid_anchor())
    reflected[20:170, 180:460] = both[20:170, 180:460] = both[200:350, 180:460][:, ::-1].copy()
    assert track((reflected, 5))[1].is_mirrored
    _, last = track((reflected, 5), (both, 65))
    assert not last.is_mirrored
    assert last.anchor_from_camera.position == pytest.approx(PLACE, abs=0.2)


def test_a_saved_map_keeps_the_wall(tmp_path):
    tracker, first = track((still(laid_anchor()), 3), mounting=AnchorMounting(is_on_wall=True))
    write_board(tmp_path / "map.toml", tracker.marker_map())
    _, again = track((still(laid_anchor()), 3), anchor=read_anchor(tmp_path / "map.toml"))
    assert first.anchor_from_camera.position[1] < -1
    assert again.anchor_from_camera.position == pytest.approx(first.anchor_from_camera.position, abs=0.05)
