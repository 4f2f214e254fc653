"""The editor's HTTP calls and the queue of renders, with small scripts in place of the processes that draw."""

import asyncio
import json
import shutil
import subprocess
import sys
import time
import tomllib
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer

from nreal_observer.bridge.ipc.commands import RefusalError
from nreal_observer.bridge.take.edit import Edit
from nreal_observer.bridge.web import render_job
from nreal_observer.bridge.web.editor import media, stills
from nreal_observer.bridge.web.editor.routes import EditorRoutes
from nreal_observer.bridge.web.library import Library
from nreal_observer.bridge.web.renders import RenderRequest, Renders

# It counts its steps in a file until a file `finish` appears, and then writes the edit that it was given as its video.
RENDER = """
import os, pathlib, sys, time
from nreal_observer.bridge.cli.progress import progress_lines
options = dict(word.split("=", 1) for word in sys.argv if "=" in word)
out = pathlib.Path(options["--out"])
with progress_lines() as show, out.with_suffix(".steps").open("ab", 0) as steps:
    while not out.with_name("finish").exists():
        show("Drawing", 0.5)
        steps.write(b".")
        time.sleep(0.002)
if "--camera" in options:
    sys.exit("Error: Done")
out.write_bytes(pathlib.Path(options["--edit"]).read_bytes())
if sys.platform == "linux":
    print("Warning: policy", os.sched_getscheduler(0) == os.SCHED_IDLE and "idle", file=sys.stderr)
"""
# It notes each time that it is asked for. It solves for ever at 99 s, and crashes at 66 s.
PREVIEW = """
import json, sys, time
for line in sys.stdin:
    at_s = json.loads(line)["at_s"]
    print(at_s, file=open(sys.argv[2] + "/asked", "a"), flush=True)
    if at_s == 66:
        sys.exit(1)
    if at_s == 99:
        print(json.dumps({"state": "working", "step": "Solving", "share": 0.5}), flush=True)
        sys.stdin.read()
        break
    print(json.dumps({"state": "drawn", "picture": "", "frame": {"at_s": at_s}, "facts": {}}), flush=True)
"""


@pytest.fixture
def folder(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.take").mkdir()
        (tmp_path / f"{name}.take/take.json").touch()
        (tmp_path / f"{name}.mp4").touch()
    return tmp_path


def stand_in(monkeypatch, module, script):
    """Has a module start this script in place of a command. Returns the list of its processes."""
    processes = []

    def start_helper(arguments, **pipes):
        processes.append(subprocess.Popen([sys.executable, "-c", script, *arguments], stdin=subprocess.PIPE, **pipes))
        return processes[-1]

    monkeypatch.setattr(module, "start_helper", start_helper)
    return processes


async def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        await asyncio.sleep(0.005)


@asynccontextmanager
async def calls(folder):
    """Yields a function that makes a call about the recording a.mp4, and returns the status and the reply."""
    library, app = Library(folder), web.Application()

    @web.middleware
    async def refusals(request, handler):
        try:
            return await handler(request)
        except RefusalError as error:
            return web.json_response(str(error), status=error.status)

    app.middlewares.append(refusals)
    app.add_routes(EditorRoutes(library, Renders(library, None, print)).routes())
    async with TestClient(TestServer(app, host="127.0.0.1")) as client:

        async def call(method, path, body):
            data = json.dumps(body) if isinstance(body, dict) else body
            reply = await client.request(method, f"/api/recordings/a.mp4/{path}", data=data)
            return reply.status, await reply.json()

        yield call


def test_a_patch_changes_only_its_keys_and_names_only_uploaded_files(folder):
    (folder / "own.wav").touch()
    (folder / "a.media").mkdir()
    (folder / "a.media/robot.fbx").touch()
    (folder / "a.edit.toml").write_text("start_s = 1\n[sound]\nmusic = 'own.wav'\nfade_in_s = 2")

    async def check():
        async with calls(folder) as call:
            status, shown = await call("PATCH", "edit", {"objects": {"A.b": {"x": 0.1}}, "sound": {"fade_in_s": None}})
            assert (status, shown["sound"]["music"], shown["start_s"]) == (200, "own.wav", 1)
            stored = (folder / "a.edit.toml").read_text()
            assert tomllib.loads(stored) == {
                "format_version": 1,
                "start_s": 1,
                "objects": {"A.b": {"x": 0.1}},
                "sound": {"music": "own.wav"},
            }
            path = str(folder / "own.wav")
            for patch, words in [
                ({"sound": {"music": path}}, "has been uploaded"),
                ({"clip": {"file": "../a.mp4"}}, "has been uploaded"),
                ({"objects": {"A": {"model": "a.glb"}}}, "has been uploaded"),
                ({"objects": {"A": {"model": "robot.fbx"}}}, "robot.fbx is not a glTF model. Export it"),
                ({"sound": {"Music": path}}, "no key 'sound.Music'"),
                ({"Clip": {"file": path}}, "no key 'Clip'"),
                ({"strat_s": None}, "no key 'strat_s'"),
                ({"end_s": 0.5}, "should be later"),
                ({"delays_ms": {"1": 5000}}, "from -2000 to 2000"),
                ({"move": {"x": {"y": {"z": 1}}}}, "'x' should be"),
                (b"[]", "a JSON object"),
            ]:
                status, text = await call("PATCH", "edit", patch)
                assert status == 400 and words in text, (patch, text)
            assert (folder / "a.edit.toml").read_text() == stored

    asyncio.run(check())


def test_an_upload_is_stored_beside_the_take_whole_or_not_at_all(folder, monkeypatch):
    async def megabytes(count, then_fails=False):
        for _ in range(count):
            yield bytes(1 << 20)
        if then_fails:
            await until(lambda: any(folder.glob("a.media/*/cut.mov")))
            raise OSError

    async def check():
        async with calls(folder) as call:
            for name, body, stored in [
                ("x.wav", b"1", "x.wav"),
                ("x.wav", b"1", "x.wav"),
                ("x.wav", b"2", "x-2.wav"),
                ("..%2FZo%C3%AB%3A.wav", b"3", "_Zoë_.wav"),
                ("big.mov", megabytes(8), "big.mov"),
            ]:
                assert await call("PUT", f"edit/files/{name}", body) == (200, {"name": stored})
            assert (await call("PUT", "edit/files/empty.wav", b""))[0] == 400
            with pytest.raises(Exception, match=r"send|write"):
                await call("PUT", "edit/files/cut.mov", megabytes(2, then_fails=True))
            await until(lambda: not any(folder.glob("a.media/cut*")))
            assert (await call("PATCH", "edit", {"sound": {"music": "x-2.wav"}}))[0] == 200
            monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=media.SPARE_BYTES))
            assert (await call("PUT", "edit/files/more.wav", b"4"))[0] == 507

    asyncio.run(check())
    sizes = {path.name: path.stat().st_size for path in (folder / "a.media").iterdir()}
    assert sizes == {"x.wav": 1, "x-2.wav": 1, "_Zoë_.wav": 1, "big.mov": 8 << 20}
    assert 'music = "a.media/x-2.wav"' in (folder / "a.edit.toml").read_text()
    assert [path.name for path in (folder / "a.take").iterdir()] == ["take.json"]


def test_the_latest_still_wins_and_its_process_ends_when_idle_or_abandoned(folder, monkeypatch):
    processes = stand_in(monkeypatch, stills, PREVIEW)
    monkeypatch.setattr(stills, "ANSWER_WITHIN_S", 0.02)
    monkeypatch.setattr(stills, "ABANDONED_AFTER_S", 0.05)

    async def check():
        drawer = stills.Stills()

        def ask(name, at_s):
            return drawer.draw(folder / name, Edit(), at_s, 960, False)

        async def answer(name, at_s, is_wanted=lambda reply: not isinstance(reply, stills.Working)):
            async with asyncio.timeout(60):
                while not is_wanted(reply := await ask(name, at_s)):
                    pass
            return reply

        await asyncio.gather(*(ask("a.take", at_s) for at_s in (1, 2, 3)))
        assert (await answer("a.take", 4)).frame == {"at_s": 4}
        assert "ended unexpectedly" in (await answer("a.take", 66)).text
        await answer("a.take", 99, lambda reply: reply.step == "Solving")
        assert (await answer("b.take", 5)).frame == {"at_s": 5}
        assert [process.poll() is None for process in processes] == [False, False, True]
        monkeypatch.setattr(stills, "IDLE_S", 0.01)
        await answer("b.take", 6)
        await until(lambda: processes[-1].poll() is not None)
        await drawer.stop()

    asyncio.run(check())
    assert not {"1", "2"} & {line.removesuffix(".0") for line in (folder / "a.take/asked").read_text().split()}


def test_renders_pause_keep_their_edit_and_end_with_an_outcome(folder, monkeypatch):
    processes = stand_in(monkeypatch, render_job, RENDER)
    a, steps, recording, warned = folder / "a.mp4", folder / "a-cut.steps", [True], []

    async def check():
        renders = Renders(Library(folder), None, warned.append)
        (folder / "a.edit.toml").write_text("start_s = 1")
        cut = renders.queue(a, RenderRequest(crop="9:16"), "cut", lambda: recording[0])
        (folder / "a.edit.toml").write_text("start_s = 2")
        later = renders.queue(a, RenderRequest(crop="9:16"), "cut", lambda: recording[0])
        failing = renders.queue(a, RenderRequest(camera=9))
        assert renders.queue(a, RenderRequest(camera=9)) is failing
        assert renders.waiting == ["a-render.mp4", "a-cut-2.mp4"]
        await renders.cancel(later)
        await until(lambda: cut.status.is_paused)
        assert not processes

        recording[0] = False
        await until(lambda: steps.exists() and steps.stat().st_size)
        recording[0] = True
        counts = [-1]
        async with asyncio.timeout(30):
            while steps.stat().st_size != counts[-1] or not cut.status.is_paused:
                counts.append(steps.stat().st_size)
                await asyncio.sleep(0.2)  # a hundred steps, if it were running
        recording[0] = False
        await until(lambda: steps.stat().st_size > counts[-1])
        (folder / "finish").touch()
        outcomes = [await job.ended() for job in (cut, later, failing)]
        assert [one.state for one in outcomes] == ["done", "cancelled", "failed"]
        assert outcomes[2].text == "Done"
        assert tomllib.loads(cut.out.read_text())["start_s"] == 1
        if sys.platform == "linux":
            assert warned == ["a-cut.mp4: policy idle"]

    asyncio.run(check())


def test_only_the_users_own_renders_keep_a_take_from_being_deleted(folder):
    async def check():
        renders = Renders(Library(folder), None, print)
        cuts = [renders.queue(folder / f"{name}.mp4", RenderRequest(crop="1:1"), "cut", lambda: True) for name in "ba"]
        own = renders.queue(folder / "a.mp4", RenderRequest())
        with pytest.raises(RefusalError, match="A render needs that take"):
            await renders.release(folder / "a.take")
        assert renders.waiting == ["a-render.mp4", "a-cut.mp4"]
        await renders.cancel(own)
        await renders.release(folder / "a.take")
        assert [job.status.state for job in cuts] == ["running", "cancelled"]
        await renders.release(folder / "b.take")
        assert cuts[0].status.state == "cancelled"

    asyncio.run(check())


@pytest.mark.slow
def test_a_render_prints_no_note_that_could_pass_for_the_cause_of_its_end(take, tmp_path):
    (edit := tmp_path / "a.edit.toml").touch()
    arguments = ["render", "--for-dashboard", str(take), f"--edit={edit}", "--at=99", f"--out={tmp_path / 'a.png'}"]
    with render_job.start_helper(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        lines = process.stderr.read().decode().splitlines()
    assert {line.split()[0] for line in lines} == {"progress", "Error:"}
