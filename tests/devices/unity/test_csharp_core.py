"""Does the C# compile, and does its core write the right bytes?"""

import io
import tomllib

import pytest

from support.mono import ROOT, SHIM, build_app, build_engine, mcs
from support.service import wait_until
from support.shim_listener import BATCH, HELLO, LOGIN, NOTES, SIGHTING, split_frames

GOLDEN = tomllib.loads((ROOT / "tests/devices/shim/golden.toml").read_text(encoding="utf-8"))


def frames_in(text):
    return [(kind, body.hex()) for kind, body in split_frames(io.BytesIO(bytes.fromhex(text)))]


@pytest.mark.parametrize("sdk", ["1.2", "1.9.3", "2.x", "2.x without the symbols"])
def test_it_compiles_as_csharp_6_without_warnings(build, sdk):
    assert build(sdk).exists()


def test_the_old_sdks_stubs_lack_what_the_old_sdk_lacks(build):
    with pytest.raises(AssertionError, match="HandEnum"):
        build("1.2 with the symbols")


def test_it_compiles_on_unity_6000_5_where_instance_ids_are_an_error(tmp_path):
    (tmp_path / "engine").mkdir()
    libraries = build_engine(tmp_path / "engine", ["STUB_UNITY_6000_5"])
    assert build_app(tmp_path, "2.x on Unity 6000.5", libraries).exists()


def test_the_core_compiles_without_unity(tmp_path):
    assert mcs(tmp_path / "Core.dll", SHIM.glob("Core/*.cs")).exists()


def test_it_writes_the_golden_bytes(launch):
    app = launch()
    hello, (login, _) = frames_in(app.do("GoldenHello"))
    assert (hello, login) == ((HELLO, GOLDEN["hello"]), LOGIN)
    assert frames_in(app.do("GoldenSighting")) == [(SIGHTING, GOLDEN["sighting"] + GOLDEN["sighting_up"])]
    assert frames_in(app.do("GoldenBatches")) == [(BATCH, body) for body in GOLDEN["batches"]]


def test_the_backlog_keeps_the_newest_batches_whole_and_counts_the_rest(launch):
    app = launch()
    for max_batches, max_bytes, acknowledged, dropped, kept in [
        (100, 1000, 17, 0, [18, 19, 20]),
        (3, 1000, 0, 17, [18, 19, 20]),
        (100, 30, 0, 16, [17, 18, 19, 20]),  # of 7 bytes each, so they wrap in mid-batch
        (100, 1000, 999, 0, []),
    ]:
        content = "".join(f"{number:02x}" * 7 for number in kept)
        assert app.do(f"FillBacklog {max_batches} {max_bytes} 20 {acknowledged}") == f"{dropped} {content}".strip()


def test_a_long_outage_keeps_the_last_minute_and_a_key_batch_follows_the_drop(launch, listener):
    dropped = int(launch().do(f"ConnectLate {listener.address} 4200"))
    assert 0 < dropped <= 4200 - 3600
    wait_until(lambda: len(listener.bodies(BATCH)) >= 4200 - dropped, "the backlog")
    batches = listener.batches()
    assert [batch.sequence for batch in batches] == list(range(dropped + 1, 4201))
    assert [batch.sequence for batch in batches if batch.is_key] == [4098]  # 4097 was the one that did not fit


def test_past_notes_are_kept_up_to_50_lines_and_never_crowd_out_a_present_one(launch):
    [(kind, body)] = frames_in(launch().do("PassNotes 200"))
    assert (kind, bytes.fromhex(body).decode().split()) == (NOTES, [*map(str, range(151, 200)), "lasting"])


def test_the_rate_cap_passes_jittery_60_hz_whole_and_thins_faster_frames(launch):
    app = launch()
    assert app.do("CountAdmitted 60 3000 10") == "600"
    for rate in (72, 90, 240):
        assert int(app.do(f"CountAdmitted {rate} 0 10")) == pytest.approx(600, abs=2)
