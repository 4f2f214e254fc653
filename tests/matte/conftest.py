import pytest

from support.wearer import Studio


@pytest.fixture
def studio():
    return Studio()
