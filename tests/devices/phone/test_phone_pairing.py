"""Which phone is which camera."""

import pytest

from nreal_observer.devices.phone.pairing import Pairing

S = 1_000_000_000


def ping(pairing, name, at_s=0, session=None):
    return pairing.on_message(name, session or name, "Phone", at_s * S)


def filming(pairing, names):
    for name in names:
        assert ping(pairing, name) == "paired"
        pairing.on_video(pairing.slot_of(name))
    return pairing


def names_in(pairing):
    return "".join(phone.secret if phone else "-" for phone in pairing.slots)


@pytest.mark.parametrize(("order", "expected"), [("ba", "ab-"), ("cba", "abc"), ("cdb", "dbc")])
def test_phones_keep_their_numbers_at_a_restart_in_whatever_order_they_return(order, expected):
    again = Pairing(3)
    again.last_ids = filming(Pairing(3), "ab").last_ids
    assert names_in(filming(again, order)) == expected


def test_a_phone_that_was_given_another_camera_is_remembered_only_there():
    again = Pairing(2)
    again.last_ids = filming(Pairing(2), "ab").last_ids
    ping(again, "c")  # it takes the camera of a, and never films
    filming(again, "a")
    assert again.last_ids == (None, again.slots[1].id)


def test_a_phone_that_never_filmed_gives_its_camera_up_when_it_leaves():
    pairing = Pairing()
    assert [ping(pairing, name) for name in "ab"] == ["paired", "waiting"]
    pairing.on_leaving("a", "a")
    assert ping(pairing, "a") == "replaced"  # a ping that was still on its way
    assert (ping(pairing, "b"), pairing.waiting(0)) == ("paired", [])


def test_a_phone_that_never_filmed_gives_its_camera_up_when_it_goes_silent():
    pairing = Pairing()
    ping(pairing, "a")
    assert [ping(pairing, "b", at_s) for at_s in (4, 6)] == ["waiting", "paired"]
    assert ping(pairing, "a", 7) == "waiting"


def test_a_phone_that_has_filmed_keeps_its_camera_through_a_reload():
    pairing = filming(Pairing(), "a")
    pairing.on_leaving("a", "a")
    assert (ping(pairing, "b", 600), ping(pairing, "a", 601, "reloaded")) == ("waiting", "paired")


@pytest.mark.parametrize(
    ("last_heard_s", "on_air", "expected"),
    [
        ([100], 0, 0),
        ([99, 100], 0, 1),
        ([100, 99], 1, 0),
        ([99, 100], None, None),
        ([98, 99, 100], 0, None),
        ([100, 50, 20], 0, 2),
        ([10, 50, 100], 0, 1),
        ([10, 100], 0, None),  # the phone on air may be in a Wi-Fi gap, and the other one works
    ],
)
def test_approval_replaces_neither_the_phone_on_air_nor_an_arbitrary_one(last_heard_s, on_air, expected):
    pairing = filming(Pairing(len(last_heard_s)), "abc"[: len(last_heard_s)])
    for name, at_s in zip("abc", last_heard_s, strict=False):
        ping(pairing, name, at_s)
    assert pairing.slot_to_replace(on_air, 100 * S) == expected
