"""The one rule for writing files, through the commands that end by themselves."""

import json
import os
import shutil
import sys
from contextlib import contextmanager

import cv2
import pytest

from nreal_observer.bridge.take.claim import check_recording
from nreal_observer.calibration.base.errors import UserError
from support.footage import small_camera, walk
from support.gltf import write_card
from support.service import wait_until
from support.takes import fingerprint, make_take, samples

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="it needs links, signals or limits of POSIX")


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    small_camera().film(folder / "in.avi", walk(3))
    make_take(folder / "a.take", [walk(2)], samples(0.1))
    return folder


@pytest.fixture
def workspace(originals, tmp_path):
    return shutil.copytree(originals, tmp_path, dirs_exist_ok=True)


def names_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*")}


@contextmanager
def file_size_limit(size):
    """Makes a write beyond this size fail, as on a full disk."""
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def assert_refused(run, folder, command, cause):
    before = fingerprint(folder)
    with pytest.raises(UserError, match=cause):
        run(*command.split())
    assert fingerprint(folder) == before


def test_a_trace_and_the_sheets_are_replaced_only_by_force(run, workspace):
    (workspace / "truth.tum").write_text("precious")
    assert_refused(run, workspace, "track in.avi --out truth.tum", "--force")
    run("track", "in.avi", "--out", "truth.tum", "--force")
    assert len((workspace / "truth.tum").read_text().splitlines()) == 3
    run("board", "--poster")
    assert_refused(run, workspace, "board --poster --measured 9.7", "--force")


@posix_only
@pytest.mark.parametrize(
    "command",
    [
        "track in.avi --out b.take/log.msgpack",
        "track in.avi --out link.tum",
        "track in.avi --out x.tum --map renamed/scene/scene.toml",
        "shim --out b.take",
        "board --out b.take/new/anchor.pdf",
        "calibrate in.avi --out b.take/camera-1-lens.yaml",
        "demo --seconds 0.1 --out b.take/demo.mp4",
        "info a.take --poses b.take/poses.csv",
        "render a.take --out b.take/x.mp4",
        "render a.take --layers renamed",
    ],
)
def test_nothing_is_written_inside_any_take(run, workspace, command):
    for name in ("b.take", "renamed"):
        shutil.copytree(workspace / "a.take", workspace / name)
    (workspace / "link.tum").symlink_to("b.take/log.msgpack")
    assert_refused(run, workspace, f"{command} --force", "inside the take")


def test_a_take_json_alone_does_not_make_a_folder_a_take(run, workspace):
    (workspace / "take.json").write_text(run("info", "a.take", "--json"))
    run("info", "a.take", "--poses", "poses.csv")
    assert "Ball" in (workspace / "poses.csv").read_text()


@posix_only
@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("render a.take --scene scene.toml --motion card.glb", "also an input"),
        ("render a.take --models models --motion models/Ball.glb", "also an input"),
        ("render a.take --layers L --clip L/plate.mov --sync 0", "also an input"),
        ("render a.take --layers L --layer-format png --clip L/plate.mov --sync 0", "also an input"),
        ("render a.take --layers L --layer-format png --scene textured.toml", "also an input"),
        ("render a.mp4 --out a.mp4", "also an input"),
        ("render a.take --out x.mp4 --layers x.mp4", "two outputs"),
        ("track in.avi --out hard.avi", "also an input"),
        ("track in.avi --lens lens.yaml#camera --out lens.yaml", "also an input"),
        ("track in.avi --board board.toml --out own.dictionary.yml", "also an input"),
        ("track in.avi --board board.toml --out x.tum --map own.toml", "also an input"),
        ("calibrate in.avi --board board.toml --out own.dictionary.yml", "also an input"),
        ("track in.avi --out L/../x.toml --map x.toml", "two outputs"),
    ],
)
def test_no_input_is_replaced_even_by_force(run, workspace, write, command, cause):
    for folder in ("models", "L/matte"):
        (workspace / folder).mkdir(parents=True)
    for model in ("card.glb", "models/Ball.glb"):
        write_card(workspace / model, (255, 0, 0))
    write("scene.toml", "[object.Ball]\nmodel = 'card.glb'")
    write("textured.toml", "[object.Ball]\nmodel = 'textured.gltf'")
    write("textured.gltf", json.dumps({"asset": {"version": "2.0"}, "images": [{"uri": "L/matte/matte_000000.png"}]}))
    write("L/matte/matte_000000.png", "a texture")
    shutil.copy(workspace / "in.avi", workspace / "L/plate.mov")
    write("a.mp4", "the live recording")
    os.link(workspace / "in.avi", workspace / "hard.avi")
    small_camera().write_lens(workspace / "lens.yaml")
    storage = cv2.FileStorage(str(workspace / "own.dictionary.yml"), cv2.FILE_STORAGE_WRITE)
    cv2.aruco.extendDictionary(3, 4).writeDictionary(storage)
    storage.release()
    write("board.toml", 'dictionary = "own.dictionary.yml"\n[[marker]]\nid = 1\nsize = 0.16\ncenter = [0, 0, 0]')
    assert_refused(run, workspace, f"{command} --force", cause)


def test_an_earlier_export_beside_the_scene_can_be_replaced(run, workspace):
    (workspace / "motion.glb").write_text("earlier")
    run("render", "a.take", "--scene", "a.toml", "--motion", "motion.glb", "--force")
    assert (workspace / "motion.glb").read_bytes().startswith(b"glTF")


@posix_only
@pytest.mark.parametrize("command", ["track in.avi --raw --out old.csv", "info a.take --poses old.csv"])
def test_a_failed_write_leaves_the_old_file(run, workspace, command):
    (workspace / "old.csv").write_text("precious")
    before = names_in(workspace)
    with pytest.raises(UserError, match=r"^old.csv: cannot be written"), file_size_limit(40):
        run(*command.split(), "--force")
    assert (workspace / "old.csv").read_text() == "precious"
    assert names_in(workspace) == before


@posix_only
@pytest.mark.parametrize("command", ["track in.avi --out x.tum", "render a.take --out x.mp4"])
def test_a_full_temporary_folder_is_named(run, workspace, command):
    with pytest.raises(UserError, match="temporary folder"), file_size_limit(40):
        run(*command.split())


def test_layers_in_another_format_replace_all_the_old_layers(run, workspace):
    stills = {f"{name}{end}" for name in ("plate", "content", "matte") for end in ("", f"/{name}_000000.png")}
    clips = {"plate.mov", "content.mov", "matte.mov"}
    (workspace / "L").mkdir()
    (workspace / "L/notes.txt").touch()
    for format, made in (("prores", clips), ("png", stills), ("prores", clips)):
        run("render", "a.take", "--layers", "L", "--layer-format", format, "--end", 0.02, "--size", 90, "--force")
        assert names_in(workspace / "L") == {"layers.json", "notes.txt", *made}


def paused_render(start, folder, *options):
    """Starts a render and pauses it once it has written something. Returns it, and a function that resumes it."""
    import signal

    render = start("render", *options)
    wait_until(lambda: any(path.is_file() and path.stat().st_size for path in folder.rglob("*")))
    render.signal_all(signal.SIGSTOP)
    return render, lambda: render.signal_all(signal.SIGCONT)


@posix_only
def test_a_name_that_is_taken_during_a_render_is_not_replaced(run, start, take, workspace):
    render, resume = paused_render(start, workspace / "out", take, "--out", "out/final.mp4")
    for force in ([], ["--force"]):
        with pytest.raises(UserError, match="being written"):
            run("render", "a.take", "--out", "out/final.mp4", *force)
    assert "being written" in start("serve", "--camera", "in.avi", "--record", "out/final.mp4").error()
    (workspace / "out/final.mp4").write_text("another program's")
    resume()
    assert "final-2.mp4" in render.error()
    assert (workspace / "out/final.mp4").read_text() == "another program's"
    assert cv2.VideoCapture(str(workspace / "out/final-2.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == 15
    assert names_in(workspace / "out") == {"final.mp4", "final-2.mp4"}


@posix_only
def test_the_next_render_removes_the_drafts_of_a_killed_one(run, start, take, workspace):
    (workspace / "out/L").mkdir(parents=True)
    render, _ = paused_render(start, workspace / "out", take, "--out", "out/killed.mp4", "--layers", "out/L")
    render.end()
    assert not (workspace / "out/killed.mp4").exists()
    run("render", "a.take", "--out", "out/next.mp4", "--layers", "out/L", "--size", 90)
    assert names_in(workspace / "out") == {
        "next.mp4",
        "L",
        "L/layers.json",
        "L/plate.mov",
        "L/content.mov",
        "L/matte.mov",
    }


def test_force_does_not_replace_the_take_of_another_recording(tmp_path, write):
    (tmp_path / "a.take").mkdir()
    write("a.take/take.json", "{}"), write("a.mp4", "video")
    check_recording(tmp_path / "a.mp4", tmp_path / "a.take", force=True)
    with pytest.raises(UserError, match="is the take of"):
        check_recording(tmp_path / "b.mp4", tmp_path / "a.take", force=True)
