"""Fixtures that the tests of several packages in `bridge` share."""

from contextlib import closing

import pytest
from click.testing import CliRunner

from nreal_observer.bridge.cli.main import commands
from nreal_observer.bridge.content import mesh_source
from nreal_observer.bridge.graphics.renderer import Renderer
from nreal_observer.bridge.scene.reader import read_scene
from support.drawing import Shoot
from support.footage import walk
from support.takes import make_take, samples


@pytest.fixture(scope="module")
def renderer():
    with closing(Renderer()) as renderer:
        yield renderer


@pytest.fixture
def shoot(write, renderer, monkeypatch):
    """Makes a `Shoot` from a scene file's text. All share one renderer, and so its compiled shaders."""
    monkeypatch.setattr(mesh_source, "Renderer", lambda: renderer)
    return lambda text, *view, **options: Shoot(read_scene(write("scene.toml", text)), *view, **options)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a command in this process, and returns what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        result = CliRunner().invoke(commands, list(map(str, arguments)), catch_exceptions=False, standalone_mode=False)
        return result.output

    return run


@pytest.fixture(scope="session")
def take(tmp_path_factory):
    """A take of half a second, in which the camera walks round the anchor and a ball swings."""
    return make_take(tmp_path_factory.mktemp("take") / "walk.take", [walk(15)], samples(0.5))
