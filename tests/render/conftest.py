from contextlib import closing

import pytest

from nreal_observer.bridge.render.renderer import Renderer


@pytest.fixture(scope="package")
def renderer():
    with closing(Renderer()) as renderer:
        yield renderer
