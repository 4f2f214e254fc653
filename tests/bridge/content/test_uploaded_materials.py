"""How the shim's material flags are drawn."""

import cv2
import numpy as np
import pytest

from nreal_observer.bridge.content.meshes import MeshContent
from nreal_observer.bridge.graphics.renderer import Environment
from nreal_observer.bridge.scene.reader import Scene
from nreal_observer.bridge.world.predictor import Placement
from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.devices.shim.batches import PartLook, Surface
from nreal_observer.devices.shim.meshes import UnityMesh
from support.drawing import SMALL_LENS, TWO_METRES_BACK

ROOM = (100, 120, 140)
CLEAR, GLOW = Surface.BLACK_IS_CLEAR, Surface.UNLIT | Surface.ADDITIVE | Surface.BLACK_IS_CLEAR


def items_of(parts, texels=(255, 255, 255, 255), u=0.5, alpha_cutoff=0.5):
    """Each part is a triangle across the picture's centre, with a surface, a colour and a height toward the camera."""
    corners = np.array([(-1, -1, 0), (0, 1, 0), (1, -1, 0)])
    mesh = UnityMesh(corners, np.array([(0, 1, 2)]), uvs=np.full((3, 2), u), alpha_cutoff=alpha_cutoff)
    texture = cv2.imencode(".png", np.array(texels, np.uint8).reshape(1, -1, 4))[1].tobytes()
    placed = [
        Placement("Part", Pose((0, 0, z)), color=color, look=PartLook(surface, b"mesh", b"texture"))
        for surface, color, z in parts
    ]
    thing, assets = Placement("Thing", Pose(), parts=tuple(placed)), {b"mesh": mesh.encode(), b"texture": texture}
    return list(MeshContent(Scene(), pytest.fail).items([thing], assets, SMALL_LENS, TWO_METRES_BACK))


@pytest.fixture
def centre(renderer):
    def centre(*parts, **options):
        picture = np.full((200, 200, 3), ROOM, np.uint8)
        renderer.render(items_of(parts, **options), SMALL_LENS, TWO_METRES_BACK, Environment()).blend_onto(picture)
        return pytest.approx(tuple(picture[100, 100]), abs=2)

    return centre


@pytest.mark.parametrize("lighting", [0, Surface.UNLIT], ids=["lit", "unlit"])
def test_a_black_panel_shows_the_room_and_hides_the_content_behind_it(centre, lighting):
    black, red = (0, 0, 0, 255), (255, 0, 0, 255)
    assert centre((CLEAR | lighting, black, 0)) == ROOM
    assert centre((CLEAR | lighting, black, 0), (CLEAR | Surface.UNLIT, red, -0.1)) == ROOM
    assert centre((CLEAR | lighting, red, 0), texels=black) == ROOM
    assert centre((CLEAR | lighting, (60, 0, 0, 255), 0)) == centre((lighting, (60, 0, 0, 255), 0)).expected


def test_black_from_an_older_shim_or_take_stays_black(centre):
    assert centre((Surface.UNLIT, (0, 0, 0, 255), 0)) == (0, 0, 0)


def test_an_additive_part_adds_its_light_to_the_room_and_to_other_content(centre):
    assert centre((GLOW, (80, 40, 0, 128), 0)) == (180, 160, 140)
    assert centre((GLOW | Surface.BLENDED, (80, 40, 0, 128), 0)) == (140, 140, 140)
    assert centre((GLOW, (0, 0, 0, 255), 0), (Surface.UNLIT, (0, 200, 0, 255), -0.1)) == (0, 200, 0)


def test_only_what_hides_the_room_casts_a_shadow():
    parts = [
        (GLOW, (255, 255, 255, 255), 0),
        (CLEAR, (5, 5, 5, 255), 0),
        (CLEAR, (0, 0, 90, 255), 0),
        (0, (0, 0, 0, 255), 0),
    ]
    assert [item.shadow for item in items_of(parts)] == [False, False, True, True]


def test_the_cut_off_and_the_wrapping_are_the_apps(centre):
    white, cut_out = (255, 255, 255, 255), Surface.UNLIT | Surface.CUT_OUT
    assert centre((cut_out, white, 0), texels=(255, 255, 255, 100)) == ROOM
    assert centre((cut_out, white, 0), texels=(255, 255, 255, 100), alpha_cutoff=0.25) == (255, 255, 255)
    grey_then_white = [(50, 50, 50, 255), white]
    assert centre((Surface.UNLIT, white, 0), texels=grey_then_white, u=1.25) == (50, 50, 50)
    assert centre((Surface.UNLIT | Surface.CLAMP_U, white, 0), texels=grey_then_white, u=1.25) == (255, 255, 255)
