"""The addresses at which the pages are found."""

from dataclasses import dataclass
from urllib.parse import quote

from nreal_observer.devices.network.addresses import LOOPBACK, reachable_addresses


@dataclass(frozen=True)
class Links:
    """Makes the URLs of the phone page, the dashboard and the viewers' feed."""

    bind: str
    web_port: int
    local_port: int
    phone_token: str
    dashboard_token: str | None
    is_self_signed: bool
    viewer_token: str | None = None

    def hosts(self) -> list[str]:
        return reachable_addresses(self.bind)

    def phone(self, host: str) -> str:
        return f"https://{host}:{self.web_port}/phone?token={quote(self.phone_token, safe='')}"

    @property
    def dashboard(self) -> str:
        return f"http://{LOOPBACK}:{self.local_port}/"

    def remote_dashboard(self, host: str) -> str | None:
        return self.dashboard_token and f"https://{host}:{self.web_port}/?token={quote(self.dashboard_token, safe='')}"

    def viewer(self, host: str) -> str | None:
        return self.viewer_token and f"https://{host}:{self.web_port}/feed?token={quote(self.viewer_token, safe='')}"
