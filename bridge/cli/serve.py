"""The `serve` command: its options, and the checks that turn them into the service's settings."""

import secrets
from ipaddress import IPv4Network
from pathlib import Path
from typing import Any

import click

from nreal_observer.bridge.cli import options
from nreal_observer.bridge.cli.camera_choices import camera_choices
from nreal_observer.bridge.cli.measured import explain_for_headsets, measured_option
from nreal_observer.bridge.cli.option_values import bit_rate, milliseconds, seconds
from nreal_observer.bridge.cli.options import FILE, anchor_on_option
from nreal_observer.bridge.cli.secret_arguments import resolve_url_file
from nreal_observer.bridge.imaging.logo_corners import CORNERS
from nreal_observer.bridge.imaging.quality import Quality
from nreal_observer.bridge.ipc.settings import PHONE, WEARERS_VIEW, Addresses, RecordingPlan, Settings
from nreal_observer.bridge.scene.inputs import scene_inputs
from nreal_observer.bridge.scene.reader import Scene, read_scene
from nreal_observer.bridge.storage.nudges import nudges_path, read_nudges
from nreal_observer.bridge.storage.redaction import register_secrets
from nreal_observer.bridge.streaming.targets import VIRTUAL_CAMERA, check_target
from nreal_observer.bridge.take.claim import check_recording
from nreal_observer.bridge.take.folder import take_beside
from nreal_observer.bridge.web.options import WebOptions
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.base.output_files import Input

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
    type=milliseconds,
    multiple=True,
    metavar="MS",
    help="How late each camera's pictures are.  [default: as last measured, or from a phone's gyroscope]",
)
@options.board_option
@measured_option
@anchor_on_option
@click.option("--scene", type=FILE, metavar="FILE", help="A scene file: the models, and where the headsets started.")
@options.content_option
@click.option("--cast", is_flag=True, help="Receive Nreal's own first-person or Observer View cast.")
@click.option(
    "--cast-ports",
    type=options.PORT,
    nargs=4,
    default=Addresses.cast_ports,
    metavar="TCP UDP UDP UDP",
    help="For its control, discovery, video and sound. Real glasses use only the default ones.",
)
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
@click.option("--hide-anchor", is_flag=True, help="Paint the printed sheets out of the picture.")
@click.option("--inset", is_flag=True, help="Show the wearer's own view in a corner.")
@click.option("--logo", type=FILE, metavar="FILE.png", help="A picture to lay in a corner of the video.")
@click.option(
    "--logo-corner", type=click.Choice(CORNERS, case_sensitive=False), default="bottom-right", help="Which corner."
)
@click.option(
    "--quality",
    type=click.Choice(QUALITIES, case_sensitive=False),
    default="auto",
    help="Of the live drawing. Auto lowers it while the laptop cannot keep up.",
)
@click.option("--duration", type=seconds, metavar="S", help="Stop after this many seconds.")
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
@click.option(
    "--viewer-token",
    type=secret,
    metavar="TEXT",
    help="Offer the feed, and nothing else, on the network, to its holder.",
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
    print_scale: float | None,
    is_anchor_on_wall: bool | None,
    scene: Path | None,
    content: str,
    cast: bool,
    record: Path | None,
    take: Path | None,
    force: bool,
    recordings: Path,
    stream: tuple[str, ...],
    stream_bitrate: int | None,
    virtual_camera: bool,
    virtual_camera_device: str | None,
    hide_anchor: bool,
    inset: bool,
    logo: Path | None,
    logo_corner: str,
    quality: str,
    duration: float | None,
    wait_for_headset: bool,
    allow: tuple[IPv4Network, ...],
    token: str | None,
    dashboard_token: str | None,
    viewer_token: str | None,
    cert: Path | None,
    key: Path | None,
    **addresses: Any,
) -> None:
    """Serve the glasses, and draw their content over a camera's picture."""
    from nreal_observer.bridge.cli.serving import run_service

    if key and not cert:
        raise UserError("--key needs --cert. Give both, or neither.")
    _check_tokens(token, dashboard_token, viewer_token)
    if stream_bitrate and not stream:
        raise UserError("--stream-bitrate needs --stream. It does not change a recording.")
    virtual_camera |= virtual_camera_device is not None
    cameras = camera_choices(camera, lens, delay)
    url_files = [each[1:] for each in (*camera, *stream) if each.startswith("@")]
    stream = tuple(resolve_url_file(each, "--stream") for each in stream)
    streams = tuple(map(check_target, (*stream, VIRTUAL_CAMERA) if virtual_camera else stream))
    if cast and not cameras:
        raise UserError("--cast needs a picture to go into, and --camera is none. Give --camera wearer.")
    if not cameras and streams:
        option = "--stream" if stream else "--virtual-camera"
        raise UserError(f"{option} needs a picture, and --camera is none. Name a camera, or leave {option} out.")
    loaded_scene = read_scene(scene)
    inputs: list[Input] = [*url_files, *(one.source for one in cameras), *lens, scene, logo, cert, key]
    settings = Settings(
        cameras=cameras,
        addresses=Addresses(**addresses),
        scene=loaded_scene,
        board=board,
        print_scale=print_scale,
        is_anchor_on_wall=is_anchor_on_wall,
        record=_first_recording(record, take, force, inputs, board, loaded_scene),
        duration_s=duration,
        wait_for_headset=wait_for_headset,
        microphone=microphone,
        allowed=allow,
        nudges=read_nudges(nudges_path(scene)),
        uses_app_view=content == "app-view",
        receives_cast=cast,
        starts_on_wearer=camera[0].lower() == WEARERS_VIEW,
        inset=inset,
        hides_anchor=hide_anchor,
        quality=None if quality == "auto" else quality,
        streams=streams,
        stream_bit_rate=stream_bitrate,
        virtual_camera_device=virtual_camera_device,
        logo=logo,
        logo_corner=logo_corner,
    )
    if print_scale is not None:
        explain_for_headsets(board, print_scale)
    phone_token = token or secrets.token_urlsafe(12)
    register_secrets(phone_token, *(url for url in streams if url != VIRTUAL_CAMERA))
    web = WebOptions(phone_token, dashboard_token, cert, key, recordings, nudges_path(scene), scene, viewer_token)
    run_service(settings, web)


def _check_tokens(phone: str | None, dashboard: str | None, viewer: str | None) -> None:
    if phone and phone == dashboard:
        raise UserError("--token and --dashboard-token are the same, which would give every phone the dashboard.")
    if viewer and viewer == dashboard:
        raise UserError("--viewer-token and --dashboard-token are the same, which would give viewers the dashboard.")
    if viewer and viewer == phone:
        raise UserError("--viewer-token and --token are the same, which would let every viewer be the camera.")


def _first_recording(
    record: Path | None, take: Path | None, force: bool, inputs: list[Input], board: Path | None, scene: Scene
) -> RecordingPlan | None:
    """Checks the names of --record and --take, and returns the plan for that recording."""
    if take and not record:
        raise UserError("--take names the folder of --record's take. Add --record, or use --recordings.")
    if record is None:
        return None
    take = take or take_beside(record)
    replaces = check_recording(record, take, force, [*inputs, *_board_inputs(board), *scene_inputs(scene)])
    return RecordingPlan(record, take, replaces, is_the_whole_job=True)


def _board_inputs(board: Path | None) -> list[Path]:
    if board is None:
        return []
    # This loads OpenCV, which would delay every start if it were imported at the top.
    from nreal_observer.calibration.markers.board_reader import board_inputs

    return board_inputs(board)
