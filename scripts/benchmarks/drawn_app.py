"""A stand-in for glasses with app view. Like real ones it costs the laptop nothing, as its layers are made first."""

import threading
from contextlib import suppress
from functools import cache, partial
from itertools import cycle

import cv2
import numpy as np

from benchmarks.clients import Client
from benchmarks.programs import LOOPBACK
from benchmarks.workspace import GLOBE_AT, GLOBE_SIZE, RATE, camera_at
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.geometry.axes import to_unity
from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.devices.app_view import wire
from nreal_observer.devices.app_view.layers import Frustum, LayerFlags
from nreal_observer.devices.simulator.app_picture import Ball, Glow, Sign, draw_packed
from nreal_observer.devices.simulator.sample_app import sample_app
from nreal_observer.devices.simulator.shim import simulate_shim
from nreal_observer.devices.simulator.stock import tabletop_motions
from nreal_observer.devices.simulator.view_client import SIZES, Answer, LayerEncoder, SimulatedLink, ViewClient

FRUSTUM, POSE = Frustum(0.7, 0.7, 0.42, 0.42), camera_at(0)
THINGS = (
    Ball(GLOBE_AT, GLOBE_SIZE / 2, (120, 170, 230)),
    Sign(Pose((0.7, 0.8, 0)), "Drawn by the app", 0.09),
    Glow((-0.7, 0.4, 0), 0.2, (255, 190, 40)),
)


@cache
def layers() -> list[bytes]:
    """Returns a second of H.264: text, a glow, and the other benchmarks' globe with a changing texture."""
    encoder, pictures = LayerEncoder(), []
    for number in range(RATE):
        picture = draw_packed(number, THINGS, POSE, FRUSTUM.lens(*SIZES[-1]))
        *_, colour = picture.coloured[-1]
        texture = np.random.default_rng(number).integers(
            170, 256, (len(colour) // 8, colour.shape[1] // 8, 3), np.uint8
        )
        colour[:] = cv2.multiply(colour, cv2.resize(texture, colour.shape[1::-1]), scale=1 / 255)
        pictures.append(encoder.encode(picture))
    return pictures


class _Replaying(ViewClient):
    """Answers every request with the next layer of a loop. All were drawn for one pose, and must be reprojected."""

    _layers = cycle(range(RATE))

    def _answer(self, request: bytes, encoder: LayerEncoder | None) -> Answer:
        number, tag, pose = next(self._layers), wire.REQUEST.unpack_from(request)[0], to_unity(POSE)
        body = wire.LAYER.pack(
            number, tag, self._now_us(), *pose.position, *pose.rotation, *FRUSTUM, LayerFlags.HAS_DEPTH
        )
        return Answer(body, layers()[number], SIZES[-1])


def drawn_app(port: int) -> Client:
    """An app that sends its head's pose, 30 layers a second, and sound."""
    layers()
    head = tabletop_motions()["head"]
    open_view = partial(_Replaying, LOOPBACK, sample_app({"head": head}), SimulatedLink())

    def run(stopping: threading.Event) -> None:
        def head_until_stopped(seconds: float) -> Pose:
            if stopping.is_set():
                raise InterruptedError
            return head(seconds)

        with suppress(OSError, UserError):
            simulate_shim((LOOPBACK, port), {"head": head_until_stopped}, None, Pose(), lambda _: None, open_view)

    return run
