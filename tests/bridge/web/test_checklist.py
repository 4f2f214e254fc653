"""The checklist says only what is so, and its advice can be followed."""

from pathlib import Path

import pytest

from nreal_observer.bridge.ipc.events import ConnectionAttempt, RelayStatus, StudioStatus
from nreal_observer.bridge.ipc.settings import Addresses
from nreal_observer.bridge.printing.sheets import GLASSES_ADVICE
from nreal_observer.bridge.storage.nudges import Nudge
from nreal_observer.bridge.web.checklist import ChecklistInputs, checklist
from support.stub_service import headset, shared_object


def steps(relay, **more):
    return {step.id: step for step in checklist(ChecklistInputs(Addresses(), ["10.0.0.2"], [], relay, [], {}, **more))}


def test_a_broken_model_keeps_the_step_open_only_while_an_object_needs_it():
    studio = StudioStatus(broken_models=(("Ball", "Ball.glb: is cut short."),))
    step = steps(RelayStatus((headset(),), (shared_object("Ball"),)), studio=studio)["models"]
    assert (step.state, step.advice[0]) == ("todo", "Ball.glb: is cut short.")
    assert steps(RelayStatus((headset(),), (shared_object("Cube"),)), studio=studio)["models"].state == "ok"


@pytest.mark.parametrize(
    ("nudge", "title"),
    [
        (Nudge(x=-0.01), "Placed by eye, with nudges only"),
        (Nudge(x=-0.01).then(Nudge(x=0.01)), "Assumed to have started on the glasses' outline"),
    ],
)
def test_nudges_alone_are_not_called_an_alignment_with_the_anchor(nudge, title):
    step = steps(RelayStatus((headset(aligned_by="nudges", nudge=nudge),)))["alignment"]
    assert step.title == title
    assert "Nothing has measured it" in step.advice[0]


def test_a_stock_app_is_started_as_the_print_says():
    step = steps(RelayStatus((headset(aligned=False, aligned_by=None),)))["alignment"]
    how = GLASSES_ADVICE.removeprefix("Start a stock app ")
    assert step.advice[0].startswith(f"Restart the app {how}")


def test_a_locked_out_headset_is_named_while_another_is_connected():
    refused = (ConnectionAttempt("10.0.0.9", "new headsets are locked out"),)
    step = steps(RelayStatus((headset(),), attempts=refused, locked=True))["refused"]
    assert (step.state, step.title) == ("todo", "Glasses at 10.0.0.9 were refused")
    assert "Let new ones in" in step.advice[-1]
    assert steps(RelayStatus(locked=True))["lock"].state == "todo"  # a lock from yesterday, and no glasses yet
    assert not {"lock", "refused"} & steps(RelayStatus((headset(),))).keys()


def test_advice_names_the_scene_file_or_says_how_to_get_one():
    relay = RelayStatus((headset(aligned=False, aligned_by=None),), (shared_object("Ball", has_model=False),))
    for step in ("alignment", "models"):
        without, given = (" ".join(steps(relay, scene_file=file)[step].advice) for file in (None, Path("a/fair.toml")))
        assert "the scene file" not in without and "--scene scene.toml" in without
        assert "in fair.toml" in given and "--scene" not in given


def test_a_chosen_headset_that_has_left_is_named():
    studio = StudioStatus(headset="left")
    assert steps(RelayStatus((headset("right"),)), studio=studio)["chosen"].state == "todo"
    assert "chosen" not in steps(RelayStatus((headset("left"),)), studio=studio)
