"""The Sharing server's state and rules, with no I/O: bytes go in, and events and waiting frames come out."""

import hmac
from collections.abc import Callable, Hashable, Iterable

from google.protobuf.message import DecodeError

from nreal_observer.calibration.base.errors import printable
from nreal_observer.devices.sharing import events
from nreal_observer.devices.sharing import sharing_pb2 as bodies
from nreal_observer.devices.sharing.framing import (
    EVERYONE,
    HEADER,
    MAX_STOCK_FRAME,
    OTHERS,
    SERVER,
    TARGET_BYTES,
    FramingError,
    MessageId,
    SharingFrame,
)
from nreal_observer.devices.sharing.object_list import OBJECT_IDS, ObjectList
from nreal_observer.devices.sharing.outbox import MAX_SHARE, MAX_WAITING
from nreal_observer.devices.sharing.peer import Peer, is_same_device, weight_of
from nreal_observer.devices.sharing.rooms import MAX_COMMAND_LISTS, MAX_ROOMS, Rooms
from nreal_observer.devices.sharing.values import PREFIX, RPC, VALUES
from nreal_observer.devices.shim.frames import FROM_SHIM, Hello, MalformedError, ShimKind
from nreal_observer.devices.shim.pairing import answer_challenge

TCP_SEGMENT = 1448  # of Ethernet and Wi-Fi, with timestamps
REFUSED_ID = -1
MAX_KEY_BYTES = 256
MAX_BODY = 64 << 10  # of every frame except a batch
MAX_WARNINGS = 32  # for each connection
BEFORE_LOGIN = (MessageId.LOGIN, ShimKind.HELLO, ShimKind.KEY_CHALLENGE, ShimKind.KEY_PROOF)
RELAYED = (MessageId.CREATE, MessageId.DESTROY, MessageId.DATA)


class Hub:
    """Handles the clients' frames: logins, rooms, the object list, and the data that they send to each other."""

    def __init__(
        self,
        first_id: int = OBJECT_IDS.start,
        needs_approval: bool = False,
        pairing_keys: Callable[[], Iterable[bytes]] = tuple,
    ) -> None:
        """With `needs_approval`, each `Joined` must be answered with `set_waiting` before that client is read again."""
        self._needs_approval = needs_approval
        self._pairing_keys = pairing_keys
        self._peers: dict[str, Peer] = {}
        self._objects = ObjectList(first_id)
        self._rooms = Rooms()
        self._events: list[events.SharingEvent] = []
        self._sender_share: Hashable = None  # the share of the peer whose frame is being handled
        self._has_overflowed = False
        self._handlers: dict[int, Callable[[Peer, SharingFrame], None]] = {
            MessageId.LOGIN: self._on_login,
            MessageId.CONTEXT: self._on_context,
            MessageId.CREATE_ROOM: self._on_room,
            MessageId.JOIN_ROOM: self._on_room,
            MessageId.LEAVE_ROOM: self._on_room,
            MessageId.ROOM_STATE: self._on_room,
            MessageId.CREATE: self._on_create,
            MessageId.DESTROY: self._on_destroy,
            MessageId.DOWNLOAD: self._on_download,
            MessageId.UPLOAD: self._on_upload,
            MessageId.DATA: self._on_data,
            ShimKind.HELLO: self._on_hello,
            ShimKind.KEY_CHALLENGE: self._on_key_challenge,
            ShimKind.KEY_PROOF: self._on_key_proof,
            **dict.fromkeys(FROM_SHIM, self._on_shim_frame),
        }

    def take_events(self) -> list[events.SharingEvent]:
        taken, self._events = self._events, []
        return taken

    def receive(self, peer: Peer, data: bytes) -> int:
        """Handles bytes from a client. Returns the weight of their frames, which counts against its rate limit."""
        weight = 0
        try:
            for frame in peer.reader.feed(data):
                if not peer.closed:
                    weight += weight_of(frame)
                    self._handle_or_defer(peer, frame)
        except FramingError as error:
            self.warn(peer, f"was disconnected: {error}.")
            self.disconnect(peer, "it sent a broken frame")
        return weight

    def set_waiting(self, guid: str, is_waiting: bool) -> None:
        """Sets whether a client waits. It then shares, but cannot destroy, move or call the objects of those on air."""
        if peer := self._peers.get(guid):
            peer.is_waiting, frames, peer.deferred = is_waiting, peer.deferred, None
            for frame in frames or ():
                if not peer.closed:
                    self._handle_or_defer(peer, frame)

    def throw_out(self, guid: str) -> None:
        """Disconnects a client that the user has removed."""
        if peer := self._peers.get(guid):
            self.disconnect(peer, "it was removed")

    def is_flooding(self, sender: Peer) -> bool:
        """Tells whether a sender is filling the queue of a client that reads at full speed, and so is not at fault."""
        return any(
            peer.outbox.shares.get(_share_of(sender), 0) > MAX_SHARE and not peer.outbox.is_blocked
            for peer in self._peers.values()
        )

    def warn(self, peer: Peer, text: str) -> None:
        if text not in peer.warnings and len(peer.warnings) < MAX_WARNINGS:
            peer.warnings.add(text)
            self._events.append(events.ServerWarning(f"The client at {peer.address} {text}"))

    def send_to_shim(self, guid: str, kind: int, body: bytes) -> None:
        if (peer := self._peers.get(guid)) and peer.hello:
            self._send([peer], SharingFrame(kind, SERVER, body))
            self._drop_overflowed()

    def call(self, object_id: int, method: str) -> None:
        """Sends an RPC to all clients, as if another client had called it."""
        self._broadcast(MessageId.DATA_RELAYED, PREFIX.pack(RPC, object_id) + method.encode())
        self._drop_overflowed()

    def disconnect(self, peer: Peer, reason: str) -> None:
        peer.closed = True
        self._log_out(peer, reason)
        self._drop_overflowed()

    def _drop_overflowed(self) -> None:
        if not self._has_overflowed:
            return
        self._has_overflowed = False
        for peer in [peer for peer in self._peers.values() if peer.outbox.overflowed]:
            if not peer.closed:
                self.warn(peer, f"was disconnected: {MAX_WAITING} frames were waiting for it, and none may be dropped.")
                self.disconnect(peer, "it could not keep up")

    def _log_out(self, peer: Peer, reason: str) -> None:
        if self._peers.get(peer.guid) is not peer:
            return
        del self._peers[peer.guid]
        self._rooms.leave_all(peer.guid)
        for object_id in [listed.id for listed in self._objects.values() if listed.owner == peer.guid]:
            self._remove(object_id)
        self._events.append(events.Left(peer.guid, reason))

    def _handle_or_defer(self, peer: Peer, frame: SharingFrame) -> None:
        if peer.deferred is not None:
            peer.deferred.append(frame)
            return
        self._sender_share = _share_of(peer)
        self._handle(peer, frame)
        self._drop_overflowed()
        self._sender_share = None

    def _handle(self, peer: Peer, frame: SharingFrame) -> None:
        handler = self._handlers.get(frame.kind)
        if handler is None:
            self.warn(peer, f"sent the unknown message {frame.kind}, which was skipped.")
        elif not peer.guid and frame.kind not in BEFORE_LOGIN:
            self.warn(peer, "sent a request before logging in, which was skipped.")
        elif len(frame.body) > MAX_BODY and frame.kind != ShimKind.BATCH:
            self.warn(peer, f"sent a message {frame.kind} of over {MAX_BODY >> 10} KB, too long, which was skipped.")
        elif peer.is_waiting and frame.kind in RELAYED and self._is_crowding_out(peer):
            self.warn(peer, "is not accepted, and sends faster than a headset on air can read. Some was skipped.")
        else:
            try:
                handler(peer, frame)
            except (DecodeError, UnicodeDecodeError):
                self.warn(peer, f"sent a message {frame.kind} that cannot be decoded, which was skipped.")

    def _on_hello(self, peer: Peer, frame: SharingFrame) -> None:
        try:
            if peer.guid:
                raise MalformedError("it should come before the login")
            peer.hello = Hello.decode(frame.body)
        except MalformedError as error:
            self.warn(peer, f"sent a Hello that was skipped: {error}.")
        else:
            peer.outbox.gap_ns = 0  # the shim can read joined frames, and its pings must not wait

    def _is_crowding_out(self, waiting: Peer) -> bool:
        """Tells whether the waiting clients together fill too much of the queue of a client on air.

        Slowing each connection down is not enough, because many together could still overflow that queue.
        """
        queues = (peer.outbox for peer in self._peers.values() if not peer.is_waiting)
        return any(outbox.shares.get(_share_of(waiting), 0) > 2 * MAX_SHARE for outbox in queues)

    def _on_key_challenge(self, peer: Peer, frame: SharingFrame) -> None:
        if peer.hello and not peer.guid:
            exchange = answer_challenge(self._pairing_keys(), frame.body)
            peer.expected_proof = exchange.expected_proof if exchange else None
            self._send([peer], SharingFrame(ShimKind.KEY_ANSWER, SERVER, exchange.answer if exchange else b""))
            if exchange is None:
                self._events.append(events.KeyMismatch(peer.address, peer.hello.device))

    def _on_key_proof(self, peer: Peer, frame: SharingFrame) -> None:
        expected, peer.expected_proof = peer.expected_proof, None
        peer.is_paired = expected is not None and hmac.compare_digest(expected, frame.body)

    def _on_shim_frame(self, peer: Peer, frame: SharingFrame) -> None:
        if peer.hello:
            self._events.append(events.ShimFrame(peer.guid, frame.kind, frame.body))

    def _on_login(self, peer: Peer, frame: SharingFrame) -> None:
        guid = _text(bodies.Login.FromString(frame.body).guid)
        # A GUID is also a target, so it has to survive the header's padding and be none of the fixed words.
        if not 0 < len(guid.encode()) <= TARGET_BYTES or guid.endswith("_") or guid in (EVERYONE, OTHERS, SERVER):
            self.warn(peer, f"tried to log in as '{printable(guid)}', which is not a GUID.")
            return
        if guid == peer.guid:
            return
        earlier = self._peers.get(guid)
        if earlier and self._needs_approval and not is_same_device(earlier, peer):
            if not earlier.is_waiting or earlier.deferred is not None:
                self.warn(peer, "tried to log in with the GUID of a headset that is on air, and was disconnected.")
                self.disconnect(peer, "it tried to take another's GUID")
                return
            self.disconnect(earlier, "another device took its GUID")  # so that its objects cannot get on air this way
        self._log_out(peer, "it logged in under another GUID")
        if earlier:
            earlier.closed = True  # its objects and rooms pass to the new connection
        if self._needs_approval:
            peer.is_waiting, peer.deferred = True, []
        peer.guid = guid
        self._peers[guid] = peer
        self._events.append(events.Joined(guid, peer.address, peer.hello, peer.is_paired))

    def _on_context(self, peer: Peer, _: SharingFrame) -> None:
        self._events.append(events.HeartbeatReceived(peer.guid))
        self._reply(peer, MessageId.CONTEXT_REPLY, bodies.Context(objects=self._objects.values()).SerializeToString())

    def _on_room(self, peer: Peer, frame: SharingFrame) -> None:
        room = _text(bodies.RoomRequest.FromString(frame.body).name)
        if not self._fits(peer, "a room's name", len(frame.body) + 2):  # the reply adds the state
            return
        enters = frame.kind == MessageId.CREATE_ROOM or (frame.kind == MessageId.JOIN_ROOM and self._rooms.exists(room))
        if enters and not self._rooms.enter(room, peer.guid):
            self.warn(peer, f"was refused a room: it is in {MAX_ROOMS} already.")
        elif frame.kind == MessageId.LEAVE_ROOM:
            self._rooms.leave(room, peer.guid)
        state = bodies.RoomState.CREATED if self._rooms.exists(room) else bodies.RoomState.UNINITIALIZED
        self._reply(peer, frame.kind + 1, bodies.RoomState(name=room, state=state).SerializeToString())

    def _on_create(self, peer: Peer, frame: SharingFrame) -> None:
        key = _text(bodies.CreateRequest.FromString(frame.body).key)
        created = self._objects.next_object(key, peer.guid)
        if len(key.encode()) > MAX_KEY_BYTES:
            self._refuse(peer, key, f"its name is over {MAX_KEY_BYTES} bytes long.")
            return
        evicted = self._objects.evictions_for(created, lambda owner: self._is_waiting(owner) and not peer.is_waiting)
        if evicted is None:
            self._refuse(
                peer,
                key,
                f"with {len(self._objects)} objects, the list would pass the {MAX_STOCK_FRAME:,} bytes that "
                "Nreal's client can read. Share fewer objects, or shorten their names.",
            )
            return
        for object_id in evicted:
            self.warn(self._peers[self._objects[object_id].owner], "lost objects, to make room for a headset on air.")
            self._remove(object_id)
        self._objects.add(created)
        if self._objects.frame_size() > TCP_SEGMENT:
            self._events.append(
                events.ServerWarning(
                    "The object list has outgrown one TCP segment. Over Wi-Fi it may arrive in two parts, "
                    "which Nreal's client garbles. Share fewer objects, or shorten their names."
                )
            )
        self._events.append(events.NetObjectCreated(peer.guid, created.id, key))
        self._broadcast(MessageId.CREATED, bodies.Created(created=created).SerializeToString())

    def _refuse(self, peer: Peer, key: str, reason: str) -> None:
        self.warn(peer, f"was refused a '{printable(key)}': {reason}")
        refusal = bodies.NetObject(key=key[:512], id=REFUSED_ID, owner=peer.guid)
        self._reply(peer, MessageId.CREATED, bodies.Created(created=refusal).SerializeToString())

    def _is_waiting(self, guid: str) -> bool:
        return self._peers[guid].is_waiting

    def _may_change(self, peer: Peer, object_id: int) -> bool:
        listed = self._objects.get(object_id) if peer.is_waiting else None
        if listed is None or self._is_waiting(listed.owner):
            return True
        self.warn(peer, "is not accepted, so it cannot destroy, move or call the objects of a headset on air.")
        return False

    def _on_destroy(self, peer: Peer, frame: SharingFrame) -> None:
        object_id = bodies.Destroy.FromString(frame.body).id
        if self._may_change(peer, object_id):
            self._remove(object_id)

    def _remove(self, object_id: int) -> None:
        if self._objects.pop(object_id, None) is not None:
            self._events.append(events.NetObjectDestroyed(object_id))
        self._broadcast(MessageId.DESTROYED, bodies.Destroy(id=object_id).SerializeToString())

    def _on_download(self, peer: Peer, frame: SharingFrame) -> None:
        request = bodies.CommandListRequest.FromString(frame.body)
        self._reply(peer, MessageId.DOWNLOAD_REPLY, self._rooms.stored(_text(request.room), _text(request.key)))

    def _on_upload(self, peer: Peer, frame: SharingFrame) -> None:
        request = bodies.CommandListRequest.FromString(frame.body)
        room, key = _text(request.room), _text(request.key)
        commands = bodies.CommandList(commands=request.commands).SerializeToString()
        fits = self._fits(peer, f"the command list '{printable(key)}'", max(len(commands), len(room + key)))
        if fits and not self._rooms.store(room, key, commands, peer.address):
            self.warn(peer, f"was refused a command list: too many are stored ({MAX_COMMAND_LISTS:,} for one address).")

    def _on_data(self, sender: Peer, frame: SharingFrame) -> None:
        data_type, object_id = PREFIX.unpack_from(frame.body) if len(frame.body) >= PREFIX.size else (0, 0)
        # One SDK helper leaves the type word out, so that the id comes first.
        if not (
            self._may_change(sender, object_id) and self._may_change(sender, int.from_bytes(frame.body[:4], "little"))
        ):
            return
        listed = self._objects.get(object_id)
        is_own_values = listed is not None and data_type == VALUES and listed.owner == sender.guid
        if is_own_values:
            self._events.append(events.NetObjectValues(object_id, frame.body[PREFIX.size :]))
        elif listed is not None and data_type == RPC:
            name = frame.body[PREFIX.size :].decode(errors="replace")
            self._events.append(events.RpcSent(sender.guid, object_id, name))

        recipients = [peer for peer in self._recipients(sender, frame.target) if not (is_own_values and peer is sender)]
        if recipients and self._fits(sender, "a SynData message", len(frame.body)):
            # Anything else that starts with a 1 may be an app's own bytes, which must all arrive.
            is_replaceable = is_own_values or (listed is not None and data_type == VALUES and not sender.is_waiting)
            replaces = (sender.guid, object_id, frame.target) if is_replaceable else None
            self._send(recipients, SharingFrame(MessageId.DATA_RELAYED, frame.target, frame.body), replaces)

    def _recipients(self, sender: Peer, target: str) -> list[Peer]:
        if target in (EVERYONE, OTHERS):
            return [peer for peer in self._peers.values() if target == EVERYONE or peer is not sender]
        return [self._peers[target]] if target in self._peers else []

    def _fits(self, peer: Peer, what: str, body_size: int) -> bool:
        fits = HEADER.size + body_size <= MAX_STOCK_FRAME
        if not fits:
            self.warn(peer, f"sent {what} too long for Nreal's client ({MAX_STOCK_FRAME:,} bytes), so it was refused.")
        return fits

    def _reply(self, peer: Peer, kind: int, body: bytes) -> None:
        self._send([peer], SharingFrame(kind, peer.guid, body))

    def _broadcast(self, kind: int, body: bytes) -> None:
        self._send(list(self._peers.values()), SharingFrame(kind, EVERYONE, body))

    def _send(self, peers: list[Peer], frame: SharingFrame, replaces: Hashable | None = None) -> None:
        encoded = frame.encode()
        for peer in peers:
            peer.outbox.put(encoded, replaces, self._sender_share)
            self._has_overflowed |= peer.outbox.overflowed


def _share_of(peer: Peer) -> Hashable:
    """Returns the key under which its frames count in another client's queue. All waiting clients share one key."""
    return "waiting" if peer.is_waiting else id(peer)


def _text(value: str | bytes) -> str:
    """Raises `UnicodeDecodeError` for a proto2 string that is not UTF-8, which protobuf returns as bytes."""
    return value.decode() if isinstance(value, bytes) else value
