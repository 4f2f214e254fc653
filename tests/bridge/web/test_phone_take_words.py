"""What the phone's page says about a take, for each way in which it can end."""

from support.phone_modules import run

# The laptop's clock is 1000 s ahead of the page's. The take began at 10 s on the page's clock.
TAKE = """
    const take = new m.Take({ toLaptop: (pageTime) => pageTime + 1e6 });
    const running = { id: 1, from_ms: 1.01e6, until_ms: null, finishing: false };
    const usual = { run: "a", standing: "paired", camera: 1 };
    const hear = (seconds, more) => take.onStatus({ ...usual, now_ms: 1e6 + seconds * 1000, ...more }, seconds * 1000);
    const said = (seconds) => take.result(seconds * 1000)?.text ?? null;
    hear(15, { recording: running });
"""
SAVED = {"number": 1, "state": "saved", "seconds": 4.2, "ended_by": "phone", "ended_by_camera": 1}


def after_the_take(script, data=None):
    return run("take.js", TAKE + script, data)


def test_each_end_of_a_take_is_announced_and_bad_news_stays():
    saved = "Saved on the laptop: 0:04."
    good = {
        saved: {},
        f"Camera 2 stopped the take. {saved}": {"ended_by_camera": 2},
        f"The take was stopped on the laptop. {saved}": {"ended_by": "laptop"},
        f"The take ended by itself. {saved}": {"ended_by": "booth"},
        f"The laptop ended the take. {saved}": {"ended_by": "service"},
    }
    bad = {
        f"{saved} The camera on air sent nothing for the last 6 s.": {"missing_s": 5.8},
        f"{saved} This phone's last 10 s did not reach the laptop, and are lost.": {"unsent_s": 10},
        f"{saved} 11 s of this phone's video are missing from it.": {"gaps_s": 11},
        "The take failed at 0:04. The disk is full.": {"state": "failed", "reason": "The disk is full."},
    }
    outcomes = [SAVED | one | {"number": number} for number, one in enumerate((good | bad).values(), 1)]
    script = "return data.map((outcome) => (hear(20, { last_recording: outcome }), [said(21), said(600)]))"
    assert after_the_take(script, outcomes) == [[text, text if text in bad else None] for text in good | bad]


def test_a_take_that_ended_before_the_page_was_opened_is_not_announced():
    script = """const take = new m.Take();
        for (const now of [0, 1]) take.onStatus({ run: "a", standing: "paired", last_recording: data }, now);
        return take.result(2)"""
    assert run("take.js", script, SAVED) is None


def test_a_restart_is_announced_with_what_it_cost_and_later_takes_are_announced_too():
    script = """hear(15, { recording: running, last_recording: { ...data, number: 7 } });
        hear(27, { run: "b", standing: "waiting" });
        const afterRestart = [said(600), take.recording];
        hear(28, { run: "b" });
        hear(29, { run: "b", last_recording: data });
        return [...afterRestart, said(29)]"""
    assert after_the_take(script, SAVED) == [
        "The laptop restarted. The take ended at about 0:05. The 12 s filmed after that are lost.",
        None,
        "Saved on the laptop: 0:04.",
    ]


def test_with_no_connection_the_timer_runs_until_the_tap_on_stop_which_never_ends_the_next_take():
    script = """const before = take.seconds(22_000);
        take.onStopTap(23_000);
        hear(30, { recording: running });
        const kept = [take.stop, take.seconds(31_000), take.acceptsTap(31_000)];
        hear(32, { recording: { ...running, id: 2 } });
        return [before, ...kept, take.stop, take.acceptsTap(32_300), take.acceptsTap(33_000)]"""
    assert after_the_take(script) == [12, {"take": 1, "at_ms": 1_023_000}, 13, False, None, False, True]


def test_the_advice_names_the_true_cause_of_a_backlog():
    cases = {
        "Weak Wi-Fi": {},
        "Connected again": {"isCatchingUp": True},
        "The laptop has stopped": {"status": {"standing": "paired", "has_stopped": True}},
        "busy or restarting": {"status": {"standing": "paired", "ready": True, "is_stalled": True}},
        "room for 0:42 more, and sends it if the laptop is still recording": {"isConnected": False},
        "What you film now is lost": {"isConnected": False, "isFull": True},
    }
    script = """return data.map((changes) => {
        const outbox = { backlogMs: 18_000, roomMs: 42_000, hasRoom: () => !changes.isFull };
        const link = { isConnected: true, status: { standing: "paired", ready: true }, outbox, ...changes };
        return m.advice({ link, take: { recording: {} } }, null);
    })"""
    for expected, advice in zip(cases, run("hints.js", script, list(cases.values())), strict=True):
        assert expected in advice
