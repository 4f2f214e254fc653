"""The worlds of one run of an app with the shim, one for each epoch, and its sightings of the anchor in them."""

from nreal_observer.bridge import feed
from nreal_observer.bridge.relay.headset import Headset, World
from nreal_observer.calibration.pose import Pose
from nreal_observer.calibration.units import MICROSECOND

REMEMBERED_WORLDS = 16


class ShimWorlds:
    def __init__(self, headset: Headset, run: int) -> None:
        self._headset = headset
        self._run = run
        self._outlet = headset.outlet
        self._worlds: dict[int, World] = {}
        self._newest_us = -1

    def of(self, t_ns: int, epoch: int, time_us: int) -> World:
        """The headset enters it, unless something newer has been heard of."""
        headset = self._headset
        if epoch not in self._worlds:
            if len(self._worlds) >= REMEMBERED_WORLDS:
                self._forget(t_ns, next(old for old, world in self._worlds.items() if world is not headset.world))
            # A stock connection of the same glasses may already be using the first.
            self._worlds[epoch] = World(self._outlet.new_number()) if self._worlds else headset.world
            headset.identify(self._worlds[epoch], (headset.name, self._run, epoch))
            headset.align(t_ns, self._worlds[epoch])
        world = self._worlds[epoch]
        if time_us > self._newest_us:
            self._newest_us = time_us
            if world is not headset.world:
                if headset.world.is_located:
                    self._outlet.tell(f"The origin of headset {headset.name} has jumped. Look at the anchor again.")
                headset.enter(t_ns, world)
        return world

    def sight(self, t_ns: int, epoch: int, time_us: int, since_ns: int, world_from_anchor: Pose) -> None:
        world, name = self.of(t_ns, epoch, time_us), self._headset.name
        was_located = world.is_located
        if not world.sightings.add(time_us * MICROSECOND, world_from_anchor):
            if not world.measured:
                self._outlet.warn(
                    f"Headset {name} saw the anchor picture tilted, and ignores that. "
                    "Lay it flat, and keep the app's world level."
                )
            return
        if world.measured:  # which a sighting does not change
            return
        self._headset.align(t_ns, world, since_ns)
        if (alignment := world.sightings.alignment) and alignment.is_off_level:
            self._outlet.warn(
                f"Headset {name} keeps seeing the anchor picture on a slope, so content away from it will be too high "
                "or too low. Lay the picture flat, and keep the app's world level."
            )
        if not was_located:
            self._outlet.tell(f"Headset {name} has seen the anchor, and is aligned.")

    def close(self, t_ns: int) -> None:
        for epoch in [epoch for epoch, world in self._worlds.items() if world is not self._headset.world]:
            self._forget(t_ns, epoch)

    def _forget(self, t_ns: int, epoch: int) -> None:
        # A late frame may have named it after the headset left it, or without its ever being entered.
        self._outlet.append(feed.WorldLeft(t_ns, self._worlds.pop(epoch).number))
