"""A new take does not inherit what belonged to an earlier one of the same name."""

from contextlib import closing

from nreal_observer.bridge.take.claim import Replaceable, claim_recording


def test_the_edit_of_an_earlier_take_is_set_aside_and_not_lost(tmp_path):
    warnings = []
    for text in ("start_s = 1", "start_s = 2"):
        (tmp_path / "a.edit.toml").write_text(text)
        with closing(claim_recording(tmp_path / "a.mp4", tmp_path / "a.take", Replaceable(), warnings.append)):
            assert not (tmp_path / "a.edit.toml").exists()
    assert sorted(path.read_text() for path in tmp_path.glob("*.toml")) == ["start_s = 1", "start_s = 2"]
    assert len(warnings) == 2 and "a.edit.old.toml" in warnings[0]
