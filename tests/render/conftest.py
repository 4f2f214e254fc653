from contextlib import closing

import pytest

from nreal_observer.bridge.render.renderer import Renderer
from nreal_observer.bridge.scene import read_scene
from nreal_observer.bridge.studio import compositor
from support.drawing import Shoot


@pytest.fixture(scope="package")
def renderer():
    with closing(Renderer()) as renderer:
        yield renderer


@pytest.fixture
def shoot(write, renderer, monkeypatch):
    """Starts a shoot from a scene file's text. All share one renderer, and so its compiled shaders."""
    monkeypatch.setattr(compositor, "Renderer", lambda: renderer)
    return lambda text, *view: Shoot(read_scene(write("scene.toml", text)), *view)
