"""Downloads the playlists and segments of an HLS camera over HTTPS.

FFmpeg would use our TLS options for the first playlist only. For the rest, it would check no certificate (release 8),
or trust none (release 9).
"""

import io
import ssl
import urllib.request
from http.client import HTTPException
from urllib.error import HTTPError, URLError
from urllib.parse import unquote, urlsplit

from nreal_observer.calibration.base.errors import printable


def is_hls_over_tls(url: str) -> bool:
    return url.startswith("https:") and urlsplit(url).path.lower().endswith(".m3u8")


class HlsDownloader:
    """Does FFmpeg's HTTP requests for it. Give `playlist_url` to `av.open`, with `download` as its `io_open`."""

    def __init__(self, url: str, context: ssl.SSLContext, timeout_s: float) -> None:
        parts = urlsplit(url)
        host = parts.netloc.rpartition("@")[2]
        passwords = urllib.request.HTTPPasswordMgrWithDefaultRealm()
        if parts.username:
            passwords.add_password(None, f"https://{host}/", unquote(parts.username), unquote(parts.password or ""))
        self._timeout_s = timeout_s
        self._opener = urllib.request.build_opener(
            urllib.request.HTTPSHandler(context=context),
            urllib.request.HTTPCookieProcessor(),
            urllib.request.HTTPBasicAuthHandler(passwords),
            urllib.request.HTTPDigestAuthHandler(passwords),
        )
        # The playlist's links are relative to where a redirection ends.
        _, self.playlist_url = self._get(urllib.request.Request(parts._replace(netloc=host).geturl()))

    def download(self, url: str, flags: int, options: dict[str, str]) -> io.BytesIO:
        if not url.startswith(("https://", "http://")):
            raise OSError("its playlist names something that is not on a web server")
        request = urllib.request.Request(url)
        if "end_offset" in options:
            request.add_header("Range", f"bytes={options.get('offset', 0)}-{int(options['end_offset']) - 1}")
        return io.BytesIO(self._get(request)[0])

    def _get(self, request: urllib.request.Request) -> tuple[bytes, str]:
        try:
            with self._opener.open(request, timeout=self._timeout_s) as response:
                return response.read(), response.url
        except HTTPError as error:
            raise OSError(f"Server returned {error.code} {printable(error.reason)}") from error
        except URLError as error:
            raise error.reason if isinstance(error.reason, OSError) else error from None
        except HTTPException as error:
            raise OSError("its answer is not valid HTTP") from error
