"""Simulates a stock app, and provides the motions of a head and a few objects for both simulators."""

import math
import struct
import time
from collections.abc import Callable, Mapping, Sequence

from nreal_observer.calibration.base.units import SECOND
from nreal_observer.calibration.geometry.axes import to_unity
from nreal_observer.calibration.geometry.pose import Pose, from_degrees, looking_at
from nreal_observer.calibration.trajectory.history import PoseHistory, Sample
from nreal_observer.devices.sharing.values import encode_transform
from nreal_observer.devices.simulator.sharing_client import SharingClient
from nreal_observer.devices.simulator.triggers import Trigger, TriggerSchedule

RATE_HZ = 30
HELLO_EVERY_S = 5
ROW_SPACING = 0.3  # metres
SAMPLE_KEY = "TestNetBehaviour"  # the class in Nreal's own sample

Motion = Callable[[float], Pose]  # seconds since the start -> the pose in the glasses' world, in our axes


def tabletop_motions() -> dict[str, Motion]:
    """Returns a wearer who walks round some objects. They stay within 15 cm of the origin, to suit a small board."""

    def head(t: float) -> Pose:
        angle = 0.7 * math.sin(0.4 * t)
        return looking_at((1.1 * math.sin(angle), 1.55 + 0.01 * math.sin(5 * t), -1.1 * math.cos(angle)), (0, 0, 0))

    def orbiter(t: float) -> Pose:
        return Pose((0.08 * math.cos(t), 0.025, -0.08 * math.sin(t)), from_degrees(y=math.degrees(t)))

    return {
        "head": head,
        SAMPLE_KEY: lambda t: Pose((0.0, 0.025, 0.0), from_degrees(y=50 * t)),
        "Orbiter": orbiter,
        "Bouncer": lambda t: Pose((0.07, 0.025 + 0.05 * abs(math.sin(2.5 * t)), 0.12)),
    }


def row_motions(keys: Sequence[str]) -> dict[str, Motion]:
    """Returns objects that stand in a row along X, centred on the origin, and turn slowly from side to side."""

    def standing_at(x: float) -> Motion:
        return lambda t: Pose((x, 0.0, 0.0), from_degrees(y=30 * math.sin(0.5 * t)))

    return {key: standing_at((place - (len(keys) - 1) / 2) * ROW_SPACING) for place, key in enumerate(keys)}


def traced_motion(trace: Sequence[tuple[int, Pose]]) -> Motion:
    """Returns a motion that follows a trace, and stands still through its gaps and after its end."""
    history = PoseHistory(limit=len(trace))
    for t_ns, pose in trace:
        history.add(t_ns, Sample(pose))

    def motion(t: float) -> Pose:
        pose, held = history.at(round(t * SECOND)), history.in_force(round(t * SECOND))
        return pose if isinstance(pose, Pose) else held.pose if held else trace[0][1]

    return motion


def simulate(
    client: SharingClient, motions: Mapping[str, Motion], duration_s: float | None, triggers: Sequence[Trigger] = ()
) -> None:
    """Plays the motions as a stock app would. Raises OSError if the server goes away first."""
    ids = {key: client.create(key) for key in motions}
    start = time.perf_counter()
    next_heartbeat, schedule = 0, TriggerSchedule(triggers)
    while True:
        t = time.perf_counter() - start
        if duration_s is not None and t >= duration_s:
            return
        for key, motion in motions.items():
            client.send_values(ids[key], _fields(key, to_unity(motion(t)), t))
        for key, name in schedule.pop_due(t).items():
            client.call(ids[key], name)
        if t >= next_heartbeat:
            client.heartbeat()
            next_heartbeat = math.floor(t) + 1
            if SAMPLE_KEY in ids and next_heartbeat % HELLO_EVERY_S == 0:
                client.call(ids[SAMPLE_KEY], "Hello")
        client.receive(0)
        time.sleep(-(time.perf_counter() - start) % (1 / RATE_HZ))


def _fields(key: str, pose: Pose, t: float) -> bytes:
    data = encode_transform(pose)
    if key == SAMPLE_KEY:
        data += struct.pack("<i2f3f4f", int(t), math.cos(t), math.sin(t), *pose.position, *pose.rotation)
    return data
