"""Headsets are accepted and thrown out by clicks on the dashboard."""

import socket

from playwright.sync_api import expect

from support.wire import Glasses, frame, hello


def test_a_waiting_headset_is_accepted_and_thrown_out_by_clicks_and_a_wrong_key_is_named(start, launch):
    service = start("serve", "--camera", "none")
    _wearer = Glasses(service.sharing_port, "127.0.0.2")
    Glasses(service.sharing_port, "127.0.0.3").keep_sending({"Poster": [(0, 1, 0)]})
    dashboard = launch()(service.dashboard_url, viewport={"width": 1280, "height": 800})
    banner, objects = dashboard.locator("#waiting-headsets"), dashboard.locator("#objects")
    expect(banner).to_contain_text("Headset 127.0.0.3 is waiting")
    expect(objects).to_be_empty()

    with socket.create_connection(("127.0.0.1", service.sharing_port), 30, ("127.0.0.4", 0)) as other:
        other.sendall(hello("light-3fa9c2") + frame(20012, bytes(48)))
        expect(dashboard.locator("#key-mismatches")).to_contain_text("light-3fa9c2 at 127.0.0.4 does not match")

    banner.get_by_role("button", name="Accept").click()
    expect(objects).to_contain_text("Poster")
    dashboard.get_by_role("heading", name="Headsets").click()
    dashboard.locator("#headsets li", has_text="127.0.0.3").get_by_role("button", name="Throw out").click()
    expect(objects).to_be_empty()
    _again = Glasses(service.sharing_port, "127.0.0.3")
    expect(dashboard.locator("#removed-headsets")).to_contain_text("127.0.0.3 not on air")
    expect(banner).to_be_empty()
