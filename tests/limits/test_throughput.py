"""A short run of the benchmark, for what does not depend on the machine's speed."""

from importlib import import_module
from pathlib import Path


def test_four_headsets_of_fifty_objects_lose_nothing_on_the_way_to_the_bus(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "scripts")
    load = import_module("benchmarks.relay").load_of(tmp_path, objects=50, seconds=0.5)
    assert load.published == load.sent == 4 * 50 * 30
