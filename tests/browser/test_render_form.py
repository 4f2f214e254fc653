"""The dashboard's render form, and what it shows of a finished render."""

from playwright.sync_api import expect

from nreal_observer.bridge.world.feed import SenderJoined
from support.footage import view_from
from support.takes import make_take, samples

MARKUP = "<b>stranger</b>"


def test_headsets_are_left_out_by_the_form_and_the_warnings_are_shown(start, launch, tmp_path):
    (tmp_path / "recordings").mkdir()
    (tmp_path / "recordings/a.mp4").touch()
    entries = [SenderJoined(0, 2, MARKUP, 0), *samples(0.1)]
    take = make_take(tmp_path / "recordings/a.take", [[view_from((0, 0.9, 1.3))]], entries)
    (take / "board/board.toml").unlink()
    dashboard = launch()(start("serve").dashboard_url, viewport={"width": 1280, "height": 800})
    dashboard.get_by_role("button", name="Render").first.click()
    for name in (MARKUP, "glasses"):
        dashboard.get_by_label(f"Leave out headset {name}").check()
    dashboard.get_by_role("button", name="Start render").click()
    expect(dashboard.locator("#render-text")).to_contain_text("The render has no content: every headset is left out")
    expect(dashboard.locator("#render-warnings")).to_contain_text("board/board.toml is missing")

    for name in "bcd":
        (tmp_path / f"recordings/{name}.mp4").touch()
    dashboard.get_by_label("Search the recordings").fill("BAD damaged")
    expect(dashboard.locator("#recordings li")).to_have_count(1)
    expect(dashboard.locator("#recordings li")).to_contain_text("MB with its take")
    expect(dashboard.locator("#disk")).to_contain_text("room for about")
    dashboard.on("dialog", lambda dialog: dialog.accept())
    dashboard.get_by_role("button", name="Delete").click()
    expect(dashboard.locator("#toast")).to_contain_text("Moved a.mp4 and a.take to")
    assert not take.exists()
