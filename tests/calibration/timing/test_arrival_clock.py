"""How a sender's time stamps are put on our clock from their arrival times alone."""

import pytest

from nreal_observer.calibration.timing.clock import ArrivalClock

MS = 1_000_000


def test_a_burst_after_a_stall_gets_its_spacing_back():
    clock = ArrivalClock()
    arrivals = [1010, 1050, 1300, 1300, 1301, 1301]
    times = [clock.local_ns(40 * index * MS, arrived * MS) / MS for index, arrived in enumerate(arrivals)]
    assert times == pytest.approx([1010, 1050, 1090, 1130, 1170, 1210], abs=0.1)


def test_a_sender_that_restarts_its_clock_never_sends_time_backwards():
    clock = ArrivalClock()
    assert [clock.local_ns(sent * MS, arrived * MS) // MS for sent, arrived in [(9000, 10), (0, 50)]] == [10, 50]
