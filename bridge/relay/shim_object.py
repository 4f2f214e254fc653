"""One object or part of an app with the shim."""

from dataclasses import dataclass

from nreal_observer.bridge.bus import messages as bus
from nreal_observer.bridge.relay.calls import Calls
from nreal_observer.bridge.relay.headset import World
from nreal_observer.bridge.reports import ObjectStatus
from nreal_observer.bridge.scene import Scene, is_head
from nreal_observer.calibration.history import Sample
from nreal_observer.calibration.pose import Pose, Vector
from nreal_observer.devices.sharing.values import Value
from nreal_observer.devices.shim.batches import Change, Color, Declaration, is_input


@dataclass(slots=True)
class ShimObject:
    number: int  # the shim's own
    id: int  # ours
    calls: Calls
    first_ns: int  # on the device's clock, like sampled_ns
    sampled_ns: int = -1
    latest: tuple[Sample, World] | None = None
    scale: Vector | None = None
    color: Color | None = None
    declaration: Declaration | None = None
    key: str | None = None  # None for a part, and until it is declared
    created_ns: int = 0
    published_ns: int = 0
    hidden: bool = False

    def update(self, change: Change, sample: Sample, world: World, sampled_ns: int) -> bool:
        """False for a sample that a newer one has overtaken."""
        if sampled_ns <= self.sampled_ns:
            self.scale, self.color = self.scale or change.scale, self.color or change.color
            return False
        self.sampled_ns, self.latest = sampled_ns, (sample, world)
        self.scale, self.color = change.scale or self.scale, change.color or self.color
        return True

    def on_the_bus(self) -> bus.ObjectPose:
        assert self.latest and self.key is not None
        sample, world = self.latest
        position, rotation = world.place(sample.pose)
        return bus.ObjectPose(self.id, self.key, position, rotation, self.scale, sample.flags, self.color)

    def status(self, headset: str, scene: Scene, is_uploaded: bool, now_ns: int) -> ObjectStatus:
        assert self.latest and self.key is not None
        (sample, world), style = self.latest, scene.style_of(self.key)
        has_model = is_uploaded or is_head(self.key) or is_input(self.key) or bool(style and style.model)
        values: list[Value] = [self.scale, sample.flags]
        pose, calls = Pose(*world.place(sample.pose)), self.calls.statuses(now_ns)
        return ObjectStatus(self.id, self.key, headset, self.hidden, has_model, pose, ("scale", "flags"), values, calls)
