"""What a user is told when something is wrong. `error()` also checks that the message has one or two lines."""

import os
import socket
import sys

import pytest

from support.footage import Camera, small_camera, walk


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return small_camera().film(tmp_path_factory.mktemp("clip") / "in.avi", walk(3))


@pytest.mark.parametrize(
    ("option", "kind"),
    [
        ("--sharing-port", socket.SOCK_STREAM),
        ("--discovery-port", socket.SOCK_DGRAM),
        ("--bus-port", socket.SOCK_STREAM),
        ("--web-port", socket.SOCK_STREAM),
    ],
)
def test_a_port_in_use_is_named_by_serve_and_by_doctor(start, option, kind):
    with socket.socket(type=kind) as other_program:
        other_program.bind(("127.0.0.1", 0))
        if kind == socket.SOCK_STREAM:
            other_program.listen()
        port = other_program.getsockname()[1]
        message = start("serve", "--camera", "none", option, port).error()
        assert f"Port {port} is in use" in message
        assert option in message
        assert message.strip() in start("doctor", option, port).finish(1)


@pytest.mark.parametrize(
    ("camera", "message"),
    [
        ("57", "Camera 57 cannot be opened"),
        ("gone.mp4", "gone.mp4: cannot be read"),
        ("junk.mp4", "junk.mp4: is not a video"),
    ],
)
def test_a_missing_camera_is_named_and_the_earlier_recording_is_kept(start, write, camera, message):
    write("junk.mp4", "not a video")
    earlier = write("out.mp4", "precious")
    service = start("serve", "--camera", camera, "--record", earlier, "--force")
    assert message in service.error()
    assert service.output.startswith("Error: ")
    assert earlier.read_text() == "precious"


@pytest.mark.parametrize("option", ["--scene", "--board", "--lens"])
@pytest.mark.parametrize("name", ["broken.txt", "missing.txt"])
def test_a_broken_or_missing_file_is_named(start, write, clip, option, name):
    write("broken.txt", "[this is = not right")
    assert start("serve", "--camera", clip, option, name).error().startswith(f"{name}: ")


def test_a_broken_model_is_named(start, write, clip):
    write("thing.glb", "junk")
    scene = write("scene.toml", '[object.Thing]\nmodel = "thing.glb"')
    assert "thing.glb: is not a glTF file" in start("serve", "--camera", clip, "--scene", scene).error()


def test_a_lens_for_another_shape_of_picture_is_refused_with_both_sizes(start, clip, tmp_path):
    lens = Camera(size=(960, 720)).write_lens(tmp_path / "lens.yml")
    assert "960x720 pictures, but the camera gives 640x360" in start("serve", "--camera", clip, "--lens", lens).error()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux's OpenGL can be hidden like this")
@pytest.mark.slow
def test_without_opengl_the_fix_is_named_and_a_service_with_no_camera_still_runs(start, clip):
    hidden = {"__EGL_VENDOR_LIBRARY_FILENAMES": "/none.json", "DISPLAY": "", "WAYLAND_DISPLAY": ""}
    for command in (["serve", "--camera", clip], ["demo", "--seconds", 0.1]):
        message = start(*command, env=hidden).error()
        assert "OpenGL 3.3 is not available" in message
        assert "apt-get install" in message
    assert "FAIL Graphics" in start("doctor", env=hidden).finish(1)
    start("serve", "--camera", "none", "--duration", 0.1, env=hidden).finish()


def test_doctor_passes_a_working_machine(start):
    output = start("doctor").finish()
    assert all(words in output for words in ("OpenGL works", "H.264 works", "Cameras", "is free", "Addresses"))


def test_a_recording_is_replaced_only_by_force_and_never_by_its_own_input(start, write, clip):
    earlier = write("out.mp4", "precious")
    assert "--force" in start("serve", "--camera", clip, "--record", earlier).error()
    assert "--force" in start("demo", "--out", earlier).error()
    assert "--force" in start("track", clip, "--out", earlier).error()
    assert "also an input" in start("serve", "--camera", earlier, "--record", earlier, "--force").error()
    assert earlier.read_text() == "precious"
    start("serve", "--camera", clip, "--record", earlier, "--force").finish()
    assert b"ftyp" in earlier.read_bytes()[:16]


@pytest.mark.skipif(not os.access("/dev/full", os.W_OK), reason="this system has no /dev/full")
def test_a_full_disk_is_named(start, clip, tmp_path):
    (tmp_path / "out.mp4").symlink_to("/dev/full")
    assert "No space left" in start("serve", "--camera", clip, "--record", "out.mp4", "--force").error()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["serve", "--camera", "none", "--duration", "-1"], "--duration"),
        (["serve", "--camera", "none", "--bind", "wifi"], "--bind"),
        (["serve", "--camera", "none", "--bus-port", "70000"], "--bus-port"),
        (["demo", "--seconds", "nan"], "--seconds"),
        (["simulate", "--connect", "host:port"], "HOST:PORT"),
        (["serve", "--allow", "everyone"], "--allow"),
        (["sevre"], "sevre"),
    ],
)
def test_a_bad_option_is_named(start, arguments, message):
    assert message in start(*arguments).error(status=2)


def test_the_simulator_says_how_to_start_a_missing_server(start):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        assert "nreal-observer serve" in start("simulate", "--connect", f"127.0.0.1:{unused.getsockname()[1]}").error()
