from contextlib import ExitStack
from functools import cache

import pytest

from support.mono import App, build_app, build_engine
from support.shim_listener import Listener


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    """Gives the app, compiled once for each SDK."""
    libraries = build_engine(tmp_path_factory.mktemp("engine"))
    return cache(lambda sdk: build_app(tmp_path_factory.mktemp("app"), sdk, libraries))


@pytest.fixture
def launch(build):
    with ExitStack() as running:

        def launch(sdk="2.x", stored_id="light-01"):
            app = App(build(sdk), stored_id)
            running.callback(app.quit)
            return app

        yield launch


@pytest.fixture
def listener():
    listener = Listener()
    yield listener
    listener.close()
