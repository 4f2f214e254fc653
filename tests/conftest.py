import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from support.service import Running

settings.register_profile(
    "steady", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("steady")

SHARED = Path(__file__).resolve().parents[2] / "shared"
os.environ["no_proxy"] = "127.0.0.1,localhost"


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "data").is_dir():
        pytest.skip("the reference data in ../shared is absent")
    return SHARED


@pytest.fixture
def start(tmp_path):
    """Starts `nreal-observer` commands in the background, and ends whichever are left."""
    running = []

    def start(*arguments, **options):
        running.append(Running(arguments, cwd=tmp_path, **options))
        return running[-1]

    yield start
    for process in running:
        process.end()


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
