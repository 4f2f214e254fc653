"""What the real service tells scripted phones about their cameras and takes, and how it takes their Stop."""

import signal
import time

import pytest

from support.http import request
from support.phone import Phone, now_ms, ping, video
from support.service import wait_until
from support.takes import log_of


@pytest.mark.realtime
def test_two_phones_and_a_third_through_a_take(start, write, tmp_path):
    service = start("serve", "--camera", "phone", "--camera", "phone")
    first, second, third = (Phone(service, f"phone-number-{number}") for number in (1, 2, 3))
    wait_until(lambda: first.send(ping())["ready"])
    for phone in (first, second):
        phone.send(video(1))

    def status_of(phone):
        return phone.send(ping())

    blocker = write("recordings", "a file is in the folder's place")
    refusal = first.call("POST", "record/start").json["error"]
    assert "cannot be written" in refusal and str(tmp_path) not in refusal
    blocker.unlink()

    first.send(video(2))
    asked_ms = now_ms()
    assert first.call("POST", "record/start").status == 200
    first.send(video(3))
    take = wait_until(lambda: status_of(second)["recording"])
    service.api("programme", "POST", {"camera": 2})
    assert [status_of(phone)["is_on_air"] for phone in (first, second)] == [False, True]
    second.send(ping(has_left=True))
    assert 0 < second.call("GET", "state").json["missed_take"]["seconds"] < (now_ms() - asked_ms) / 1000
    assert third.call("GET", "state").json == {"missed_take": None}
    first.send(ping(stop={"take": take["id"] - 1, "at_ms": now_ms()}))
    assert not status_of(first)["recording"]["finishing"]

    # The first phone comes back from a gap with its Stop, and with frames from before and after the tap.
    began_ms = now_ms()
    time.sleep(1.8)
    backlog = [video(4 + index, t_ms=began_ms + 100 * index) for index in range(18)]
    for _ in range(2):
        first.send(ping(stop={"take": take["id"], "at_ms": began_ms + 1450}), *backlog)
    outcome = wait_until(lambda: status_of(first)["last_recording"])
    assert (outcome["ended_by"], outcome["ended_by_camera"], outcome["unsent_s"]) == ("phone", 1, 0)
    (folder,) = (tmp_path / "recordings").glob("*.take")
    assert max(t_ns for t_ns, *_ in log_of(folder, "Frame")) / 1e6 == pytest.approx(began_ms + 1400, abs=1)
    assert outcome["missing_s"] == status_of(second)["last_recording"]["unsent_s"] > 1.4

    assert [status_of(phone)["standing"] for phone in (first, second, third)] == ["paired", "paired", "waiting"]
    (waiting,) = service.api("status")["waiting_phones"]
    approve = f"{service.dashboard_url}api/phones/{waiting['number']}/approve"
    assert [request(approve, "POST").status for _ in range(2)] == [200, 404]
    assert [status_of(phone).get("camera") for phone in (first, second, third)] == [None, 2, 1]


@pytest.mark.slow
def test_two_phones_have_the_same_numbers_after_a_restart(start):
    def cameras_of(service, names):
        phones = {name: Phone(service, name) for name in names}
        for phone in phones.values():
            wait_until(lambda phone=phone: phone.send(ping())["ready"])
            phone.send(video(1))
        return {name: phone.send(ping())["camera"] for name, phone in phones.items()}

    first = start("serve", "--camera", "phone", "--camera", "phone")
    assert cameras_of(first, ["left-phone", "right-phone"]) == {"left-phone": 1, "right-phone": 2}
    first.signal_all(signal.SIGINT)
    first.finish()
    again = start("serve", "--camera", "phone", "--camera", "phone")
    assert cameras_of(again, ["right-phone", "left-phone"]) == {"left-phone": 1, "right-phone": 2}
