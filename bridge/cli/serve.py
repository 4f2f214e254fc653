"""The `serve` command: its options, and the checks that turn them into the service's settings."""

from dataclasses import fields
from ipaddress import IPv4Network
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from nreal_observer.bridge.cli import options
from nreal_observer.bridge.cli.measured import explain_for_headsets, measured_option
from nreal_observer.bridge.cli.option_values import bit_rate, milliseconds, seconds
from nreal_observer.bridge.cli.options import FILE, anchor_on_option
from nreal_observer.bridge.cli.secret_arguments import resolve_url_file
from nreal_observer.bridge.cli.setup_keeper import SetupKeeper, setup_choice
from nreal_observer.bridge.cli.setup_options import ALL, FORGOTTEN_KEYS, QUALITIES, chosen_cameras
from nreal_observer.bridge.imaging.logo_corners import CORNERS
from nreal_observer.bridge.ipc.relay_memory import RelayMemory
from nreal_observer.bridge.ipc.settings import PHONE, Addresses, RecordingPlan, Settings
from nreal_observer.bridge.scene.inputs import scene_inputs
from nreal_observer.bridge.scene.reader import Scene, read_scene
from nreal_observer.bridge.storage.nudges import nudges_path, read_nudges
from nreal_observer.bridge.storage.redaction import register_secrets
from nreal_observer.bridge.storage.setup_file import PATH_KEYS, Setup
from nreal_observer.bridge.streaming.targets import VIRTUAL_CAMERA, check_target
from nreal_observer.bridge.take.claim import check_recording
from nreal_observer.bridge.take.folder import take_beside
from nreal_observer.bridge.web.options import WebOptions
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.base.output_files import Input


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
@click.option("--hide-anchor/--no-hide-anchor", show_default=False, help="Paint the printed sheets out of the picture.")
@click.option("--inset/--no-inset", show_default=False, help="Show the wearer's own view in a corner.")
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
@click.option("--token", type=secret, metavar="TEXT", help="The phone's token.  [default: as saved, or random]")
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
@click.option(
    "--setup",
    type=setup_choice,
    metavar="saved|none|FILE.toml",
    help="The set-up to bring back and to save.  [default: saved, but none with --record, --duration or a video file]",
)
@click.option(
    "--forget",
    type=click.Choice([ALL, *FORGOTTEN_KEYS], case_sensitive=False),
    multiple=True,
    metavar="all|devices|OPTION",
    help="Start afresh, revoke the links of phones and viewers, or drop one saved option, such as scene. Repeatable.",
)
@options.address_options
def serve(setup: str | None, forget: tuple[str, ...], **values: Any) -> None:
    """Serve the glasses, and draw their content over a camera's picture.

    The cameras, the scene, the switches and the paired phones come back from the last run in this folder.
    """
    from nreal_observer.bridge.cli.serving import run_service

    source_of = click.get_current_context().get_parameter_source
    given = {name: value for name, value in values.items() if source_of(name) is ParameterSource.COMMANDLINE}
    with SetupKeeper(setup, forget, given) as keeper:
        # A path that was typed stays as it was typed, for the messages that name it.
        saved = {key: Path(name) for key in PATH_KEYS if key not in given and (name := getattr(keeper.setup, key))}
        values |= saved
        web = _web_options(keeper, values)
        run_service(_settings(keeper.setup, values, given), web, keeper)


def _web_options(keeper: SetupKeeper, values: dict[str, Any]) -> WebOptions:
    setup = keeper.setup
    if values["key"] and not values["cert"]:
        raise UserError("--key needs --cert. Give both, or neither.")
    assert setup.token
    _check_tokens(setup.token, values["dashboard_token"], setup.viewer_token)
    return WebOptions(
        phone_token=setup.token,
        dashboard_token=values["dashboard_token"],
        viewer_token=setup.viewer_token,
        certificate=values["cert"],
        key=values["key"],
        recordings=values["recordings"],
        nudges_file=nudges_path(values["scene"]),
        scene_file=values["scene"],
        booth=setup.booth,
        save_booth=keeper.save_booth,
    )


def _settings(setup: Setup, values: dict[str, Any], given: dict[str, Any]) -> Settings:
    """Checks the run's set-up together with the options that are never saved, and returns the service's settings."""
    cameras, streams = chosen_cameras(setup, given), _streams(values)
    if setup.cast and not cameras:
        raise UserError("--cast needs a picture to go into, and --camera is none. Give --camera wearer.")
    if not cameras and streams:
        option = "--stream" if values["stream"] else "--virtual-camera"
        raise UserError(f"{option} needs a picture, and --camera is none. Name a camera, or leave {option} out.")
    board, scene = values["board"], read_scene(values["scene"])
    sources = [*(str(one.source) for one in setup.camera), *values["stream"]]
    inputs: list[Input] = [each[1:] for each in sources if each.startswith("@")]
    inputs += [name for one in cameras for name in (one.source, one.lens)]
    inputs += [values[key] for key in ("scene", "logo", "cert", "key")]
    addresses = {one.name: values[one.name] for one in fields(Addresses)}
    addresses |= {key: value for key in ("bind", "web_port", "view_port") if (value := getattr(setup, key)) is not None}
    settings = Settings(
        cameras=cameras,
        addresses=Addresses(**addresses),
        scene=scene,
        board=board,
        print_scale=setup.print_scale,
        is_anchor_on_wall=None if setup.anchor_on is None else setup.anchor_on == "wall",
        record=_first_recording(values["record"], values["take"], values["force"], inputs, board, scene),
        duration_s=values["duration"],
        wait_for_headset=values["wait_for_headset"],
        microphone=None if setup.microphone is None else str(setup.microphone),
        allowed=tuple(map(network, setup.allow)),
        nudges=read_nudges(nudges_path(values["scene"])),
        uses_app_view=setup.content != "meshes",
        receives_cast=setup.cast,
        starts_on_wearer=setup.starts_on_wearer,
        inset=setup.inset,
        matte=setup.people_in_front,
        hides_anchor=setup.hide_anchor,
        quality=None if setup.quality == "auto" else setup.quality,
        streams=streams,
        stream_bit_rate=values["stream_bitrate"],
        virtual_camera_device=values["virtual_camera_device"],
        logo=values["logo"],
        logo_corner=setup.logo_corner or values["logo_corner"],
        relay_memory=RelayMemory(locked_in=None if setup.locked_in is None else set(setup.locked_in)),
    )
    if setup.print_scale is not None:
        explain_for_headsets(board, setup.print_scale)
    return settings


def _streams(values: dict[str, Any]) -> tuple[str, ...]:
    if values["stream_bitrate"] and not values["stream"]:
        raise UserError("--stream-bitrate needs --stream. It does not change a recording.")
    urls = [check_target(resolve_url_file(each, "--stream")) for each in values["stream"]]
    register_secrets(*(url for url in urls if url != VIRTUAL_CAMERA))
    has_virtual_camera = values["virtual_camera"] or values["virtual_camera_device"] is not None
    return (*urls, check_target(VIRTUAL_CAMERA)) if has_virtual_camera else tuple(urls)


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
