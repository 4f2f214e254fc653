"""Photos of calibration boards through known lenses, made with OpenCV alone."""

import cv2
import numpy as np

from support.footage import BARREL, CENTRES, Camera

SIZE = (640, 360)
MATRIX = np.array([[465.0, 0, 326], [0, 465, 174], [0, 0, 1]])
WIDE = Camera(SIZE, MATRIX, BARREL)
PLAIN = Camera(SIZE, MATRIX)
FISHEYE = Camera(SIZE, np.array([[290.0, 0, 316], [0, 290, 184], [0, 0, 1]]), (-0.03, 0.01, 0, 0), fisheye=True)
SQUARE = 0.09  # boards are drawn large, at a pixel to the millimetre; their size makes no difference to a lens


def on_floor(drawing):
    paper = cv2.GaussianBlur(np.pad(25 + drawing * (205 / 255), 70, constant_values=230), (0, 0), 1.0)
    return np.pad(paper.astype(np.uint8), [(1000 - side // 2,) * 2 for side in paper.shape], constant_values=130)


def charuco(columns=7, rows=9, legacy=False):
    """Returns a ChArUco board on the floor. By default it is the printed lens sheet."""
    dictionary = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_5X5_100)
    board = cv2.aruco.CharucoBoard((columns, rows), 25, 18, dictionary)
    board.setLegacyPattern(legacy)
    return on_floor(board.generateImage((90 * columns, 90 * rows)))


def chessboard():
    """Returns a chessboard with 9 x 6 inner corners on the floor."""
    return on_floor(255 * np.kron(np.indices((7, 10)).sum(axis=0) % 2, np.ones((90, 90))))


def mislaid_anchor(seed):
    """The four large markers, each 1 cm and 2 degrees off."""
    random, floor = np.random.default_rng(seed), np.full((2000, 2000), 225, np.uint8)
    dictionary = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)
    for marker, centre in CENTRES.items():
        ink = (25 + cv2.aruco.generateImageMarker(dictionary, marker, 240) * (200 / 255)).astype(np.uint8)
        heading = random.uniform(0, 2 * np.pi)
        warp = cv2.getRotationMatrix2D((129.5, 129.5), random.choice([-2, 2]), 160 / 240)
        warp[:, 2] += 870 + 1000 * np.array(centre) + 10 * np.array([np.cos(heading), np.sin(heading)])
        ink = np.pad(ink, 10, constant_values=225)
        cv2.warpAffine(ink, warp, floor.shape, floor, borderMode=cv2.BORDER_TRANSPARENT)
    return cv2.GaussianBlur(floor, (0, 0), 1.0)


def board_pose(camera, aim=(0, 0), tilt=(0, 0), roll=90, distance=3.0):
    """Returns OpenCV's rvec and tvec. `aim` is from -1 to 1 over the picture, which is `distance` times 640 mm wide."""
    turns = [cv2.Rodrigues(np.radians(np.array(turn, float)))[0] for turn in ((*tilt, 0), (0, 0, roll), (-90, 0, 0))]
    ray = np.append(np.multiply(aim, camera.size) / 2 / camera.matrix[0, 0], 1)
    reach = 0.64 * distance * camera.matrix[0, 0] / camera.size[0]
    return cv2.Rodrigues(turns[0] @ turns[1] @ turns[2])[0], ray * reach


def stances(camera, count, seed=0, reach=0.62, tilt=30, roll=90, distance=(2.4, 2.9)):
    """Returns poses that put the board all round the picture, at random tilts."""
    random = np.random.default_rng(seed)
    return [
        board_pose(
            camera,
            np.clip(1.4 * np.array([np.cos(2.4 * index), np.sin(2.4 * index)]), -1, 1) * reach * random.uniform(0.6, 1),
            random.uniform(-tilt, tilt, 2),
            roll + random.uniform(-20, 20),
            random.uniform(*distance),
        )
        for index in range(count)
    ]


def photos(camera, floor, views, seed=0):
    """Yields an RGB photo for each view, with a little blur and noise."""
    random = np.random.default_rng(seed)
    for view in views:
        gray = cv2.GaussianBlur(camera.shoot(view, floor)[..., 0], (0, 0), 0.5)
        noisy = np.clip(gray + 2 * random.standard_normal(gray.shape, np.float32), 0, 255).astype(np.uint8)
        yield cv2.cvtColor(noisy, cv2.COLOR_GRAY2RGB)


def misplacement_px(camera, lens):
    """How far the lens draws what the camera sees, at worst over the middle nine tenths of the picture.

    A small turn of the camera is allowed for, as tracking takes that up.
    """
    slopes = np.tan(np.radians(np.linspace(-62, 62, 63)))
    points = np.array([(x, y, 1) for x in slopes for y in slopes])
    points = points[np.hypot(*points.T[:2]) < (9 if camera.fisheye else 1.2)]  # short of where the polynomial folds
    seen = camera.project(points, (np.zeros(3), np.zeros(3)))
    inside = (np.abs(seen / camera.size - 0.5) < 0.45).all(axis=1)
    rays = [np.column_stack([each, np.ones(len(each))]) for each in (lens.unproject(seen[inside]), points[inside, :2])]
    ours, true = (each / np.linalg.norm(each, axis=1, keepdims=True) for each in rays)
    left, _, right = np.linalg.svd(true.T @ ours)
    turned = true @ left @ right
    return np.linalg.norm(lens.project(turned[:, :2] / turned[:, 2:]) - seen[inside], axis=1).max()
