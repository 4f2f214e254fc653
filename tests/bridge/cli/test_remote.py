"""`record` starts a take in the running service."""

import pytest

from support.service import wait_until


@pytest.mark.slow
def test_a_take_gets_its_name_and_stops_by_itself(start):
    service = start("serve", "--camera", "none")
    start("simulate", "--connect", f"127.0.0.1:{service.sharing_port}")
    service.status_when(lambda status: status["headsets"])
    wait_until(lambda: "Ready" in service.output)
    assert "Zoë" in start("record", "start", "--name", "Zoë", "--seconds", 1).finish()
    assert float(service.expect(r"Recorded .*Zoë.*: \d+ frames, ([\d.]+) s")[1]) == pytest.approx(1, abs=0.1)
    assert "was not stopped" in start("record", "stop", "--name", "Ada").error()
