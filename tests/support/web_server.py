"""The web server alone, inside the test's process, with no relay and no studio behind it."""

from nreal_observer.bridge.ipc.processes import Children
from nreal_observer.bridge.ipc.settings import Addresses, CameraChoice, Settings
from nreal_observer.bridge.web.options import WebOptions
from nreal_observer.bridge.web.server import WebServer


def web_server(folder, children=None, port=0, dashboard_token="owner", viewer_token="viewer"):
    """Returns a server that serves inside a `with`. The phone's token is `phone`, and `notices` has what it said."""
    settings = Settings((CameraChoice("phone"),), Addresses("127.0.0.1", 0, 0, port, 0, 0))
    files = folder / "recordings", folder / "nudges.json"
    options = WebOptions("phone", dashboard_token, None, None, *files, viewer_token=viewer_token)
    notices = []
    server = WebServer(settings, options, children or Children(), notices.append)
    server.notices, server.url = notices, f"https://127.0.0.1:{server.links.web_port}"
    return server
