"""Cameras over TLS and over UDP, and protocols that cannot be read."""

import re
import socket
from contextlib import closing
from http.server import SimpleHTTPRequestHandler

import certifi
import pytest

from nreal_observer.calibration.base.errors import UserError
from nreal_observer.devices.capture.reader import open_camera
from support.camera_servers import Rtsp, serving
from support.tls import over_tls, self_signed
from support.video import ffmpeg


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return self_signed(tmp_path_factory.mktemp("tls") / "camera.pem")


@pytest.fixture(scope="module")
def web_camera(tmp_path_factory):
    folder = tmp_path_factory.mktemp("web")
    ffmpeg("-f", "lavfi", "-i", "color=s=160x120:d=0.4", "-f", "hls", folder / "index.m3u8")

    class Files(SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=folder)

    return Files


def first_frame(url):
    with closing(open_camera(url)) as camera:
        return camera.name, camera.read().rgb.shape


@pytest.mark.parametrize(("scheme", "path"), [("rtsps", "camera"), ("https", "index0.ts"), ("https", "index.m3u8")])
def test_a_self_signed_camera_is_refused_by_name_until_it_is_trusted(
    certificate, web_camera, monkeypatch, scheme, path
):
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    with serving(over_tls(Rtsp if scheme == "rtsps" else web_camera, certificate)) as port:
        rest = f"me:hunter2@127.0.0.1:{port}/{path}"
        with pytest.raises(UserError, match=rf"not trusted \(self.signed.* {scheme}\+insecure://") as refusal:
            open_camera(f"{scheme}://{rest}")
        assert "hunter2" not in str(refusal.value)
        expected = (f"{scheme}://127.0.0.1:{port}/{path}", (120, 160, 3))
        assert first_frame(f"{scheme}+insecure://{rest}") == expected
        monkeypatch.setattr(certifi, "where", lambda: str(certificate))
        assert first_frame(f"{scheme}://{rest}") == expected


def test_ssl_cert_file_names_the_bundle_and_the_host_must_still_match(certificate, web_camera, monkeypatch, write):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    with serving(over_tls(web_camera, certificate)) as port:
        assert first_frame(f"HTTPS://127.0.0.1:{port}/index0.ts")[1] == (120, 160, 3)
        with pytest.raises(UserError, match=r"not trusted \(Hostname mismatch"):
            open_camera(f"https://localhost:{port}/index0.ts")
        monkeypatch.setenv("SSL_CERT_FILE", str(write("notes.txt", "no certificate")))
        with pytest.raises(UserError, match=r"notes.txt: .* no certificate in PEM form.* SSL_CERT_FILE"):
            open_camera(f"https://127.0.0.1:{port}/index0.ts")


@pytest.mark.parametrize("answer_to_tcp", ["461 Unsupported Transport", "200 OK"])
def test_a_camera_that_offers_only_udp_opens(answer_to_tcp):
    class UdpOnly(Rtsp):
        def answer_setup(self, request):
            ports = re.search(r"client_port=(\d+)-\d+", request)
            self.client_port = int(ports[1]) if ports else None
            transport = f"RTP/AVP;unicast;{ports[0] if ports else 'client_port=0-1'}"
            return "200 OK" if ports else answer_to_tcp, transport

        def send_rtp(self, packet):
            with socket.socket(type=socket.SOCK_DGRAM) as udp:
                udp.sendto(packet, ("127.0.0.1", self.client_port))

    with serving(UdpOnly) as port:
        assert first_frame(f"rtsp://127.0.0.1:{port}/camera")[1] == (120, 160, 3)


@pytest.mark.parametrize(
    ("scheme", "message"), [("srt", r"cannot read SRT.* ffmpeg -i SRT_URL"), ("rstp", "should start with rtsp://")]
)
def test_a_protocol_that_cannot_be_read_is_refused_with_advice(scheme, message):
    with socket.socket(type=socket.SOCK_DGRAM) as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(UserError, match=message) as refusal:
            open_camera(f"{scheme}://127.0.0.1:{unused.getsockname()[1]}?passphrase=hunter2hunter2")
    assert "hunter2" not in str(refusal.value)
