"""Builds the text that `serve` prints once it is ready: its addresses, and the phone's QR code."""

import sys

import segno
from rich.text import Text

from nreal_observer.bridge.ipc.events import RelayReady, StudioReady
from nreal_observer.bridge.ipc.settings import Settings
from nreal_observer.bridge.web.links import Links
from nreal_observer.devices.network.addresses import LOOPBACK

CERTIFICATE_WARNING = (
    "The phone will warn that the connection is not private, because this laptop made its own certificate. "
    "Tap Advanced (or Show Details), then Proceed (or visit this website)."
)
NO_CAMERA_NOTE = (
    "There is no camera. To film with your own, start it first, and open the dashboard with the laptop's sound on. "
    "During a take, that page gives the beep and the flash by which the clip is synced."
)
INK, SOLID = "#000000 on #ffffff", "#000000 on #000000"  # whatever the terminal's own colours are


def greeting(settings: Settings, ports: RelayReady, studio: StudioReady, links: Links) -> Text:
    first, *others = hosts = links.hosts()
    sharing = ", ".join(f"{host}:{ports.sharing_port}" for host in hosts)
    lines = [
        Text(f"Sharing is on {sharing}, with discovery on UDP {ports.discovery_port}."),
        Text(f"The bus is on tcp://{LOOPBACK}:{ports.bus_port}."),
    ]
    if ports.cast_ports and studio.cast_ports:
        text = "Casts are received on TCP {}, with discovery on UDP {}, video on UDP {} and sound on UDP {}."
        lines.append(Text(text.format(*ports.cast_ports, *studio.cast_ports)))
    if settings.phones:
        lines += [Text(), *qr_lines(links.phone(first)), Text(), Text(f"Phone: {links.phone(first)}", "bold")]
        lines += [Text(f"   or: {links.phone(host)}") for host in others]
        lines += [Text(CERTIFICATE_WARNING)] if links.is_self_signed else []
    lines += [Text(f"Dashboard: {links.dashboard}", "bold"), Text(f"Clean feed: {links.dashboard}feed")]
    if remote := links.remote_dashboard(first):
        lines.append(Text(f"Dashboard, from another device: {remote}"))
    if viewer := links.viewer(first):
        lines.append(Text(f"Viewers: {viewer}"))
    if not settings.cameras:
        lines.append(Text(NO_CAMERA_NOTE))
    scan = "Scan the code with the phone, and start" if settings.phones else "Start"
    return Text("\n").join([*lines, Text(f"Ready. {scan} the app on the glasses. Ctrl-C stops.", "bold")])


def qr_lines(url: str) -> list[Text]:
    """Draws a URL's QR code in block characters, or in # signs if the terminal's encoding has no blocks."""
    rows = [list(row) for row in segno.make_qr(url, error="l").matrix_iter(border=2)]
    if not (sys.stdout.encoding or "").lower().startswith("utf"):
        return [Text.assemble(*(("##", SOLID) if dark else ("  ", INK) for dark in row)) for row in rows]
    rows.append([0] * len(rows))
    pairs = zip(rows[::2], rows[1::2], strict=True)  # two rows to a line, so that the modules are square
    return [Text("".join(" ▄▀█"[2 * top + bottom] for top, bottom in zip(*pair, strict=True)), INK) for pair in pairs]
