"""A day of headsets coming and going leaves nothing behind."""

import gc
import struct
from types import FunctionType, ModuleType

from nreal_observer.bridge.ipc.events import NoticeFilter
from nreal_observer.bridge.relay import uploads
from nreal_observer.calibration.base.bounded_dict import BoundedDict
from nreal_observer.devices.sharing import events
from nreal_observer.devices.shim.batches import encode_batch
from nreal_observer.devices.simulator.batcher import Batcher
from support.pump import Pump
from support.shim_rig import ball, name_of, part
from support.wire import field, frame, net_objects, rpc, transform, values


def references_from(*roots):
    """How many references can be followed from them, which any list, set or dict that grows adds to."""
    seen, waiting, count = set(), list(roots), 0
    while waiting:
        item, count = waiting.pop(), count + 1
        if id(item) not in seen and not isinstance(item, type | ModuleType | FunctionType | NoticeFilter):
            seen.add(id(item))
            waiting += gc.get_referents(item) + (list(item) if isinstance(item, dict) else [])
    return count


def visit(pump, number):
    """A stock app and one with the shim, with addresses, names and meshes never seen before."""
    stock = pump.connect(f"10.0.{number // 250}.{number % 250}", f"stock{number}")
    pump.roster.handle(pump.now_ns, events.ConnectionAttempted(f"10.2.{number // 250}.{number % 250}", None))
    pump.send(stock, frame(1000, field(1, f"room{number}")) + frame(1042, field(1, f"Key{number}")))
    ((_, own, _),) = net_objects(pump.received(stock)[-1][2])
    pump.send(stock, frame(1100, values(own, transform((1, 0, 0)))) + frame(1100, rpc(own, f"Call{number}"), "Others"))

    shim = pump.connect(f"10.1.{number // 250}.{number % 250}", f"shim{number}", f"light{number}")
    batcher, mesh = Batcher(), b"mesh%d" % number
    for epoch, age_us in ((0, 0), (1, 0), (7, 900_000)):  # the last is late, from a world that is never entered
        pump.wait(100)
        batch = batcher.sample(pump.now_ns // 1000, epoch, {1: ball(0, event="Go"), 2: part("Lid", mesh)})
        pump.send(shim, frame(20004, encode_batch(batch._replace(time_us=batch.time_us - age_us))))
    pump.send(shim, frame(20008, struct.pack("<16sII", name_of(mesh), len(mesh), 0) + mesh))
    assert (len(pump.picture()), name_of(mesh) in pump.world.assets) == (2, True)
    pump.send(shim, frame(20011) * (number % 2))
    for peer in (stock, shim):
        pump.disconnect(peer)
    pump.wait(200_000)


def test_neither_the_relay_nor_the_stage_grows(monkeypatch):
    monkeypatch.setattr(uploads, "MAX_UNUSED", 20)
    pump, sizes = Pump(), []
    for number in range(121):
        visit(pump, number)
        if number in (40, 120):
            sizes.append((references_from(pump.hub, pump.roster), references_from(pump.world)))
    assert sizes[0] == sizes[1]


def test_recent_forgets_what_was_set_longest_ago():
    recent = BoundedDict(2)
    for key in "abac":
        recent[key] = key
    assert list(recent) == ["a", "c"]
