"""Footage of a furnished room from known camera paths, made with OpenCV and SciPy alone.

It has defocus, motion blur, a rolling shutter, changing exposure, noise and H.264 compression.
"""

from dataclasses import dataclass, field
from functools import cache, cached_property

import av
import cv2
import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.spatial.transform import Rotation

from support.footage import CENTRES

RATE = 30


@dataclass
class Panel:
    """A picture on a parallelogram, from its top left corner. `shift(t)` gives its offset, or None to hide it."""

    picture: np.ndarray
    corner: np.ndarray
    right: np.ndarray
    down: np.ndarray
    shift: object = lambda t: (0, 0, 0)

    @cached_property
    def levels(self):
        levels = [self.picture]
        while min(levels[-1].shape) >= 32:
            levels.append(cv2.resize(levels[-1], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
        return levels


@cache
def clutter(seed, size=1024, contrast=45):
    """Returns a texture of overlapping shapes of every size."""
    random = np.random.default_rng(seed)
    picture = np.full((size, size), 130, np.uint8)
    for radius in sorted(5 / random.uniform(0.002, 1, 2500) ** 0.5, reverse=True):
        box = (random.uniform(0, size, 2), radius * random.uniform(0.6, 2, 2), random.uniform(0, 90))
        cv2.fillConvexPoly(picture, cv2.boxPoints(box).astype(int), int(130 + contrast * random.uniform(-1, 1)))
    return cv2.GaussianBlur(picture, None, 0.8)


def panel(picture, corner, right, down, **options):
    return Panel(picture, *np.array([corner, right, down], float), **options)


def sheet(marker, centre, size=0.16, degrees=(0, 0, 0), **options):
    """Returns a printed marker that lies face up with its top toward -Z, and is then rotated about X, Y and Z."""
    ink = cv2.aruco.generateImageMarker(cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50), marker, 192)
    picture = np.pad(25 + ink * (205 / 255), 32, constant_values=230).astype(np.uint8)
    right, down = Rotation.from_euler("xyz", degrees, degrees=True).apply([(1, 0, 0), (0, 0, 1)]) * size * 4 / 3
    return panel(picture, np.subtract(centre, (right + down) / 2), right, down, **options)


def corners_of(sheet):
    return sheet.corner + np.array([(1, 1), (7, 1), (7, 7), (1, 7)]) / 8 @ [sheet.right, sheet.down]


def laid_anchor(seed=None, **options):
    """Returns the default anchor's four sheets. With a seed, each lies 1 cm and 2° off."""
    random, off = np.random.default_rng(seed), seed is not None
    sheets = []
    for marker, (x, z) in CENTRES.items():
        way, turn = random.uniform(0, 2 * np.pi), random.choice([-2, 2])
        centre = (x + off * 0.01 * np.cos(way), 0, z + off * 0.01 * np.sin(way))
        sheets.append(sheet(marker, centre, degrees=(0, off * turn, 0), **options))
    return sheets


def room(seed=0, contrast=45):
    """Returns the panels of a room nine metres square. They are drawn in order, so nearer ones come later."""
    walls = [((-4.5, -3.5), (9, 0)), ((4.5, -3.5), (0, 9)), ((4.5, 5.5), (-9, 0)), ((-4.5, 5.5), (0, -9))]
    panels = [panel(clutter(seed, contrast=contrast * 2 // 3), (-4.5, 0, -3.5), (9, 0, 0), (0, 0, 9))]
    for number, ((x, z), (dx, dz)) in enumerate(walls):
        picture = clutter(seed + 1, contrast=contrast)[number * 128 :][:512]
        panels.append(panel(picture, (x, 4.5, z), (dx, 0, dz), (0, -4.5, 0)))
    for x, z, dx, dz in [(-2.6, -2, 1, -0.3), (1.4, -2.2, 1.1, 0.2), (3.3, -0.5, 0.2, 1), (-3.2, 1.4, 0.1, -1)]:
        picture = clutter(seed + 2, contrast=contrast)[int(400 + 100 * x) :][:256, :256]
        panels.append(panel(picture, (x, 1.2, z), (dx, 0, dz), (0, -1.2, 0)))
    return panels


def person(times, places):
    """Returns a strongly textured cut-out that walks through (x, z) places."""
    path = PchipInterpolator(times, [(x, 0, z) for x, z in places])
    picture = clutter(99, contrast=100)[:512, :192]
    return panel(picture, (-0.3, 1.75, 0), (0.6, 0, 0), (0, -1.75, 0), shift=lambda t: path(np.clip(t, 0, times[-1])))


def path(*stops, tremor=1.0, seed=0):
    """Returns a hand-held path through `(t, position, target)`: a function from time to OpenCV's rotation and the
    position.
    """
    times, places = [stop[0] for stop in stops], [[*stop[1], *stop[2]] for stop in stops]
    curve = PchipInterpolator(times, places) if len(stops) > 1 else lambda t: np.array(places[0], float)
    phases, hertz = np.random.default_rng(seed).uniform(0, 7, (4, 6)), np.array([[0.6], [1.8], [3.7], [7.1]])
    sizes = np.array([[1], [0.45], [0.15], [0.04]]) * (0.006, 0.006, 0.005, 0.008, 0.012, 0.008)

    def at(t):
        position, target = curve(np.clip(t, times[0], times[-1])).reshape(2, 3)
        shake = tremor * (sizes * np.sin(2 * np.pi * hertz * t + phases)).sum(axis=0)
        forward = (target - position) / np.linalg.norm(target - position)
        right = np.cross(forward, (0, 1, 0)) / np.hypot(forward[0], forward[2])
        return cv2.Rodrigues(shake[:3])[0] @ np.array([right, np.cross(forward, right), forward]), position + shake[3:]

    return at


@dataclass
class SyntheticClip:
    """A camera that moves along a path through the panels. `film` renders it to a file."""

    panels: list
    path: object
    seconds: float
    size: tuple = (1280, 720)
    focal: float = 0.72  # picture widths
    distortion: tuple = (0.0, 0.0, 0.0, 0.0)
    zoom: object = lambda t: 1.0
    readout: float = 0.012
    exposure: float = 1 / 100
    noise: float = 2.5
    _drawn: dict = field(default_factory=dict)

    @property
    def times(self):
        return np.arange(round(self.seconds * RATE)) / RATE

    def matrix(self, t=0.0):
        focal, (width, height) = self.focal * max(self.size) * self.zoom(t), self.size
        return np.array([[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]])

    def project(self, points, t):
        """Returns the points' true pixels, at the time when the middle row is exposed."""
        rotation, position = self.path(t)
        seen = (np.reshape(points, (-1, 3)) - position) @ rotation.T
        return cv2.projectPoints(seen, np.zeros(3), np.zeros(3), self.matrix(t), np.array(self.distortion))[0][:, 0]

    def film(self, file):
        random = np.random.default_rng(1)
        grain = random.normal(0, self.noise, np.add(self.size[::-1], 64)).astype(np.float32)
        with av.open(str(file), "w") as container:
            stream = container.add_stream("libx264", RATE, {"crf": "23", "preset": "veryfast", "threads": "1"})
            stream.codec_context.width, stream.codec_context.height = self.size
            for t in self.times:
                x, y = random.integers(64, size=2)
                gray = self.picture(t) * np.float32(1 + 0.08 * np.sin(1.3 * t))
                gray = cv2.add(gray, grain[y:, x:][: self.size[1], : self.size[0]], dtype=cv2.CV_8U)
                container.mux(stream.encode(av.VideoFrame.from_ndarray(gray, format="gray")))
            container.mux(stream.encode())
        return file

    def picture(self, t):
        poses = [self.path(t + offset) for offset in (0, 0.005, -0.005)]
        shifts = [one.shift(t) for one in self.panels]
        state = repr((poses, shifts, self.zoom(t)))
        if state not in self._drawn:
            self._drawn = {state: self._expose(poses, shifts, self.matrix(t))}
        return self._drawn[state]

    def _expose(self, poses, shifts, matrix):
        (rotation, position), (width, height) = poses[0], self.size
        columns, rows = width // 8, height // 8
        across = (np.arange(-1, columns + 1) + 0.5) * 8 - 0.5
        pixels = np.dstack(np.meshgrid(across, (np.arange(-1, rows + 1) + 0.5) * 8 - 0.5))
        rays = (pixels - matrix[:2, 2]) / matrix[0, 0]
        bent, (k1, k2) = rays, self.distortion[:2]
        for _ in range(20 if k1 or k2 else 0):
            squared = np.sum(rays**2, axis=2, keepdims=True)
            rays = bent / (1 + squared * (k1 + k2 * squared))
        half = np.ceil(np.abs(rays).max(axis=(0, 1)) * matrix[0, 0] + 12).astype(int)
        flat = np.array([[2 * matrix[0, 0], 0, 2 * half[0] - 0.5], [0, 2 * matrix[0, 0], 2 * half[1] - 0.5], [0, 0, 1]])
        fine, inverse_depth = np.full(4 * half[::-1], 130, np.uint8), np.zeros(half[::-1] // 2 + 1, np.float32)
        for one, shift in zip(self.panels, shifts, strict=True):
            if shift is not None:
                edges = np.column_stack([one.right, one.down, one.corner + shift - position])
                _draw(fine, inverse_depth, one, flat @ rotation @ edges)
        sharp = cv2.GaussianBlur(cv2.resize(fine, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), None, 0.7)

        places = (rays * matrix[0, 0] + half - 0.5).astype(np.float32)
        near = cv2.remap(inverse_depth, places / 4, None, cv2.INTER_NEAREST)[..., None]
        towards = np.dstack([rays, np.ones(rays.shape[:2])]) @ rotation
        later, earlier = ((towards + near * (position - place)) @ turn.T for turn, place in poses[1:])
        speed = (later[..., :2] / later[..., 2:] - earlier[..., :2] / earlier[..., 2:]) * matrix[0, 0] / 0.01
        lateness = self.readout * (pixels[..., 1:] / height - 0.5)
        count = int(np.clip(np.abs(speed).max() * self.exposure / 1.5, 1, 5))
        total = np.zeros((height, width), np.float32)
        for moment in self.exposure * ((np.arange(count) + 0.5) / count - 0.5):
            source = cv2.resize((places - speed * (lateness + moment)).astype(np.float32), None, fx=8, fy=8)[8:-8, 8:-8]
            total += cv2.remap(sharp, source, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return total / count


def _draw(fine, inverse_depth, panel, pixels_from_unit):
    outline = np.array([(0, 0, 1), (1, 0, 1), (1, 1, 1), (0, 1, 1)]) @ pixels_from_unit.T
    for side in [(1, 0, 0), (0, 1, 0), (-1, 0, fine.shape[1] - 1), (0, -1, fine.shape[0] - 1)]:
        kept = []
        for a, b in zip(outline, np.roll(outline, -1, axis=0), strict=True):
            kept += [a] if a @ side >= 0 else []
            kept += [a + (b - a) * (a @ side) / ((a - b) @ side)] if (a @ side >= 0) != (b @ side >= 0) else []
        if len(outline := np.array(kept)) < 3:
            return
    polygon = np.round(outline[:, :2] / outline[:, 2:]).astype(np.int32)
    left, top, width, height = cv2.boundingRect(polygon)
    unit_from_pixels = np.linalg.inv(pixels_from_unit)
    shown = outline @ unit_from_pixels.T
    texels = cv2.contourArea((shown[:, :2] * panel.picture.shape[::-1]).astype(np.float32))
    level = np.log2(max(texels / max(cv2.contourArea(polygon), 1), 1)) / 2
    picture = panel.levels[min(int(level), len(panel.levels) - 1)]
    scale = np.array([[picture.shape[1], 0, -0.5], [0, picture.shape[0], -0.5], [0, 0, 1]])
    warp = scale @ unit_from_pixels @ [[1, 0, left], [0, 1, top], [0, 0, 1]]
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    patch = cv2.warpPerspective(picture, warp, (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    mask = cv2.fillConvexPoly(np.zeros((height, width), np.uint8), polygon - (left, top), 1)
    cv2.copyTo(patch, mask, fine[top : top + height, left : left + width])
    rows, columns = np.nonzero(cv2.fillConvexPoly(np.zeros(inverse_depth.shape, np.uint8), polygon // 8, 1))
    inverse_depth[rows, columns] = unit_from_pixels[2] @ (8 * columns, 8 * rows, np.ones(len(rows)))


def frames_in(file):
    with av.open(str(file)) as container:
        for index, frame in enumerate(container.decode(video=0)):
            yield round(index * 1e9 / float(container.streams.video[0].average_rate)), frame.to_ndarray(format="rgb24")
