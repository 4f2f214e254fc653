import pytest
from click.testing import CliRunner

from nreal_observer.bridge.cli.main import commands
from support.footage import walk
from support.takes import make_take, samples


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
    """Half a second of a walk round the anchor, with a swinging ball."""
    return make_take(tmp_path_factory.mktemp("take") / "walk.take", [walk(15)], samples(0.5))
