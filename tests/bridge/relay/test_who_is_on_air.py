"""Strangers, against the real service. Loopback addresses other than 127.0.0.1 play the devices on the Wi-Fi."""

import csv
import hashlib
import struct
import time

import pytest

from nreal_observer.bridge.bus import BusClient
from support.footage import small_camera, walk
from support.http import request
from support.relay import serving_without_camera
from support.service import wait_until
from support.video import ffmpeg
from support.wire import Glasses, Shim, field, frame, net_objects, rpc, transform, values

WANT = 20007


def on_air(status):
    return sorted(headset["name"] for headset in status["headsets"])


def waiting(status):
    return sorted(headset["name"] for headset in status.get("waiting_headsets", ()))


def keys(status):
    return sorted(thing["key"] for thing in status["objects"])


def standing_of(service, name):
    status = service.status_when(lambda status: name in on_air(status) + waiting(status))
    return "on air" if name in on_air(status) else "waiting"


def step(status, name):
    return next(step for step in status["checklist"] if step["id"] == name)


def frames_so_far(glasses):
    """All that the service had for it, up to the answer to a new request."""
    glasses.send(1040, field(1, "mark"))
    return list(iter(lambda: got if (got := glasses.receive())[0] != 1041 else None, None))


def restart_relay(service):
    port, restarts = service.sharing_port, service.output.count("relay process ended")
    next(one for one in service.children() if any(link.laddr.port == port for link in one.net_connections())).kill()
    wait_until(lambda: service.output.count("relay process ended") > restarts)
    service.status_when(lambda status: not status["headsets"])


def place_with_part(shim, key, mesh):
    """A key batch with one object and one part, as docs/reference/protocols.md has it."""
    pose = bytes(9) + bytes.fromhex("fffffe7fff3f") + struct.pack("<I", 1)
    thing = b"\1\0\0\x10" + pose + bytes(3) + bytes([len(key)]) + key.encode()
    part = b"\2\0\0\x10" + pose + b"\1\0\0\4Face\0" + hashlib.sha256(mesh).digest()[:16] + bytes(16)
    shim.send(20004, struct.pack("<IQIHB", 1000, time.perf_counter_ns() // 1000, 0, 0, 1) + thing + part)


@pytest.fixture(scope="module")
def booth(tmp_path_factory):
    """A service whose first device has connected. Each test takes addresses of its own."""
    with serving_without_camera(tmp_path_factory.mktemp("booth")) as service:
        wearer = Glasses(service.sharing_port, "127.0.0.2")
        assert standing_of(service, "127.0.0.2") == "on air"
        yield service, wearer


def test_a_stranger_waits_unseen_until_it_is_accepted_and_stays_out_once_thrown_out(booth):
    service, _ = booth
    with BusClient(service.bus_port) as bus:
        assert bus.receive(30)
        stranger = Shim(service.sharing_port, "visitor", source="127.0.0.3")
        place_with_part(stranger, "Poster", b"mesh")
        assert standing_of(service, "visitor") == "waiting"
        status = service.status_when(lambda status: status["waiting_headsets"][0]["objects"] == 1)
        assert (keys(status), step(status, "waiting")["title"]) == ([], "Waiting to be accepted: visitor")
        service.expect("Headset visitor is waiting")
        for _ in range(3):  # a Want would come with a ping
            while (kind := stranger.receive()[0]) != 20002:
                assert kind != WANT
        assert {message.headset for message in iter(lambda: bus.receive(0), None)} <= {"127.0.0.2"}

        service.api("headsets/visitor/accept", "POST")
        assert keys(service.api("status")) == ["Poster"]
        assert stranger.until(WANT)[:16] == hashlib.sha256(b"mesh").digest()[:16]
        assert next(message for message in bus if message.topic == "poses").objects[0].key == "Poster"

    service.api("headsets/visitor/remove", "POST")
    assert (on_air(service.api("status")), keys(service.api("status"))) == (["127.0.0.2"], [])
    with pytest.raises(ConnectionError):
        stranger.until(0)
    again = Shim(service.sharing_port, "visitor", source="127.0.0.4")
    assert standing_of(service, "visitor") == "waiting"
    assert "waiting" not in [step["id"] for step in service.api("status")["checklist"]]  # nobody is asked again
    again.socket.close()
    assert request(f"{service.dashboard_url}api/headsets/nobody/accept", "POST").status == 404


def test_a_waiting_app_shares_but_cannot_touch_what_is_on_air(booth):
    service, wearer = booth
    ball, stranger = wearer.create("Ball"), Glasses(service.sharing_port, "127.0.0.5")
    theirs = stranger.create("Theirs")
    frames_so_far(wearer)
    stranger.send(1044, field(1, ball))
    stranger.move(ball, (9, 9, 9))
    stranger.send(1100, struct.pack("<i", ball) + transform((9, 9, 9)), wearer.guid)
    stranger.send(1100, rpc(ball, "Explode"), "Everyone")
    stranger.move(theirs, (1, 2, 3))
    stranger.send(1100, rpc(theirs, "Wave"), "Others")
    frames_so_far(stranger)
    assert [body for *_, body in frames_so_far(wearer)] == [values(theirs, transform((1, 2, 3))), rpc(theirs, "Wave")]
    wearer.move(ball, (4, 5, 6))
    assert stranger.until(1101) == values(ball, transform((4, 5, 6)))
    (shown,) = service.status_when(lambda status: status["objects"] and status["objects"][0]["pose"])["objects"]
    assert (shown["key"], shown["pose"]["position"], shown["rpcs"]) == ("Ball", [4, 5, -6], [])

    # Nor in the packet of its login, nor under the wearer's GUID.
    hasty = Glasses(service.sharing_port, "127.0.0.6", frame(1, field(1, "hasty")) + frame(1044, field(1, ball)))
    with pytest.raises(ConnectionError):
        Glasses(service.sharing_port, "127.0.0.6", guid=wearer.guid)
    wearer.send(111)
    assert ("Ball", ball, wearer.guid) in net_objects(wearer.until(112))

    service.api("headsets/127.0.0.5/accept", "POST")
    assert [one["pose"]["position"] for one in service.api("status")["objects"] if one["id"] == theirs] == [[1, 2, -3]]
    service.api("headsets/127.0.0.5/remove", "POST")
    wearer.send(1044, field(1, ball))
    hasty.socket.close()


def test_a_stranger_cannot_fill_the_object_list(booth):
    service, wearer = booth
    stranger = Glasses(service.sharing_port, "127.0.0.7")
    while stranger.create("x" * 200) > 0:
        pass
    created = wearer.create("y" * 250)
    assert created > 0
    wearer.send(1044, field(1, created))
    stranger.socket.close()


def test_a_stranger_with_many_connections_cannot_overflow_the_queue_of_a_headset_on_air(booth):
    service, wearer = booth
    crowd = [Glasses(service.sharing_port, "127.0.0.8") for _ in range(12)]
    for stranger in crowd:
        stranger.socket.sendall(frame(1100, rpc(7, "x"), wearer.guid) * 300)
    service.expect("sends faster than a headset on air can read|could not keep up")
    assert "127.0.0.2" in on_air(service.api("status"))
    assert "could not keep up" not in service.output
    for stranger in crowd:
        stranger.socket.close()


def test_a_name_that_is_in_use_gets_nobody_on_air(booth):
    service, _ = booth
    own = Shim(service.sharing_port, "light")
    own.place("Ball", (1, 0, 0))
    service.status_when(lambda status: "light" in on_air(status))
    impostor = Shim(service.sharing_port, "light", source="127.0.0.9")
    impostor.place("Poster", (0, 0, 0))
    service.status_when(lambda status: "light@127.0.0.9" in waiting(status) or "Poster" in keys(status))
    service.api("headsets/light@127.0.0.9/remove", "POST")
    assert [one["key"] for one in service.api("status")["objects"] if one["headset"].startswith("light")] == ["Ball"]
    own.send(20011)


def test_verdicts_hidden_objects_and_restarts_outlast_the_relay_and_verdicts_the_service(start, write, tmp_path):
    scene = write("scene.toml", "[headset]\nposition = [0, 1, 0]")
    service = start("serve", "--camera", "none", "--scene", scene)
    port = service.sharing_port

    def connect(service):
        """The strangers come first."""
        clients = [Glasses(service.sharing_port, "127.0.0.4"), Glasses(service.sharing_port, "127.0.0.5")]
        clients += [Glasses(service.sharing_port, "127.0.0.3"), Shim(service.sharing_port, "own", source="127.0.0.2")]
        clients[-1].place("Ball", (1, 0, 0))
        clients[-2].create("Cube")
        return clients, service.status_when(lambda status: keys(status) == ["Ball", "Cube"])

    own = Shim(port, "own", source="127.0.0.2")
    own.place("Ball", (1, 0, 0))
    others = [Glasses(port, f"127.0.0.{number}") for number in (3, 4, 5)]
    others[0].create("Cube")
    assert standing_of(service, "127.0.0.5") == "waiting"
    for path in ("127.0.0.3/accept", "127.0.0.4/accept", "127.0.0.4/remove"):
        service.api(f"headsets/{path}", "POST")
    status = service.status_when(lambda status: keys(status) == ["Ball", "Cube"])
    assert not any(headset["place_assumed_again"] for headset in status["headsets"])
    for thing in status["objects"]:
        service.api(f"objects/{thing['id']}", "POST", {"hidden": True})

    others.append(Glasses(port, "127.0.0.4"))
    service.api("lock", "POST", {"locked": True})  # those that are connected may return
    restart_relay(service)
    _clients, status = connect(service)
    assert (on_air(status), waiting(status)) == (["127.0.0.3", "own"], ["127.0.0.4", "127.0.0.5"])
    assert ([thing["hidden"] for thing in status["objects"]], status["locked"]) == ([True, True], True)
    assert [one["name"] for one in status["headsets"] if one["place_assumed_again"]] == ["127.0.0.3"]
    service.end()

    _clients, status = connect(service := start("serve", "--camera", "none"))
    service.expect("127.0.0.5 is new here")
    assert "127.0.0.5" not in (tmp_path / "home/headsets.json").read_text()
    assert (on_air(status), waiting(status)) == (["127.0.0.3", "127.0.0.5", "own"], ["127.0.0.4"])  # .5 is now first


def test_the_status_says_what_an_alignment_rests_on_and_when_it_is_assumed_again(start, write):
    scene = write("scene.toml", '[headset."127.0.0.2"]\nposition = [0, 1, 0]')
    service = start("serve", "--camera", "none", "--scene", scene)
    port = service.sharing_port
    trial = Glasses(port)  # a local program, as in a trial with `simulate`, leaves the first place free
    assert standing_of(service, "127.0.0.1") == "on air"
    trial.socket.close()
    service.status_when(lambda status: not status["headsets"])
    first = Glasses(port, "127.0.0.2")
    status = service.status_when(lambda status: status["headsets"])
    assert step(status, "alignment")["title"] == "Aligned with the anchor, by the scene file"

    first.socket.close()
    _second = Glasses(port, "127.0.0.2")
    service.expect("127.0.0.2 has restarted, so its place is assumed again")
    service.status_when(lambda status: any(one["place_assumed_again"] for one in status["headsets"]))
    printed = start("status").finish()
    assert "TODO 127.0.0.2 restarted, so its place is assumed again" in printed
    service.api("headsets/127.0.0.2/nudge", "POST", {"x": 0.1})

    _local, shim = Glasses(port), Shim(port, "light")
    shim.sight((1, 0, 0))
    service.status_when(lambda status: len(status["headsets"]) == 3)
    service.api("headsets/127.0.0.1/nudge", "POST", {"x": 0.1})
    status = service.status_when(lambda status: step(status, "alignment")["state"] == "ok")
    bases = {one["name"]: one["aligned_by"] for one in status["headsets"]}
    assert bases == {"127.0.0.2": "scene", "127.0.0.1": "nudges", "light": "sighting"}
    assert "127.0.0.1 by nudges only; light by a sighting" in step(status, "alignment")["title"]

    # A second service in the same folder saves a nudge of its own, and neither is lost.
    other = start("serve", "--camera", "none", "--scene", scene)
    _theirs = Shim(other.sharing_port, "other")
    other.status_when(lambda status: status["headsets"])
    service.api("headsets/light/nudge", "POST", {"y": 0.1})
    other.api("headsets/other/nudge", "POST", {"y": 0.1})
    saved = scene.with_suffix(".nudges.json").read_text()
    assert [name in saved for name in ('"light"', '"other"')] == [True, True]


@pytest.mark.realtime
def test_a_take_holds_nothing_of_a_headset_from_before_it_was_accepted(start, tmp_path):
    camera = small_camera()
    ffmpeg("-stream_loop", 3000, "-i", camera.film(tmp_path / "one.avi", walk(1)), "-c", "copy", tmp_path / "in.avi")
    service = start("serve", "--camera", "in.avi", "--lens", camera.write_lens(tmp_path / "l.yml"), "--record", "a.mp4")

    def record_more(seconds):
        def so_far(status):
            return status["recording"]["seconds"] if status["recording"] else 0

        before = so_far(service.api("status"))
        service.status_when(lambda status: so_far(status) > before + seconds)

    Glasses(service.sharing_port).keep_sending({"Own": [(0, 0, 0)]})
    service.status_when(lambda status: status["headsets"])
    Glasses(service.sharing_port, "127.0.0.3").keep_sending({"Unwanted": [(0, 0, 0)]})
    late = Shim(service.sharing_port, "late", source="127.0.0.4")
    late.place("Late", (0, 0, 0))
    record_more(1)
    request(f"{service.dashboard_url}api/headsets/late/accept", "POST")
    record_more(0.5)
    service.api("record/stop", "POST")
    service.end()

    log = (tmp_path / "a.take/log.msgpack").read_bytes()
    assert (b"Unwanted" in log, b"127.0.0.3" in log, b"Late" in log) == (False, False, True)
    start("info", "a.take", "--poses", "poses.csv").finish()
    with (tmp_path / "poses.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    first = {key: min(int(row["t_ns"]) / 1e9 for row in rows if row["key"] == key) for key in ("Own", "Late")}
    assert first["Late"] > first["Own"] + 0.5
