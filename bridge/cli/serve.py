"""`nreal-observer serve`."""

from pathlib import Path
from typing import Any

import click

from nreal_observer.bridge.cli.options import FILE, address_options, board_option, force_option, lens_option, seconds
from nreal_observer.bridge.cli.terminal import Terminal
from nreal_observer.bridge.outputs.files import check_output
from nreal_observer.bridge.scene import read_scene
from nreal_observer.bridge.service import Service
from nreal_observer.bridge.settings import NO_CAMERA, Addresses, Settings
from nreal_observer.calibration.errors import UserError


@click.command()
@click.option("--camera", required=True, metavar="INDEX|FILE|URL|none", help="A webcam, a video file or a stream.")
@lens_option
@board_option
@click.option("--scene", type=FILE, metavar="FILE", help="A scene file: the models, and where the headsets started.")
@click.option("--record", type=FILE, metavar="FILE.mp4", help="Record, from the first frame.")
@force_option
@click.option("--duration", type=seconds, metavar="S", help="Stop after this many seconds.")
@click.option("--wait-for-headset", is_flag=True, help="Start playing and recording once a headset has connected.")
@address_options
def serve(
    camera: str,
    lens: str | None,
    board: Path | None,
    scene: Path | None,
    record: Path | None,
    force: bool,
    duration: float | None,
    wait_for_headset: bool,
    **addresses: Any,
) -> None:
    """Serve the glasses, and draw their content over a camera's picture."""
    camera = camera.lower() if camera.lower() == NO_CAMERA else camera
    if record and camera == NO_CAMERA:
        raise UserError("--record needs a picture, and --camera is none. Name a camera, or leave --record out.")
    settings = Settings(
        camera, Addresses(**addresses), read_scene(scene), lens, board, record, duration, wait_for_headset
    )
    if record:
        check_output(record, force, ".mp4", inputs=[camera])
    with Terminal(settings) as terminal:
        Service(settings, terminal.show).run()
