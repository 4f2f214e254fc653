"""`nreal-observer serve`."""

import secrets
from ipaddress import IPv4Network
from pathlib import Path
from typing import Any

import click

from nreal_observer.bridge.cli import options
from nreal_observer.bridge.cli.bit_rates import bit_rate
from nreal_observer.bridge.cli.camera_choices import camera_choices
from nreal_observer.bridge.cli.options import FILE
from nreal_observer.bridge.cli.secret_arguments import url_from
from nreal_observer.bridge.nudges import nudges_path, read_nudges
from nreal_observer.bridge.orders import StartRecording
from nreal_observer.bridge.outputs.live.targets import VIRTUAL_CAMERA, check_target
from nreal_observer.bridge.render.quality import Quality
from nreal_observer.bridge.scene import Scene, read_scene
from nreal_observer.bridge.scene_inputs import scene_inputs
from nreal_observer.bridge.settings import NO_CAMERA, PHONE, WEARERS_VIEW, Addresses, Settings
from nreal_observer.bridge.take.claim import check_recording
from nreal_observer.bridge.take.folder import take_beside
from nreal_observer.calibration.errors import UserError
from nreal_observer.calibration.output_files import Input

QUALITIES = ["auto", *(quality.name.lower() for quality in Quality)]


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
@click.option(
    "--camera",
    multiple=True,
    default=[PHONE],
    metavar="phone|INDEX|FILE|URL|@FILE|wearer|none",
    help="Where the picture comes from. Repeat it for several cameras.",
)
@click.option("--microphone", metavar="default|INDEX|NAME", help="Record a laptop microphone, as doctor lists them.")
@click.option(
    "--lens", multiple=True, metavar="FILE|auto", help="Each camera's lens file.  [default: remembered, or learned]"
)
@click.option(
    "--delay",
    type=options.milliseconds,
    multiple=True,
    metavar="MS",
    help="How late each camera's pictures are.  [default: as last measured, or 0]",
)
@options.board_option
@click.option("--scene", type=FILE, metavar="FILE", help="A scene file: the models, and where the headsets started.")
@click.option("--record", type=FILE, metavar="FILE.mp4", help="Record, from the first frame.")
@click.option("--take", type=FILE, metavar="DIR", help="The folder for --record's take.  [default: FILE.take]")
@options.force_option
@click.option("--recordings", type=FILE, default="recordings", metavar="DIR", help="Where the record buttons save.")
@click.option(
    "--stream",
    multiple=True,
    metavar="URL|@FILE",
    help="Send the video to an rtmp:// or srt:// URL, or to the one in FILE. Repeatable.",
)
@click.option(
    "--stream-bitrate",
    type=bit_rate,
    metavar="RATE",
    help="The streams' video bit rate, such as 2500k or 4.5M.  [default: by the picture's size, 5.7M at most]",
)
@click.option("--virtual-camera", is_flag=True, help="Offer the video to other programs as a webcam.")
@click.option(
    "--virtual-camera-device", metavar="NAME", help="The same, on this device.  [default: the first that is free]"
)
@click.option("--inset", is_flag=True, help="Show the wearer's own view in a corner.")
@options.logo_option
@options.logo_corner_option
@click.option(
    "--quality",
    type=click.Choice(QUALITIES, case_sensitive=False),
    default="auto",
    help="Of the live drawing. Auto lowers it while the laptop cannot keep up.",
)
@click.option("--duration", type=options.seconds, metavar="S", help="Stop after this many seconds.")
@click.option("--wait-for-headset", is_flag=True, help="Start playing and recording once a headset has connected.")
@click.option(
    "--allow",
    type=network,
    multiple=True,
    metavar="ADDR[/BITS]",
    help="Put these headsets on air with no click, and refuse all others. Repeatable.",
)
@click.option("--token", type=secret, metavar="TEXT", help="The phone's token.  [default: random]")
@click.option(
    "--dashboard-token", type=secret, metavar="TEXT", help="Offer the dashboard on the network, to its holder."
)
@click.option("--cert", type=FILE, metavar="FILE.pem", help="Your own HTTPS certificate.")
@click.option("--key", type=FILE, metavar="FILE.pem", help="Its private key, if that is in another file.")
@options.address_options
def serve(
    camera: tuple[str, ...],
    microphone: str | None,
    lens: tuple[str, ...],
    delay: tuple[float, ...],
    board: Path | None,
    scene: Path | None,
    record: Path | None,
    take: Path | None,
    force: bool,
    recordings: Path,
    stream: tuple[str, ...],
    stream_bitrate: int | None,
    virtual_camera: bool,
    virtual_camera_device: str | None,
    inset: bool,
    logo: Path | None,
    logo_corner: str,
    quality: str,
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
    from nreal_observer.bridge.cli.serving import run_service
    from nreal_observer.bridge.web.options import WebOptions

    if key and not cert:
        raise UserError("--key needs --cert. Give both, or neither.")
    if token and token == dashboard_token:
        raise UserError("--token and --dashboard-token are the same, which would give every phone the dashboard.")
    if stream_bitrate and not stream:
        raise UserError("--stream-bitrate needs --stream. It does not change a recording.")
    virtual_camera |= virtual_camera_device is not None
    first, *others = camera_choices(camera, lens, delay)
    url_files = [each[1:] for each in (*camera, *stream) if each.startswith("@")]
    stream = tuple(url_from(each, "--stream") for each in stream)
    streams = tuple(map(check_target, (*stream, VIRTUAL_CAMERA) if virtual_camera else stream))
    if first.source == NO_CAMERA and (record or streams):
        option = "--record" if record else "--stream" if stream else "--virtual-camera"
        raise UserError(f"{option} needs a picture, and --camera is none. Name a camera, or leave {option} out.")
    loaded_scene = read_scene(scene)
    inputs: list[Input] = [*url_files, *(one.source for one in (first, *others)), *lens, scene, logo, cert, key]
    settings = Settings(
        camera=first.source,
        lens=first.lens,
        delay_ns=first.delay_ns,
        more_cameras=tuple(others),
        addresses=Addresses(**addresses),
        scene=loaded_scene,
        board=board,
        record=_first_recording(record, take, force, inputs, board, loaded_scene),
        duration_s=duration,
        wait_for_headset=wait_for_headset,
        microphone=microphone,
        allowed=allow,
        nudges=read_nudges(nudges_path(scene)),
        starts_on_wearer=camera[0].lower() == WEARERS_VIEW,
        inset=inset,
        quality=None if quality == "auto" else quality,
        streams=streams,
        stream_bit_rate=stream_bitrate,
        virtual_camera_device=virtual_camera_device,
        logo=logo,
        logo_corner=logo_corner,
    )
    phone_token = token or secrets.token_urlsafe(12)
    run_service(settings, WebOptions(phone_token, dashboard_token, cert, key, recordings, nudges_path(scene), scene))


def _first_recording(
    record: Path | None, take: Path | None, force: bool, inputs: list[Input], board: Path | None, scene: Scene
) -> StartRecording | None:
    if take and not record:
        raise UserError("--take names the folder of --record's take. Add --record, or use --recordings.")
    if record is None:
        return None
    take = take or take_beside(record)
    replaces = check_recording(record, take, force, [*inputs, *_board_inputs(board), *scene_inputs(scene)])
    return StartRecording(record, take, replaces, is_the_whole_job=True)


def _board_inputs(board: Path | None) -> list[Path]:
    if board is None:
        return []
    from nreal_observer.calibration.board_files import board_inputs  # it loads OpenCV, which would delay the start

    return board_inputs(board)
