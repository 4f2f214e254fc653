"""One pair of glasses: its link, and where its world lies."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from hashlib import sha256

from nreal_observer.bridge import feed
from nreal_observer.bridge.bus import messages as bus
from nreal_observer.bridge.nudges import Nudge
from nreal_observer.bridge.relay.headset_outlet import HeadsetOutlet
from nreal_observer.bridge.relay.link_health import LinkHealth
from nreal_observer.bridge.relay.memory import RelayMemory, WorldKey
from nreal_observer.bridge.relay.outlet import Outgoing
from nreal_observer.bridge.reports import AlignmentBasis, Notice
from nreal_observer.calibration.alignment import Sightings
from nreal_observer.calibration.pose import Pose, Quaternion, Vector, multiply
from nreal_observer.devices.sharing.events import Joined


@dataclass
class World:
    """A headset's own frame, from one jump of its origin to the next."""

    number: int
    sightings: Sightings = field(default_factory=Sightings)
    anchor_from_world: Pose | None = None
    aligned_ns: int = 0
    measured: Pose | None = None  # by the camera, which comes before all else
    key: WorldKey | None = None

    @property
    def is_located(self) -> bool:
        """By a measurement or a sighting, rather than on the scene file's word."""
        return self.measured is not None or self.sightings.alignment is not None

    def entry(self) -> feed.WorldAligned:
        origin = sha256(repr(self.key).encode()).hexdigest()[:16] if self.key else ""  # a GUID is not for others to see
        return feed.WorldAligned(self.aligned_ns, self.number, self.anchor_from_world, origin)

    def place(self, pose: Pose) -> tuple[Vector, Quaternion]:
        """In the anchor frame; if it is not aligned, as if its origin were the anchor's."""
        if (alignment := self.anchor_from_world) is None:
            return pose.position, pose.rotation
        return alignment.apply(pose.position), multiply(alignment.rotation, pose.rotation)


class Headset:
    def __init__(
        self,
        name: str,
        login: Joined,
        given: Pose | None,
        nudge: Nudge | None,
        t_ns: int,
        outlet: HeadsetOutlet,
        memory: RelayMemory,
    ) -> None:
        self.name = name
        self.login = login  # the latest; its shim's, if it has one
        self.outlet = outlet
        self.memory = memory
        self.is_removed = False
        self.is_place_assumed_again = False
        self.nudge = nudge
        self.health = LinkHealth(t_ns)
        self.world = World(outlet.new_number())
        self._given = given  # by the scene file
        self._connections = 0
        self._responding = False
        self._changed_ns = t_ns
        self._announced: tuple[bool, bool, Pose | None] = (False, False, None)
        self.align(t_ns, self.world)

    @property
    def is_connected(self) -> bool:
        return self._connections > 0

    @property
    def address(self) -> str:
        return self.login.address

    @property
    def is_on_air(self) -> bool:
        return self.outlet.is_on_air

    @property
    def aligned_by(self) -> AlignmentBasis | None:
        """What the alignment rests on. Nudges may correct any of the others."""
        if self.world.is_located:
            return "measurement" if self.world.measured else "sighting"
        return "scene" if self._given else "nudges" if self.nudge else None

    def connect(self, t_ns: int) -> None:
        self._connections += 1
        if self._connections == 1:
            self.outlet.tell(f"Headset {self.name} connected.")
        self.hear(t_ns)

    def disconnect(self, t_ns: int, reason: str) -> None:
        self._connections -= 1
        if not self.is_connected:
            self._responding = False
            self.outlet.tell(f"Headset {self.name} left: {reason}.")
            self._announce(t_ns)

    def hear(self, t_ns: int, heartbeat: bool = False) -> None:
        self.health.hear(t_ns, heartbeat)
        if not self._responding:
            self._responding = True
            self._announce(t_ns)

    def notice_silence(self, now_ns: int) -> None:
        if self._responding and self.health.state(now_ns) == "not responding":
            self._responding = False
            self._announce(now_ns)
            self.outlet.warn(f"Headset {self.name} is not responding. Its content fades out while that lasts.")

    def enter(self, t_ns: int, world: World) -> None:
        self.leave_world(t_ns)
        self.world = world
        self._announce(t_ns)

    def leave_world(self, t_ns: int) -> None:
        self.outlet.append(feed.WorldLeft(t_ns, self.world.number))

    def start_afresh(self, t_ns: int) -> None:
        """For another run of the app, which has another origin."""
        world = World(self.outlet.new_number())
        self.align(t_ns, world)
        self.enter(t_ns, world)

    def give_alignment(self, t_ns: int, given: Pose | None) -> None:
        if given != self._given:
            self._given = given
            self._realign(t_ns)

    def set_nudge(self, t_ns: int, nudge: Nudge | None) -> None:
        if nudge != self.nudge:
            self.nudge = nudge
            self._realign(t_ns)

    def set_measured(self, t_ns: int, anchor_from_world: Pose) -> None:
        self.world.measured = anchor_from_world
        if self.world.key:
            self.memory.set_measured(self.world.key, anchor_from_world)
        self._realign(t_ns)

    def identify(self, world: World, key: WorldKey) -> None:
        """Gives the world the alignment that was measured in it before a reconnect, or before the relay restarted."""
        world.key, world.measured = key, world.measured or self.memory.measured.get(key)

    def start_stock_app(self, t_ns: int, guid: str) -> None:
        """For a headset with no shim, whose origin is wherever its app started."""
        self.identify(self.world, guid)
        if self.world.measured:
            self.align(t_ns, self.world)
        if self.memory.is_restart(self.name, guid):
            self.is_place_assumed_again = True
            self.outlet.append(
                Notice(
                    f"The app on headset {self.name} has restarted, so its place is assumed again. "
                    "Check the picture, and nudge or measure the alignment if it is off."
                )
            )
        if self.world.anchor_from_world is None:
            self.outlet.warn(
                f"Headset {self.name} is not aligned, so its content is drawn as if the app had started on the anchor. "
                "Say where it started under [headset] in the scene file."
            )

    def align(self, t_ns: int, world: World, since_ns: int = 0) -> None:
        """Works out the alignment that holds from `since_ns`. The glasses' own sightings come before the scene file."""
        sighted = world.sightings.alignment
        base = world.measured or (sighted.anchor_from_world if sighted else self._given)
        world.anchor_from_world = self.nudge.pose @ (base or Pose()) if self.nudge else base
        world.aligned_ns = max(world.aligned_ns, since_ns)
        self.outlet.append(world.entry())
        self._announce(t_ns)

    def current_state(self) -> Iterator[Outgoing]:
        yield self.world.entry()
        yield self._message()

    def _realign(self, t_ns: int) -> None:
        self.is_place_assumed_again = False
        self.align(t_ns, self.world, since_ns=t_ns)

    def _announce(self, t_ns: int) -> None:
        state = (self.is_connected, self._responding, self.world.anchor_from_world)
        if state != self._announced and (self.is_connected or self._announced[0]):
            self._announced, self._changed_ns = state, t_ns
            self.outlet.append(self._message())

    def _message(self) -> bus.Headset:
        connected, responding, alignment = self._announced
        return bus.Headset(self.name, self._changed_ns, connected, responding, alignment is not None, alignment)
