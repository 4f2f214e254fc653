"""The edit file as people save it, and how typed options override it."""

import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import pytest

from nreal_observer.bridge.offline.edit_options import options_of, overridden
from nreal_observer.bridge.storage.nudges import Nudge
from nreal_observer.bridge.take.edit import (
    Edit,
    edit_as_table,
    edit_beside,
    edit_from_table,
    read_edit,
    write_edit,
)
from nreal_observer.calibration.base.errors import UserError

FULL = """
start_s = 1.5
shape = "9:16"
height = 1280
[delays_ms]
1 = 90
[move]
x = 0.1
[objects."Röbot 2"]
y = 0.2
model = 'media\\robot.glb'
[crop]
x = 0.25
[clip]
file = "media/better.mp4"
lens = "lens.yml"
sync = 2
[sound]
music = "media/song.mp3"
fade_out_s = 1
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_edit_is_read_however_it_was_saved_and_moves_with_its_folder(write, tmp_path, encoding):
    edit = read_edit(write("a.edit.toml", FULL.replace("\n", "\r\n").encode(encoding)))
    assert (edit.start_s, edit.delays_ms, edit.move.x, edit.crop.x, edit.clip.sync) == (1.5, {1: 90}, 0.1, 0.25, 2)
    assert edit.objects["Röbot 2"].model == str(tmp_path / "media" / "robot.glb")
    assert edit_from_table(edit_as_table(edit), Path("elsewhere")) == edit
    write_edit(tmp_path / "a.edit.toml", edit)
    write_edit(tmp_path / "queue/snapshot.toml", edit)
    assert read_edit(tmp_path / "queue/snapshot.toml") == edit
    (tmp_path / "moved").mkdir()
    moved = read_edit((tmp_path / "a.edit.toml").rename(tmp_path / "moved/a.edit.toml"))
    assert moved.sound.music == str(tmp_path / "moved" / "media" / "song.mp3")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("start = 1", "unknown key 'start'. Did you mean 'start_s'"),
        ("[objects.A]\nhide = true", r"\[objects.A\]: unknown key 'hide'"),
        ("[sound]\nmusic_level = 9", "from 0 .silent. to 4"),
        ("format_version = 2\nnew = 1", "later nreal-observer"),
        ('format_version = "1"', "no quotes"),
        ("start_s = 2\nend_s = 1", "later than 'start_s'"),
        ("start_s = nan", "number of seconds"),
        ('shape = "tall"', "9:16"),
        ("[delays_ms]\nfirst = 1", "camera's number"),
        ("[delays_ms]\n1 = nan", "milliseconds"),
        ('[clip]\nfile = "a.mp4"\nsync = inf', "seconds"),
        ('camera = 1\n[clip]\nfile = "a.mp4"', "Remove one"),
        ('[objects.A]\nmodel = "robot.fbx"', r"\.glb"),
        ('[sound]\nmusic = "C:\\temp\\new.mp3"', "single quotes"),
        ("move = 3", r"\[move\]: should be a table"),
    ],
)
def test_a_bad_edit_is_refused_with_its_cause(write, text, complaint):
    with pytest.raises(UserError, match=f"a.edit.toml: .*{complaint}"):
        read_edit(write("a.edit.toml", text))


def test_an_edit_lies_beside_its_take_and_never_inside(take):
    assert edit_beside(Path("day.1/shot.2.take")) == Path("day.1/shot.2.edit.toml")
    with pytest.raises(UserError, match="never changed"):
        write_edit(take / "a.edit.toml", Edit())


def test_typed_options_override_the_edit_and_drop_what_they_contradict(write):
    options = options_of(read_edit(write("a.edit.toml", FULL)))
    changed = overridden(options, {"start_s": 0, "delays_ms": {2: 5}, "music_level": 0.5})
    assert (changed.start_s, changed.delays_ms, changed.nudges) == (0, {1: 90, 2: 5}, {None: Nudge(0.1)})
    assert (changed.sound.music_level, changed.sound.fade_out_s, changed.clip.name) == (0.5, 1, "better.mp4")
    assert overridden(options, {"delays_ms": {None: 5}}).delays_ms == {None: 5}
    changed = overridden(options, {"camera": 1, "crop": Fraction(1)})
    assert (changed.clip, changed.lenses, changed.size, changed.crop_place) == (None, {}, None, None)
    assert overridden(options, {"size": (640, 360)}).crop is None


def test_the_edit_loads_no_heavy_library():
    code = "import sys, nreal_observer.bridge.take.edit; print({'numpy', 'cv2', 'av'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-P", "-c", code], text=True).strip() == "set()"
