"""Simulates an app with the shim, which sends timed samples, uploads a mesh, and sights the anchor."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from typing import Protocol

import numpy as np

from nreal_observer.calibration.geometry.axes import to_unity
from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.devices.shim.batches import PUT_OFF, PUT_ON, VISIBLE, Declaration, PartLook
from nreal_observer.devices.shim.downloads import hash_of
from nreal_observer.devices.shim.meshes import UnityMesh
from nreal_observer.devices.simulator.batcher import SimulatedObject
from nreal_observer.devices.simulator.shim_client import ShimClient
from nreal_observer.devices.simulator.stock import Motion
from nreal_observer.devices.simulator.triggers import Trigger, TriggerSchedule
from nreal_observer.devices.simulator.visitors import Visitors

FRAME_US = 16_667
GEM_SIZE = 0.025
GEM_COLORS = [(90, 200, 255, 255), (255, 150, 60, 255), (130, 230, 120, 255)]
FIRST_PART_ID = 1000


class ViewSide(Protocol):
    """The part of a simulated shim that does app view. It loads OpenCV and FFmpeg, which other apps do not need."""

    def on_offer(self, body: bytes) -> None: ...

    def close(self) -> None: ...


def gem() -> bytes:
    """Returns the mesh asset of an octahedron that points forward."""
    positions = np.array([(0, 1, 0), (0, -1, 0), (0, 0, 1.8), (1, 0, 0), (0, 0, -1), (-1, 0, 0)], dtype=np.float64)
    ring = [(2, 3), (3, 4), (4, 5), (5, 2)]
    return UnityMesh(positions, np.array([face for a, b in ring for face in ((0, a, b), (1, b, a))])).encode()


def simulate_shim(
    address: tuple[str, int],
    motions: Mapping[str, Motion],
    duration_s: float | None,
    world_from_anchor: Pose,
    show: Callable[[str], None],
    open_view: Callable[[Callable[[], int]], ViewSide] | None = None,
    *,
    name: str | None = None,
    triggers: Sequence[Trigger] = (),
    visitors: Visitors | None = None,
) -> None:
    """Plays the motions as an app with the shim would. Raises OSError if the server goes away first.

    `open_view` gets the app's clock, which reads microseconds. With `visitors`, the head follows its motion only
    during each visit.
    """
    if visitors:
        motions = {**motions, "head": visitors.head(motions["head"])}
    schedule, wearer = TriggerSchedule(triggers), None
    keys, mesh = list(motions), gem()
    look = PartLook(0, hash_of(mesh))
    parts = {
        FIRST_PART_ID + number: SimulatedObject(
            Declaration("Gem", number, look), Pose(), scale=(GEM_SIZE,) * 3, color=GEM_COLORS[number % len(GEM_COLORS)]
        )
        for number, key in enumerate(keys, 1)
        if key != "head"
    }

    def on_call(number: int, method: str) -> None:
        show(f"The dashboard called {method!r} on {keys[number - 1] if 0 < number <= len(keys) else 'the app'}.")

    with ExitStack() as stack:
        client = stack.enter_context(closing(ShimClient(*address, [mesh], on_call, name)))
        view = stack.enter_context(closing(open_view(client.now_us))) if open_view else None
        show(
            f"Connected to {address[0]}:{address[1]} as {client.hello.device}, sending {', '.join(keys)}. Ctrl-C stops."
        )
        client.wants_sighting = True
        while (t := (now_us := client.now_us()) / 1e6) < (np.inf if duration_s is None else duration_s):
            if client.wants_sighting:
                client.send_sighting(to_unity(world_from_anchor))
            if visitors and visitors.wearer_at(t) != wearer:
                before, wearer = wearer, visitors.wearer_at(t)
                show(f"Visitor {wearer} puts the glasses on." if wearer else f"Visitor {before} takes them off.")
            sensor = (PUT_ON if wearer else PUT_OFF) if visitors and visitors.has_sensor else 0
            due = schedule.pop_due(t)
            objects = {
                number: SimulatedObject(
                    Declaration(key),
                    to_unity(motions[key](t)),
                    VISIBLE | (sensor if key == "head" else 0),
                    event=due.get(key),
                )
                for number, key in enumerate(keys, 1)
            }
            client.sample(now_us, objects | parts)
            if view and client.view_offer:
                view.on_offer(client.view_offer)
                client.view_offer = None
            client.serve(-client.now_us() % FRAME_US / 1e6)
