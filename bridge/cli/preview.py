"""The hidden `preview` command, which draws the stills of one take for the dashboard's editor."""

import _thread
import io
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from queue import Queue
from typing import TYPE_CHECKING, Any

import click
import msgspec

from nreal_observer.bridge.cli.options import FILE
from nreal_observer.bridge.cli.progress import lower_priority, take_standard_input
from nreal_observer.bridge.ipc.stills import Drawn, NotDrawn, StillReply, StillRequest, Working
from nreal_observer.bridge.take.edit import Edit, edit_from_table, media_beside
from nreal_observer.bridge.web.replies import to_json
from nreal_observer.calibration.base.errors import UserError, internal_error

if TYPE_CHECKING:
    from nreal_observer.bridge.offline.preview import TakePreview

JPEG_QUALITY = 92

logger = logging.getLogger(__name__)


@click.command(hidden=True)
@click.argument("take", type=FILE)
def preview(take: Path) -> None:
    """Answer each line of the input with a still, until the input closes."""
    lower_priority(is_interactive=True)
    lines = _input_lines()
    with os.fdopen(os.dup(sys.stdout.fileno()), "wb") as output:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # whatever a library prints must stay out of the answers

        def send(reply: StillReply) -> None:
            output.write(to_json(reply) + b"\n")
            output.flush()

        drawer = _Drawer(take, send)
        try:
            while line := lines.get():
                send(drawer.draw(msgspec.json.decode(line, type=StillRequest)))
        finally:
            drawer.close()


def _input_lines() -> Queue[bytes]:
    """Reads the input on a thread, which interrupts even a long solve when the input closes."""
    lines: Queue[bytes] = Queue(maxsize=2)  # the service awaits each answer before it asks again
    pipe = io.BufferedReader(take_standard_input())

    def read() -> None:
        for line in pipe:
            lines.put(line)
        _thread.interrupt_main()
        lines.put(b"")

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell starts a background command with it ignored
    threading.Thread(target=read, name="input", daemon=True).start()
    return lines


class _Drawer:
    """Keeps the take open between requests, and turns each error into an answer."""

    def __init__(self, take: Path, send: Callable[[StillReply], None]) -> None:
        self._take = take
        self._send = send
        self._preview: TakePreview | None = None
        self._facts: tuple[Edit, dict[str, Any]] | None = None
        self._progress: Working | None = None

    def draw(self, request: StillRequest) -> StillReply:
        try:
            return self._drawn(request)
        except UserError as error:
            # The user knows an uploaded file only by its name.
            return NotDrawn(str(error).replace(f"{media_beside(self._take)}{os.sep}", ""))
        except Exception as error:
            logger.exception("A still could not be drawn.")
            self.close()
            return NotDrawn(str(internal_error("The preview", error)))

    def close(self) -> None:
        if self._preview:
            opened, self._preview = self._preview, None
            opened.close()

    def _drawn(self, request: StillRequest) -> Drawn:
        import cv2

        from nreal_observer.bridge.offline.preview import TakePreview

        self._preview = self._preview or TakePreview(self._take, progress=self._on_progress)
        edit = edit_from_table(request.edit, self._take.parent)
        if self._facts is None or self._facts[0] != edit:
            self._facts = (edit, msgspec.to_builtins(self._preview.facts(edit)))
        still = self._preview.still(edit, request.at_s, request.max_side, whole=request.is_whole)
        names = ("at_s", "camera", "has_inset", "crop", "crop_place", "right", "away", "warnings")
        options = [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY]
        options += [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
        jpeg = cv2.imencode(".jpg", still.rgb[..., ::-1], options)[1].tobytes()
        return Drawn(jpeg, {name: getattr(still, name) for name in names}, self._facts[1])

    def _on_progress(self, step: str, share: float) -> None:
        if (progress := Working(step, round(share, 2))) != self._progress:
            self._progress = progress
            self._send(progress)
