"""The real service with `simulate` as an app that has the shim, and the `shim` command."""

import csv
import json
import signal
import time
from contextlib import closing
from itertools import takewhile

import numpy as np
import pytest

from nreal_observer.bridge.bus import BusClient
from support.cable import Cable
from support.footage import small_camera, walk
from support.takes import log_of
from support.video import ffmpeg, frames_of
from support.wire import Glasses, net_objects, rpc


@pytest.mark.realtime
def test_the_simulator_aligns_uploads_receives_calls_and_is_invisible_to_a_stock_client(start):
    service = start("serve", "--camera", "none")
    stock = Glasses(service.sharing_port)
    stock.keep_sending({"Cube": [(0, 0, 0)]})
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job's children ignore Ctrl-C
    simulator = start("simulate", "--connect", f"127.0.0.1:{service.sharing_port}")
    signal.signal(signal.SIGINT, inherited)
    name = simulator.expect(r" as (\S+),")[1]
    status = service.status_when(lambda status: sum(one["has_model"] for one in status["objects"]) == 4)
    (shim,) = [headset for headset in status["headsets"] if headset["shim"]]
    assert (shim["name"], shim["aligned"], shim["needs_sighting"], shim["spread_cm"]) == (name, True, False, 0)

    ids = {one["key"]: one["id"] for one in status["objects"]}
    service.api(f"objects/{ids['Cube']}/call", "POST", {"name": "Hello"})
    assert stock.receive() == (1101, "Everyone", rpc(ids["Cube"], "Hello"))
    service.api(f"objects/{ids['Orbiter']}/call", "POST", {"name": "Spin"})
    service.api(f"headsets/{name}/call", "POST", {"name": "Reset"})
    simulator.expect("(?s)'Spin' on Orbiter.*'Reset' on the app")
    stock.send(111)
    kind, _, body = stock.receive()
    assert (kind, [key for key, *_ in net_objects(body)]) == (112, ["Cube"])

    with BusClient(service.bus_port, "poses") as late:
        first = next(poses for poses in late if poses.headset == name).objects[0]
        assert (first.scale, first.flags) == ((1, 1, 1), 1)
    simulator.process.send_signal(signal.SIGINT)
    service.status_when(lambda status: len(status["objects"]) == len(status["headsets"]) == 1)


@pytest.mark.realtime
def test_samples_from_a_gap_fill_the_take_at_their_true_times(start, write, tmp_path):
    camera = small_camera()
    ffmpeg("-stream_loop", 3000, "-i", camera.film(tmp_path / "one.avi", walk(1)), "-c", "copy", tmp_path / "in.avi")
    trace = write("head.tum", "".join(f"{step / 10} {step / 10} 5 0 0 0 0 1\n" for step in range(900)))  # 1 m/s
    service = start("serve", "--camera", "in.avi", "--record", "out.mp4", "--take", "kept", "--wait-for-headset")
    with closing(Cable(service.sharing_port)) as proxy, BusClient(service.bus_port, "poses") as bus:
        start("simulate", "--connect", f"127.0.0.1:{proxy.port}", "--trace", trace)
        service.status_when(lambda status: status["recording"] and status["recording"]["seconds"] > 0.3)
        proxy.cut()
        cut_ns = time.perf_counter_ns()
        time.sleep(1)  # the gap
        restored_ns = time.perf_counter_ns()
        proxy.mend()
        poses = takewhile(lambda poses: poses.t_ns < restored_ns + 100e6, bus)
        published = [one.position[0] for message in poses for one in message.objects if one.key == "head"]
        seconds = service.api("status")["recording"]["seconds"]
        service.status_when(lambda status: status["recording"]["seconds"] > seconds + 0.5)
        service.api("record/stop", "POST")

    start("info", "kept", "--poses", "poses.csv").finish()
    ((began_ns,),) = log_of(tmp_path / "kept", "Began")
    with (tmp_path / "poses.csv").open() as file:
        heads = [row for row in csv.DictReader(file) if row["key"] == "head"]
    times, xs = (np.array([float(row[name]) for row in heads]) for name in ("t_ns", "x"))
    times += began_ns
    assert json.loads((tmp_path / "kept/take.json").read_text())["format_version"] == 1
    in_gap = (cut_ns < times) & (times < restored_ns)
    assert in_gap.sum() >= 10
    assert [x for x in published if x >= xs[in_gap][0]][: in_gap.sum()] == pytest.approx(xs[in_gap], abs=1e-3)
    assert np.diff(xs).min() > 0
    assert np.ptp((times / 1e9 - xs)[times > cut_ns]) < 0.1  # if they were timed by their arrival, it would be 1 s
    assert {(row["y"], row["flags"]) for row in heads} == {("5.0", "1")}
    first = frames_of(tmp_path / "out.mp4")[0].astype(int)
    assert np.sum(first[..., 0] - first[..., 2] > 60) > 50  # the uploaded orange gem
    assert np.sum(first[..., 2] - first[..., 0] > 60) > 50  # and the blue one; no placeholder is blue


def test_shim_copies_the_folder_and_keeps_the_users_changes(start, tmp_path):
    start("shim", "--out", "Assets/NrealObserver").finish()
    copied = sorted((tmp_path / "Assets/NrealObserver").rglob("*.cs"))
    assert {"Core", "Editor"} <= {path.parent.name for path in copied}
    copied[0].write_text("// mine")
    assert "--force" in start("shim", "--out", "Assets/NrealObserver").error()
    assert copied[0].read_text() == "// mine"
    start("shim", "--out", "Assets/NrealObserver", "--force").finish()
    assert "namespace" in copied[0].read_text("utf-8")
