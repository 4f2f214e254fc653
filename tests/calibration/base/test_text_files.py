"""A file gives the letters that its writer typed, in whichever encoding their editor saved it."""

import pytest

from nreal_observer.bridge.scene.reader import read_scene
from nreal_observer.bridge.scene.writer import bundle_scene

SCENE = '# my scene\r\nfloor = -0.75\r\n[object.Ball]\r\nmodel = "sphere"\r\nlabel = "{}"\r\n'


def label_of(path):
    return read_scene(path).style_of("Ball").label


@pytest.mark.parametrize(
    ("label", "encoding"),
    [
        ("蓝色的鲸鱼在游泳", "gbk"),
        ("Синий кит плывёт", "cp1251"),
        ("青いクジラが泳ぐ", "cp932"),
        ("Grüße", "cp1252"),
        ("Señor año", "cp1252"),
        ("52° field", "cp1252"),
    ],
)
def test_a_windows_code_page_is_read_and_named_once_and_stored_as_utf8(write, capsys, tmp_path, label, encoding):
    path = write("scene.toml", SCENE.format(label).encode(encoding))
    assert label_of(path) == label_of(path) == label
    (warning,) = capsys.readouterr().err.splitlines()
    assert f"{path} is not in Unicode, so it is read as {encoding.replace('gbk', 'gb18030')}" in warning
    assert label in bundle_scene(read_scene(path), tmp_path / "copy").read_bytes().decode("utf-8")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("label", ["é", "鲸鱼", "🐋 ÃÂ©§¶", "+AGE- ~{{"])
def test_unicode_is_never_taken_for_anything_else(write, capsys, label, encoding):
    padding = "# padding\n" * 25_000 * (encoding == "utf-8")  # which puts the letter past what detectors sample
    assert label_of(write("scene.toml", (padding + SCENE.format(label)).encode(encoding))) == label
    assert not capsys.readouterr().err
