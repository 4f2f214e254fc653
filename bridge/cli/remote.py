"""The `record` and `status` commands, which make the same HTTP calls as the dashboard."""

import http.client
import json
from contextlib import closing
from typing import Any

import click

from nreal_observer.bridge.cli.option_values import seconds
from nreal_observer.bridge.cli.options import PORT
from nreal_observer.bridge.ipc.settings import Addresses
from nreal_observer.bridge.storage.instances import registered_ports
from nreal_observer.calibration.base.errors import UserError, warn_user
from nreal_observer.devices.network.addresses import LOOPBACK

MARKS = {"ok": click.style("ok  ", "green"), "todo": click.style("TODO", "yellow"), "later": "    "}

port_option = click.option("--local-port", type=PORT, metavar="PORT", help="[default: that of the latest service]")


@click.command()
@click.argument("action", type=click.Choice(["start", "stop"], case_sensitive=False))
@click.option("--name", metavar="NAME", help="Name the take that is started.")
@click.option("--seconds", "length_s", type=seconds, metavar="S", help="Let it stop by itself after this long.")
@port_option
def record(action: str, name: str | None, length_s: float | None, local_port: int | None) -> None:
    """Start or stop recording in the running service."""
    body = {key: value for key, value in (("name", name), ("seconds", length_s)) if value is not None}
    if body and action == "stop":
        raise UserError("--name and --seconds go with 'record start'. The recording was not stopped.")
    reply = call_service("POST", f"/api/record/{action}", _ports(local_port), body=body)
    if action == "start":
        click.echo(f"Recording {reply['name']}.")
    else:
        click.echo(f"Recorded {reply['name']}: {reply['frames']} frames, {reply['seconds']:.1f} s.")
        if reply["missing_s"]:
            warn_user(f"Its last {reply['missing_s']:.0f} s never came from the camera.")


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print everything, as JSON.")
@port_option
def status(as_json: bool, local_port: int | None) -> None:
    """Show the running service's checklist."""
    reply = call_service("GET", "/api/status", _ports(local_port))
    if as_json:
        click.echo(json.dumps(reply))
        return
    for step in reply["checklist"]:
        click.echo(f"{MARKS[step['state']]} {step['title']}")
        for advice in step["advice"]:
            click.echo(f"     - {advice}")
    recording = reply["recording"]
    click.echo(f"Recording {recording['name']}, {recording['seconds']:.0f} s." if recording else "Not recording.")


def _ports(given: int | None) -> list[int]:
    return [given] if given else registered_ports() or [Addresses.local_port]


def call_service(
    method: str, path: str, ports: list[int], timeout_s: float = 150, body: dict[str, Any] | None = None
) -> Any:
    """Makes an HTTP call to the first of these local ports on which a service answers, and returns the reply's JSON."""
    for port in ports:
        try:
            with closing(http.client.HTTPConnection(LOOPBACK, port, timeout=timeout_s)) as connection:
                connection.request(method, path, json.dumps(body) if body else None)
                response = connection.getresponse()
                reply = json.load(response)
        except (OSError, ValueError, http.client.HTTPException):
            continue
        if response.getheader("Server") != "nreal-observer":
            continue
        if response.status != 200:
            raise UserError(reply["error"])
        return reply
    raise UserError("No service answers. Start 'nreal-observer serve' first, or give its --local-port.")
