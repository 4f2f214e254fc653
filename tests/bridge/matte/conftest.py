"""The fixture that the matte's tests share."""

import pytest

from support.wearer import MatteHarness


@pytest.fixture
def harness():
    return MatteHarness()
