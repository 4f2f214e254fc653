"""What does `shim --out` put into a Unity project?"""

import json
import re
import shutil

import pytest
from click.testing import CliRunner

from nreal_observer.bridge.cli.shim import shim


@pytest.fixture
def out(tmp_path):
    return tmp_path / "Assets/NrealObserver"


def copy(out, *options):
    result = CliRunner().invoke(shim, ["--out", str(out), *options])
    assert result.exit_code == 0, result.exception
    return {path.relative_to(out).as_posix(): path.read_text("utf-8") for path in out.rglob("*") if path.is_file()}


def test_every_asset_is_copied_with_a_guid_that_a_fresh_copy_has_too(out):
    first = copy(out)
    assert "Hidden/NrealObserver/Pack" in first["Resources/NrealObserverPack.shader"]
    assets = [name for name in first if not name.endswith(".meta")]
    guids = {re.search(r"(?m)^guid: ([0-9a-f]{32})$", first[f"{name}.meta"])[1] for name in assets}
    assert len(guids) == len(assets)
    shutil.rmtree(out)
    assert copy(out) == first


def test_an_update_keeps_the_guids_that_unity_gave_to_an_earlier_copy(out):
    copy(out)
    (out / "Observer.cs.meta").write_text("guid: theirs")
    assert copy(out)["Observer.cs.meta"] == copy(out, "--force")["Observer.cs.meta"] == "guid: theirs"


def test_it_gets_assembly_definitions_only_where_nrsdk_has_one_and_the_folder_holds_no_code_of_the_users(out):
    assert not any(name.endswith(".asmdef") for name in copy(out))
    (out.parent / "NRSDK").mkdir()
    (out.parent / "NRSDK/NRSDK.asmdef").write_text('{"name": "NRSDK"}')
    for own in ("Mine.asmdef", "Mine.cs"):
        (out / own).touch()
        assert "NrealObserver.asmdef" not in copy(out)
        (out / own).unlink()
    files = copy(out)
    assert json.loads(files["NrealObserver.asmdef"]) == {"name": "NrealObserver", "references": ["NRSDK"]}
    editor = json.loads(files["Editor/NrealObserver.Editor.asmdef"])
    assert (editor["references"], editor["includePlatforms"]) == (["NrealObserver"], ["Editor"])
