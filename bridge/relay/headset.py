"""Tracks one pair of glasses: its connections, its link, and where its world lies."""

import logging
from dataclasses import dataclass, field
from hashlib import sha256

from nreal_observer.bridge.bus import messages as bus
from nreal_observer.bridge.ipc.events import AlignmentBasis, HeadsetStatus, Notice, ShimStatus
from nreal_observer.bridge.ipc.relay_memory import RelayMemory, WorldKey
from nreal_observer.bridge.relay.activity import LinkHealth
from nreal_observer.bridge.relay.outbox import HeadsetOutbox, Quota
from nreal_observer.bridge.relay.wear import STILL_NS, WearDetector
from nreal_observer.bridge.storage.nudges import Nudge
from nreal_observer.bridge.world import feed
from nreal_observer.calibration.geometry.alignment import Sightings
from nreal_observer.calibration.geometry.pose import Pose, Quaternion, Vector, multiply
from nreal_observer.devices.sharing.events import Joined

logger = logging.getLogger(__name__)


@dataclass
class World:
    """A headset's own coordinate frame, from one jump of its origin to the next."""

    number: int
    sightings: Sightings = field(default_factory=Sightings)
    anchor_from_world: Pose | None = None
    aligned_ns: int = 0
    measured: Pose | None = None  # measured by the camera, which overrides sightings and the scene file
    key: WorldKey | None = None

    @property
    def is_located(self) -> bool:
        """True if a measurement or a sighting gives the alignment, and not only the scene file."""
        return self.measured is not None or self.sightings.alignment is not None

    def entry(self) -> feed.WorldAligned:
        origin = sha256(repr(self.key).encode()).hexdigest()[:16] if self.key else ""  # a GUID is not for others to see
        is_on_wall = sighted.is_on_wall if (sighted := self.sightings.alignment) else None
        return feed.WorldAligned(self.aligned_ns, self.number, self.anchor_from_world, origin, is_on_wall)

    def to_anchor(self, pose: Pose) -> tuple[Vector, Quaternion]:
        """Converts a pose to the anchor frame. A world that is not aligned has its origin on the anchor."""
        if (alignment := self.anchor_from_world) is None:
            return pose.position, pose.rotation
        return alignment.apply(pose.position), multiply(alignment.rotation, pose.rotation)


class HeadsetSession:
    """Holds what a headset's apps and connections share: its name, its alignment and its outbox."""

    def __init__(
        self,
        t_ns: int,
        name: str,
        login: Joined,
        *,
        scene_alignment: Pose | None,
        nudge: Nudge | None,
        outbox: HeadsetOutbox,
        memory: RelayMemory,
    ) -> None:
        self.name = name
        self.login = login  # the shim's if there is one, or else the latest
        self.outbox = outbox
        self.memory = memory
        self.is_removed = False
        self.wear = WearDetector()
        self._is_place_assumed_again = False
        self._nudge = nudge
        self._health = LinkHealth(t_ns)
        self.world = World(outbox.new_number())
        self._scene_alignment = scene_alignment
        self._connections = 0
        self.is_responding = False
        self._changed_ns = t_ns
        self._announced: tuple[bool, bool, Pose | None] = (False, False, None)
        self._logged_alignment: tuple[object, ...] = ()
        self.align(t_ns, self.world)

    @property
    def is_connected(self) -> bool:
        return self._connections > 0

    @property
    def address(self) -> str:
        return self.login.address

    @property
    def is_on_air(self) -> bool:
        return self.outbox.is_on_air

    @property
    def aligned_by(self) -> AlignmentBasis | None:
        """What the alignment is based on. Nudges may correct any of the other bases."""
        if self.world.is_located:
            return "measurement" if self.world.measured else "sighting"
        return "scene" if self._scene_alignment else "nudges" if self._nudge else None

    def connect(self, t_ns: int, login: Joined) -> None:
        self._connections += 1
        if self._connections == 1:
            self.outbox.inform(f"Headset {self.name} connected.")
        self._log(f"connected from {login.address}, {_describe_login(login)}")
        self.on_activity(t_ns)

    def disconnect(self, t_ns: int, reason: str) -> None:
        self._connections -= 1
        self._log(f"lost a connection: {reason}")
        if not self.is_connected:
            self.is_responding = False
            self.outbox.inform(f"Headset {self.name} left: {reason}.")
            self._announce(t_ns)

    def on_activity(self, t_ns: int, is_heartbeat: bool = False) -> None:
        """Notes that the app has sent something, and so is responding."""
        self._health.on_activity(t_ns, is_heartbeat)
        if not self.is_responding:
            if self._announced[0]:
                self._log("is responding again")
            self.is_responding = True
            self._announce(t_ns)

    def on_sample(self, t_ns: int, object_id: int) -> None:
        self.on_activity(t_ns)
        self._health.on_sample(t_ns, object_id)

    def tick(self, now_ns: int) -> None:
        if self.is_responding and self._health.state(now_ns) == "not responding":
            self.is_responding = False
            self._announce(now_ns)
            self.outbox.warn(f"Headset {self.name} is not responding. Its content fades out while that lasts.")
            self._log("is not responding")
        self.outbox.tick(now_ns)

    def put_on_air(self, now_ns: int) -> None:
        self.is_removed = False
        self.outbox.open(now_ns)
        self._log("is accepted, and on air")

    def mark_removed(self) -> None:
        self.is_removed = True
        self._log("was thrown out by the user")

    def close(self, t_ns: int) -> Quota:
        """Ends the session. Returns its quota, which still applies if the headset comes back."""
        self.outbox.add_entry(feed.WorldLeft(t_ns, self.world.number))
        self.outbox.flush(t_ns)
        self.outbox.quota.take_requests.clear()
        return self.outbox.quota

    def status(self, now_ns: int, *, objects: int, ping_ms: float | None, shim: ShimStatus | None) -> HeadsetStatus:
        rate_hz, jitter_ms = self._health.rate_and_jitter(now_ns)
        return HeadsetStatus(
            self.name,
            aligned=self.world.anchor_from_world is not None,
            link=self._health.state(now_ns),
            objects=objects,
            ping_ms=ping_ms,
            jitter_ms=jitter_ms,
            rate_hz=rate_hz,
            shim=shim,
            aligned_by=self.aligned_by,
            place_assumed_again=self._is_place_assumed_again and shim is None,
            paired=self.login.is_paired,
            world=self.world.number,
            measured=self.world.measured,
            nudge=self._nudge,
            is_worn=self.wear.is_worn(now_ns) and self._health.silence_ns(now_ns) < STILL_NS,
            worn_by=self.wear.basis,
            is_connected=self.is_connected,
        )

    def enter_world(self, t_ns: int, world: World) -> None:
        self.outbox.add_entry(feed.WorldLeft(t_ns, self.world.number))
        self.world = world
        self._announce(t_ns)

    def start_new_world(self, t_ns: int) -> None:
        """Enters a new world, for another run of the app, which has another origin."""
        world, self.wear = World(self.outbox.new_number()), WearDetector()
        self.align(t_ns, world)
        self.enter_world(t_ns, world)

    def set_scene_alignment(self, t_ns: int, scene_alignment: Pose | None) -> None:
        if scene_alignment != self._scene_alignment:
            self._scene_alignment = scene_alignment
            self._realign(t_ns)

    def set_nudge(self, t_ns: int, nudge: Nudge | None) -> None:
        if nudge != self._nudge:
            self._nudge = nudge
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
        """Aligns a headset with no shim, whose origin is wherever its app started, and warns if that is unknown."""
        self.identify(self.world, guid)
        if self.world.measured:
            self.align(t_ns, self.world)
        if self.memory.is_restart(self.name, guid):
            self._is_place_assumed_again = True
            text = (
                f"The app on headset {self.name} has restarted, so its place is assumed again. "
                "Check the picture, and nudge or measure the alignment if it is off."
            )
            self.outbox.publish([Notice(text)])  # unlike `warn`, this shows it at each restart
        if self.world.anchor_from_world is None:
            self.outbox.warn(
                f"Headset {self.name} is not aligned, so its content is drawn as if the app had started on the anchor. "
                "Say where it started under [headset] in the scene file."
            )

    def align(self, t_ns: int, world: World, since_ns: int = 0) -> None:
        """Works out the alignment that holds from `since_ns`. The glasses' sightings override the scene file."""
        sighted = world.sightings.alignment
        base = world.measured or (sighted.anchor_from_world if sighted else self._scene_alignment)
        world.anchor_from_world = self._nudge.pose @ (base or Pose()) if self._nudge else base
        world.aligned_ns = max(world.aligned_ns, since_ns)
        self.outbox.add_entry(world.entry())
        self._announce(t_ns)

    def bus_message(self) -> bus.Headset:
        connected, responding, alignment = self._announced
        return bus.Headset(self.name, self._changed_ns, connected, responding, alignment is not None, alignment)

    def _realign(self, t_ns: int) -> None:
        self._is_place_assumed_again = False
        self.align(t_ns, self.world, since_ns=t_ns)

    def _announce(self, t_ns: int) -> None:
        """Tells the bus and the log if the headset's connection, response or alignment has changed."""
        state = (self.is_connected, self.is_responding, self.world.anchor_from_world)
        if state != self._announced and (self.is_connected or self._announced[0]):
            self._announced, self._changed_ns = state, t_ns
            self.outbox.publish([self.bus_message()])
        # Further sightings only refine an alignment, and they come too often for the log.
        sources = (self.world.number, self.aligned_by, self.world.measured, self._nudge, self._scene_alignment)
        if self.is_connected and sources != self._logged_alignment:
            self._logged_alignment, pose = sources, self.world.anchor_from_world
            text = f"is aligned by {self.aligned_by}: {_describe_pose(pose)}" if pose else "is not aligned"
            self._log(f"in world {self.world.number} {text}{f', with {self._nudge}' if self._nudge else ''}")

    def _log(self, event: str) -> None:
        # The log limits the rate of each line of code. With two lines, strangers cannot crowd out the user's headsets.
        if self.is_on_air:
            logger.info("Headset %s %s.", self.name, event)
        else:
            logger.info("Headset %s, which is not on air, %s.", self.name, event)


def _describe_pose(pose: Pose) -> str:
    return "position ({:.3f}, {:.3f}, {:.3f}), rotation ({:.4f}, {:.4f}, {:.4f}, {:.4f})".format(
        *pose.position, *pose.rotation
    )


def _describe_login(login: Joined) -> str:
    if login.hello is None:
        return "as a stock app"
    return f"with shim version {login.hello.version}, {'paired' if login.is_paired else 'not paired'}"
