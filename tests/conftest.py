"""What all tests share: a home folder of their own, the markers that scripts/test.py schedules by, and fixtures."""

import os
import re
import tempfile
from functools import cache
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from support.service import Running

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
MODELS = ROOT / ".models_cache"
# These variables name folders that are inside the home folder by default, so they are removed.
FOLDER_VARIABLES = re.compile(r"XDG_(DATA|CONFIG|CACHE|STATE)_HOME")
# These helpers run other processes or servers, so a test file that imports one spends much of its time waiting.
WAITING_IMPORT = re.compile(r"^from support\.(service|relay|mono|camera_servers|rtmp_server) import", re.M)

settings.register_profile(
    "steady", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("steady")


def set_home(patch, folder):
    """Points the program's own folder, the user's home, and so the libraries' caches, at `folder`."""
    for name in ("HOME", "USERPROFILE"):
        patch.setenv(name, str(folder))
    patch.setenv("NREAL_OBSERVER_HOME", str(folder / "nreal-observer"))


def pytest_configure(config):
    """Leaves the user's home before any test module is imported, or any fixture of a wider scope runs."""
    patch, folder = pytest.MonkeyPatch(), tempfile.TemporaryDirectory(prefix="home-", ignore_cleanup_errors=True)
    config.add_cleanup(folder.cleanup)
    config.add_cleanup(patch.undo)
    # The X server's key and git's list of trusted checkouts are only read, and the tests need the real ones.
    for name, file in (("XAUTHORITY", ".Xauthority"), ("GIT_CONFIG_GLOBAL", ".gitconfig")):
        patch.setenv(name, os.environ.get(name, str(Path.home() / file)))
    for name in filter(FOLDER_VARIABLES.fullmatch, list(os.environ)):
        patch.delenv(name)
    set_home(patch, Path(folder.name))
    patch.setenv("MESA_SHADER_CACHE_DIR", str(ROOT / ".shader_cache"))  # or every test would compile the shaders again
    # `doctor` downloads nothing into a named folder. This one is empty, so a test must ask for `models`.
    patch.setenv("NREAL_OBSERVER_MODELS", str(Path(folder.name) / "no models"))
    patch.setenv("no_proxy", "127.0.0.1,localhost")


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    """Adds the markers `browser` and `waits`. `realtime` is never added, as only a test's author can tell."""
    imports_waiting_helper = cache(lambda path: WAITING_IMPORT.search(path.read_text("utf-8")))
    for item in items:
        if item.get_closest_marker("slow") and os.environ.get("NREAL_OBSERVER_SKIP_SLOW_TESTS"):
            item.add_marker(pytest.mark.skip(reason="it is slow, and 'scripts/test.py --all' runs it"))
        if "playwright" in item.fixturenames:
            item.add_marker("browser")
        if "start" in item.fixturenames or imports_waiting_helper(item.path):
            item.add_marker("waits")


@pytest.fixture(autouse=True)
def own_home():
    """Gives each test an empty home folder. It is outside `tmp_path`, which many tests expect to be empty."""
    with pytest.MonkeyPatch.context() as patch:
        set_home(patch, Path(tempfile.mkdtemp(dir=Path.home())))
        yield


@pytest.fixture(scope="session")
def shared():
    """The folder of reference data, which lies beside the checkout."""
    if not (SHARED / "data").is_dir():
        pytest.skip("the reference data in ../shared is absent")
    return SHARED


@pytest.fixture
def models(monkeypatch):
    """Gives the program the models that find people, which scripts/test.py has taken from npm."""
    if len(list(MODELS.glob("*.tflite"))) < 3:
        pytest.skip("the models that find people are absent. scripts/test.py gets them with npm")
    monkeypatch.setenv("NREAL_OBSERVER_MODELS", str(MODELS))
    return MODELS


@pytest.fixture
def start(tmp_path):
    """Starts `nreal-observer` commands in `tmp_path`, in the background, and kills those that outlast the test."""
    commands = []

    def start(*arguments, **options):
        commands.append(Running(arguments, cwd=tmp_path, **options))
        return commands[-1]

    yield start
    for command in commands:
        command.end()


@pytest.fixture
def write(tmp_path):
    """Writes text or bytes to a file in `tmp_path`, and returns its path."""

    def write(name, content):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
