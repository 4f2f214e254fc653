"""Pictures of the marker on a moving head, and the poses that the glasses report, made with SciPy and OpenCV."""

from dataclasses import dataclass, field

import cv2
import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from nreal_observer.calibration.delay.session import DelaySession
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.calibration.markers.pnp import Located
from support.footage import view_from

EPOCH_NS = 987_654_321_000_000
NECK = np.array([0, -0.1, 0.09])  # from the glasses


def pose_of(rotation, position):
    return Pose(tuple(np.ravel(position).tolist()), tuple(rotation.as_quat().tolist()))


def generated(shake=18.0, nod=12.0, lean=0.03, wander=1.0, seed=0):
    """Returns the motion of a head at the origin that shakes and nods by turns. With no `wander`, it is periodic."""
    phases = np.random.default_rng(seed).uniform(0, 2 * np.pi, 6)

    def motion(t):
        beat = 2 * np.pi * 1.5 * t + wander * 2 * np.sin(0.9 * t + phases[0])
        turn = 0.5 + 0.5 * np.tanh(3 * np.sin(0.8 * t + phases[1])) * wander if shake and nod else float(bool(shake))
        angles = [shake * turn * np.sin(beat), nod * (1 - turn) * np.sin(beat + phases[2])]
        rotation = Rotation.from_euler("YX", np.column_stack(angles), degrees=True)
        sway = lean * np.sin(np.outer(t, (1.1, 1.7, 0.7)) + phases[3:]) * (1, 0.3, 1)
        return rotation, NECK - rotation.apply(NECK) + sway

    return motion


def read_tum(path):
    """The trace's length, and a function from seconds to its rotations and positions."""
    rows = np.loadtxt(path)
    rows = rows[np.unique(rows[:, 0], return_index=True)[1]]
    times = rows[:, 0] - rows[0, 0]
    turns = Slerp(times, Rotation.from_quat(rows[:, 4:]))
    return times[-1], lambda t: (turns(t), np.column_stack([np.interp(t, times, axis) for axis in rows[:, 1:4].T]))


def recorded(path, start, seconds):
    """Part of a trace, moved and turned so that on average it is at the origin, looking along -Z."""
    _, trace = read_tum(path)
    rotations, positions = trace(start + np.linspace(0, seconds, 100))

    def motion(t):
        rotation, position = trace(start + t)
        return rotation * rotations.mean().inv(), position - positions.mean(axis=0)

    return motion


@dataclass
class Shoot:
    """A simulated measurement of the delay. The wearer faces a 720p camera from `distance` metres."""

    motion: object = field(default_factory=generated)
    delay: float = 0.12
    seconds: float = 8.0
    distance: float = 0.7
    head_hz: float = 60.0
    exposure: float = 0.008
    printed: float = 0.05
    camera_jitter: float = 0.0005  # metres; the located pose also turns, so as to keep the anchor in its place
    lens: Lens = field(default_factory=lambda: Lens(1280, 720, 930, 925, 652, 349, distortion=(-0.1, 0.03, 0, 0, 0)))
    seed: int = 0

    CAMERA = np.array([0.4, 1.5, 2.4])
    WORLD_TURN, WORLD_ORIGIN = Rotation.from_euler("y", 130, degrees=True), np.array([0.7, 1.3, -0.9])
    MOUNT_TURN, MOUNT = Rotation.from_euler("yxz", (172, 6, 20), degrees=True), np.array([0.04, 0.045, -0.03])

    @property
    def anchor_from_world(self):
        return pose_of(self.WORLD_TURN, self.WORLD_ORIGIN)

    def head(self, t):
        """Returns the head's true rotations and positions in the anchor frame."""
        rotation, position = self.motion(np.atleast_1d(t))
        about = Rotation.from_euler("y", 180, degrees=True)
        return about * rotation, about.apply(position) + self.CAMERA + (0.05, -0.05, -self.distance)

    def heads(self):
        """Returns the poses that the glasses send, with jitter in their times and values, and a little out of order."""
        random = np.random.default_rng(self.seed)
        times = np.arange(0, self.seconds, 1 / self.head_hz)
        rotations, positions = self.head(times)
        rotations = self.WORLD_TURN.inv() * rotations * Rotation.from_rotvec(random.normal(0, 0.001, (len(times), 3)))
        positions = self.WORLD_TURN.inv().apply(positions - self.WORLD_ORIGIN) + random.normal(0, 5e-4, positions.shape)
        stamps = EPOCH_NS + ((times + random.normal(0, 5e-4, len(times))) * 1e9).astype(np.int64)
        order = np.argsort(times + random.uniform(0, 0.04, len(times)))
        return [(int(stamps[at]), pose_of(rotations[at], positions[at])) for at in order.tolist()]

    def pictures(self):
        """Yields each picture with its stamp and the camera's location. The same array is reused for every picture."""
        random = np.random.default_rng(self.seed + 1)
        view = view_from(self.CAMERA, self.CAMERA - (0, 0.2, 1))
        turn = Rotation.from_rotvec(view[0].ravel()).inv() * Rotation.from_euler("x", 180, degrees=True)
        ink = cv2.aruco.generateImageMarker(cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50), 49, 96)
        paper = cv2.GaussianBlur(np.pad(25 + ink * np.float32(0.78), 16, constant_values=224), (3, 3), 0.7)
        on_paper = np.float32([(15.5, 15.5), (111.5, 15.5), (111.5, 111.5), (15.5, 111.5)])
        on_head = self.MOUNT_TURN.apply(np.array([(-1, 1, 0), (1, 1, 0), (1, -1, 0), (-1, -1, 0)]) * self.printed / 2)
        size = np.array([self.lens.width, self.lens.height])
        rgb = np.full((*size[::-1], 3), 120, np.uint8)
        for t in np.arange(0.011, self.seconds, 1 / 30):
            rotations, positions = self.head(t + self.exposure * np.linspace(-0.4, 0.4, 5))
            points = (on_head + self.MOUNT) @ rotations.as_matrix().transpose(0, 2, 1) + positions[:, None]
            quads = cv2.projectPoints(points.reshape(-1, 3), *view, self.lens.matrix, np.array(self.lens.distortion))
            quads = quads[0].reshape(-1, 4, 2)
            reach = np.ptp(quads[2], axis=0).max()
            low, high = np.clip(quads[2].mean(axis=0) + np.array([[-reach], [reach]]) * 1.2, 0, size).astype(int)
            window = rgb[low[1] : high[1], low[0] : high[0]]
            if window.size:
                warps = [cv2.getPerspectiveTransform(on_paper, (quad - low).astype(np.float32)) for quad in quads]
                patch = sum(cv2.warpPerspective(paper, warp, (high - low).tolist(), borderValue=120) for warp in warps)
                patch = cv2.GaussianBlur(patch / len(warps), (5, 5), 0.8)
                window[:] = np.clip(patch + 3 * random.standard_normal(patch.shape, np.float32), 0, 255)[..., None]
            tremble = Rotation.from_rotvec(random.normal(0, self.camera_jitter / np.linalg.norm(self.CAMERA), 3))
            located = Located(pose_of(tremble * turn, tremble.apply(self.CAMERA)), self.lens, 0.2, 4)
            yield rgb, EPOCH_NS + round((t + self.delay) * 1e9), located
            window[:] = 120

    def session(self, heads=None):
        """Returns a session that was given the samples in the order of their stamps, as it would be live."""
        session, heads = DelaySession(), self.heads() if heads is None else list(heads)
        for rgb, t_ns, located in self.pictures():
            while heads and heads[0][0] < t_ns:
                session.add_head(*heads.pop(0))
            session.add_picture(rgb, t_ns, located)
        for head in heads:
            session.add_head(*head)
        return session

    def miss_cm(self, anchor_from_world):
        """How far an alignment puts the head from where it is."""
        head = self.head(np.linspace(0, self.seconds, 50))[1].mean(axis=0)
        in_world = self.WORLD_TURN.inv().apply(head - self.WORLD_ORIGIN)
        placed = Rotation.from_quat(anchor_from_world.rotation).apply(in_world) + anchor_from_world.position
        return 100 * np.linalg.norm(placed - head)


def rig_paths(motion, a_times, b_times, offset_ns, noise=0.002, seed=0):
    """Two cameras on one rig, at these moments. The second one's clock is behind by the offset."""
    random = np.random.default_rng(seed)
    mounts = (Rotation.identity(), np.zeros(3)), (Rotation.from_euler("zx", (90, 10), degrees=True), (0.15, 0.1, 0.05))
    paths = []
    for times, (turn, place), behind_ns in zip((a_times, b_times), mounts, (0, offset_ns), strict=True):
        rotations, positions = motion(times)
        positions = positions + rotations.apply(place) + random.normal(0, noise, positions.shape)
        quaternions = (rotations * turn * Rotation.from_rotvec(random.normal(0, noise, positions.shape))).as_quat()
        rows = zip(times.tolist(), positions.tolist(), quaternions.tolist(), strict=True)
        paths.append([(EPOCH_NS + round(t * 1e9) - behind_ns, Pose(tuple(p), tuple(q))) for t, p, q in rows])
    return paths
