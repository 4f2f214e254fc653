"""`nreal-observer serve`."""

import secrets
from ipaddress import IPv4Network
from pathlib import Path
from typing import Any

import click

from nreal_observer.bridge.cli.greeting import greeting
from nreal_observer.bridge.cli.options import FILE, address_options, board_option, force_option, lens_option, seconds
from nreal_observer.bridge.cli.terminal import Terminal
from nreal_observer.bridge.nudges import nudges_path, read_nudges
from nreal_observer.bridge.orders import StartRecording
from nreal_observer.bridge.outputs.files import check_output, check_take, take_beside
from nreal_observer.bridge.reports import Notice, Report, StudioReady
from nreal_observer.bridge.running import registered
from nreal_observer.bridge.scene import read_scene
from nreal_observer.bridge.service import Service
from nreal_observer.bridge.settings import NO_CAMERA, PHONE, Addresses, Settings
from nreal_observer.calibration.errors import UserError


def network(text: str) -> IPv4Network:
    try:
        return IPv4Network(text, strict=False)
    except ValueError:
        raise ValueError(
            f"'{text}' is not an address such as 192.168.1.23, or a range such as 192.168.1.0/24."
        ) from None


def secret(text: str) -> str:
    if not (text.strip() and text.isprintable()):
        raise ValueError("a token cannot be empty, or hold control characters.")
    return text


@click.command()
@click.option("--camera", default=PHONE, metavar="phone|INDEX|FILE|URL|none", help="Where the picture comes from.")
@click.option("--microphone", metavar="default|INDEX|NAME", help="Record a laptop microphone, as doctor lists them.")
@lens_option
@board_option
@click.option("--scene", type=FILE, metavar="FILE", help="A scene file: the models, and where the headsets started.")
@click.option("--record", type=FILE, metavar="FILE.mp4", help="Record, from the first frame.")
@click.option(
    "--take", type=FILE, metavar="DIR", help="The folder for --record's poses and clean picture.  [default: FILE.take]"
)
@force_option
@click.option("--recordings", type=FILE, default="recordings", metavar="DIR", help="Where the record buttons save.")
@click.option("--duration", type=seconds, metavar="S", help="Stop after this many seconds.")
@click.option("--wait-for-headset", is_flag=True, help="Start playing and recording once a headset has connected.")
@click.option(
    "--allow", type=network, multiple=True, metavar="ADDR[/BITS]", help="Admit only these headsets. Repeatable."
)
@click.option("--token", type=secret, metavar="TEXT", help="The phone's token.  [default: random]")
@click.option(
    "--dashboard-token", type=secret, metavar="TEXT", help="Offer the dashboard on the network, to its holder."
)
@click.option("--cert", type=FILE, metavar="FILE.pem", help="Your own HTTPS certificate.")
@click.option("--key", type=FILE, metavar="FILE.pem", help="Its private key, if that is in another file.")
@address_options
def serve(
    camera: str,
    microphone: str | None,
    lens: str | None,
    board: Path | None,
    scene: Path | None,
    record: Path | None,
    take: Path | None,
    force: bool,
    recordings: Path,
    duration: float | None,
    wait_for_headset: bool,
    allow: tuple[IPv4Network, ...],
    token: str | None,
    dashboard_token: str | None,
    cert: Path | None,
    key: Path | None,
    **addresses: Any,
) -> None:
    """Serve the glasses, and draw their content over a camera's picture."""
    from nreal_observer.bridge.web.server import WebOptions, WebServer

    if key and not cert:
        raise UserError("--key needs --cert. Give both, or neither.")
    if token and token == dashboard_token:
        raise UserError("--token and --dashboard-token are the same, which would give every phone the dashboard.")
    camera = camera.lower() if camera.lower() in (PHONE, NO_CAMERA) else camera
    settings = Settings(
        camera=camera,
        addresses=Addresses(**addresses),
        scene=read_scene(scene),
        lens=lens,
        board=board,
        record=_first_recording(camera, record, take, force),
        duration_s=duration,
        wait_for_headset=wait_for_headset,
        microphone=microphone,
        allowed=allow,
        nudges=read_nudges(nudges_path(scene)),
    )
    options = WebOptions(token or secrets.token_urlsafe(12), dashboard_token, cert, key, recordings, nudges_path(scene))

    def spread(report: Report) -> None:
        web.take(report)
        terminal.show(report)
        if isinstance(report, StudioReady):
            assert terminal.ports
            terminal.print(greeting(settings, terminal.ports, web.links))
            if settings.nudges:
                terminal.show(Notice(f"The nudges saved in {options.nudges_file} apply.", is_warning=False))

    with Terminal() as terminal, WebServer(settings, options, terminal.show) as web, registered(web.links.local_port):
        service = Service(settings, spread, web.phone.port)
        web.control.order = service.order
        service.run()


def _first_recording(camera: str, record: Path | None, take: Path | None, force: bool) -> StartRecording | None:
    if take and not record:
        raise UserError("--take names the folder of --record's take. Add --record, or use --recordings.")
    if record is None:
        return None
    if camera == NO_CAMERA:
        raise UserError("--record needs a picture, and --camera is none. Name a camera, or leave --record out.")
    check_output(record, force, ".mp4", inputs=[camera])
    order = StartRecording(record, take or take_beside(record), force)
    check_take(order.take, force)
    return order
