"""A shim's frames through the relay's logic and onto the world, in memory. Its clock is 7 s ahead of ours."""

import hashlib
import struct
from dataclasses import replace

from nreal_observer.bridge.relay.outbox import ToShim
from nreal_observer.bridge.relay.sessions import Sessions
from nreal_observer.bridge.scene.reader import Scene
from nreal_observer.bridge.world import feed
from nreal_observer.bridge.world.predictor import WorldPredictor
from nreal_observer.bridge.world.state import WorldState
from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.devices.sharing import events
from nreal_observer.devices.shim.batches import Declaration, PartLook, encode_batch
from nreal_observer.devices.shim.frames import Hello
from nreal_observer.devices.simulator.batcher import Batcher, SimulatedObject

MS, AHEAD_MS = 1_000_000, 7000
PONG, BATCH, ACK, SIGHTING, WANT, CHUNK, GOODBYE = 20003, 20004, 20005, 20006, 20007, 20008, 20011


def ball(x, **changes):
    return replace(SimulatedObject(Declaration("Ball"), Pose((x, 0, 0))), **changes)


def name_of(asset):
    return hashlib.sha256(asset).digest()[:16]


def part(key, mesh, texture=None, parent=1):
    return SimulatedObject(
        Declaration(key, parent, PartLook(0, name_of(mesh), name_of(texture) if texture else bytes(16))), Pose()
    )


class Rig:
    def __init__(self, **options):
        self.roster, self.world, self.batcher, self.said = Sessions(Scene(), **options), WorldState(), Batcher(), []
        self.predictor = WorldPredictor(self.world)

    def at(self, t_ms, *happenings):
        for event in happenings:
            self.roster.handle(round(t_ms * MS), event)
        self.roster.tick(round(t_ms * MS))
        for entry in (item for item in self.roster.outgoing if isinstance(item, feed.Entry)):
            self.world.apply(feed.decode_entry(feed.encode_entry(entry)))
        self.said += self.roster.outgoing
        self.roster.outgoing.clear()

    def send(self, t_ms, kind, body=b""):
        self.at(t_ms, events.ShimFrame("shim", kind, body))

    def connect(self, t_ms=10, run=1):
        self.at(t_ms, events.Joined("shim", "10.0.0.2", Hello(1, run, "light")))
        self.send(t_ms + 4, PONG, struct.pack("<QQ", t_ms * MS, (t_ms + 2 + AHEAD_MS) * 1000))
        return self

    def batch(self, t_ms, *things, epoch=0):
        batch = self.batcher.sample((t_ms + AHEAD_MS) * 1000, epoch, dict(enumerate(things, 1)))
        return batch and encode_batch(batch)

    def frame(self, t_ms, *things, epoch=0):
        if body := self.batch(t_ms, *things, epoch=epoch):
            self.send(t_ms + 5, BATCH, body)

    def sight(self, t_ms, x, epoch=0):
        self.send(t_ms, SIGHTING, struct.pack("<QH7f", (t_ms + AHEAD_MS) * 1000, epoch, x, 0, 0, 0, 0, 0, 1))

    def upload(self, t_ms, *assets):
        """Answers each Want, until there are no more."""
        named = {name_of(asset): asset for asset in assets}
        self.at(t_ms)
        while wants := [item for item in self.of(ToShim) if item.kind == WANT]:
            self.said.remove(wants[0])
            name, offset = struct.unpack("<16sI", wants[0].body)
            self.send(t_ms, CHUNK, struct.pack("<16sII", name, len(named[name]), offset) + named[name][offset:])

    def status(self, t_ms):
        return self.roster.status(t_ms * MS, {})

    def placed(self, t_ms):
        return self.predictor.sample(round(t_ms * MS)).placements

    def xs(self, *times_ms):
        return [[round(one.pose.position[0], 4) for one in self.placed(t_ms)] for t_ms in times_ms]

    def of(self, kind):
        return [item for item in self.said if isinstance(item, kind)]
