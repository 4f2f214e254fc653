"""The simulator as an app with the shim: timed samples, uploaded meshes, and a sighting of the anchor."""

from collections.abc import Callable, Mapping
from contextlib import closing

import numpy as np

from nreal_observer.calibration.axes import to_unity
from nreal_observer.calibration.pose import Pose
from nreal_observer.devices.shim.batcher import Thing
from nreal_observer.devices.shim.batches import Declaration, Look
from nreal_observer.devices.shim.client import ShimClient
from nreal_observer.devices.shim.downloads import hash_of
from nreal_observer.devices.shim.meshes import UnityMesh
from nreal_observer.devices.simulator import Motion

FRAME_US = 16_667
GEM_SIZE = 0.025
GEM_COLORS = [(90, 200, 255, 255), (255, 150, 60, 255), (130, 230, 120, 255)]
FIRST_PART_ID = 1000


def gem() -> bytes:
    """An octahedron that points forward."""
    positions = np.array([(0, 1, 0), (0, -1, 0), (0, 0, 1.8), (1, 0, 0), (0, 0, -1), (-1, 0, 0)], dtype=np.float64)
    ring = [(2, 3), (3, 4), (4, 5), (5, 2)]
    return UnityMesh(positions, np.array([face for a, b in ring for face in ((0, a, b), (1, b, a))])).encode()


def simulate_shim(
    address: tuple[str, int],
    motions: Mapping[str, Motion],
    duration_s: float | None,
    world_from_anchor: Pose,
    say: Callable[[str], None],
) -> None:
    """Raises OSError if the server goes away first."""
    keys, mesh = list(motions), gem()
    look = Look(0, hash_of(mesh))
    parts = {
        FIRST_PART_ID + number: Thing(
            Declaration("Gem", number, look), Pose(), scale=(GEM_SIZE,) * 3, color=GEM_COLORS[number % len(GEM_COLORS)]
        )
        for number, key in enumerate(keys, 1)
        if key != "head"
    }

    def on_call(number: int, method: str) -> None:
        say(f"The dashboard called {method!r} on {keys[number - 1] if 0 < number <= len(keys) else 'the app'}.")

    with closing(ShimClient(*address, [mesh], on_call)) as client:
        say(
            f"Connected to {address[0]}:{address[1]} as {client.hello.device}, sending {', '.join(keys)}. Ctrl-C stops."
        )
        start_us = client.now_us()
        client.wants_sighting = True
        while (t := ((now_us := client.now_us()) - start_us) / 1e6) < (np.inf if duration_s is None else duration_s):
            if client.wants_sighting:
                client.sight(to_unity(world_from_anchor))
            things = {number: Thing(Declaration(key), to_unity(motions[key](t))) for number, key in enumerate(keys, 1)}
            client.sample(now_us, things | parts)
            client.serve(-(client.now_us() - start_us) % FRAME_US / 1e6)
