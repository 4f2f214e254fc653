"""Who gets in, on a service that the test starts."""

import datetime
import json
import socket
import ssl
from urllib.parse import urlsplit

import pytest
from cryptography import x509
from cryptography.x509.oid import ExtendedKeyUsageOID

from support.http import request
from support.phone import packet, ping, video
from support.service import Running
from support.wire import Glasses

CONTROLS = [
    ("GET", "/"),
    ("GET", "/feed"),
    ("GET", "/api/status"),
    ("GET", "/api/qr"),
    ("GET", "/api/preview"),
    ("GET", "/api/recordings"),
    ("GET", "/api/recordings/a.mp4"),
    ("POST", "/api/record/start"),
    ("POST", "/api/lock"),
    ("POST", "/api/objects/1"),
    ("POST", "/api/headsets/a/nudge"),
    ("POST", "/api/phones/2/approve"),
]
PHONE_CALLS = [("GET", ""), ("GET", "/socket"), ("POST", "/packets"), ("GET", "/preview"), ("POST", "/record/start")]


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    service = Running(["serve", "--token", "phone-token"], tmp_path_factory.mktemp("service"))
    yield service
    service.end()
    assert "Traceback" not in service.output


def secure(service):
    return service.phone_url.partition("/phone")[0]


def send(service, phone, body, session="first-load", path="packets"):
    return request(f"{secure(service)}/phone/{path}?token=t&phone={phone}&session={phone}{session}", "POST", body)


@pytest.mark.parametrize(("method", "path"), PHONE_CALLS)
@pytest.mark.parametrize("query", ["", "?token=", "?token=wrong", "?token=%C3%A9"])
def test_the_phones_calls_need_its_token(service, method, path, query):
    assert request(f"{secure(service)}/phone{path}{query}", method).status == 403


@pytest.mark.parametrize(("method", "path"), CONTROLS)
def test_the_controls_are_refused_to_the_phone_other_sites_and_other_hosts(service, method, path):
    local = service.dashboard_url.rstrip("/") + path
    assert request(f"{secure(service)}{path}?token=phone-token", method).status == 403
    for headers in (
        {"Origin": "http://example.test"},
        {"Origin": "null"},
        {"Host": "example.test"},
        {"Sec-Fetch-Site": "cross-site"},
    ):
        assert request(local, method, headers=headers).status == 403


def test_the_dashboards_own_origin_is_let_in(service):
    assert (
        request(service.dashboard_url + "api/status", headers={"Origin": service.dashboard_url.rstrip("/")}).status
        == 200
    )


@pytest.mark.parametrize(
    "path", ["api/recordings/..%2Fhome%2Fcertificate.pem", "static/../server.py", "static/dashboard.html"]
)
def test_a_name_is_never_a_path(service, path):
    assert request(service.dashboard_url + path).status == 404


def test_the_dashboards_token_opens_it_on_the_network_and_the_phones_does_not(start):
    service = start("serve", "--token", "t", "--dashboard-token", "d")
    status = f"{secure(service)}/api/status"
    assert [request(status + query).status for query in ("", "?token=t", "?token=d")] == [401, 401, 200]
    assert request(status, headers={"Authorization": "Bearer d"}).status == 200
    assert request(status, headers={"Authorization": "Bearer d", "Host": "example.test"}).status == 403


def test_a_second_phone_waits_and_can_neither_see_nor_record(start):
    service = start("serve", "--token", "t")
    assert [send(service, phone, ping()).json["standing"] for phone in ("aaaaaaaa", "bbbbbbbb")] == [
        "paired",
        "waiting",
    ]
    assert send(service, "bbbbbbbb", b"", path="record/start").status == 403
    assert request(f"{secure(service)}/phone/preview?token=t&phone=bbbbbbbb").status == 403
    status = service.api("status")
    assert "aaaaaaaa" not in json.dumps(status)

    service.api(f"phones/{status['waiting_phones'][0]['number']}/refuse", "POST")
    assert send(service, "bbbbbbbb", ping()).json["standing"] == "refused"
    assert send(service, "aaaaaaaa", ping(), session="reloaded").json["standing"] == "paired"
    assert send(service, "aaaaaaaa", ping()).json["standing"] == "replaced"


@pytest.mark.realtime
def test_bad_and_repeated_packets_cost_the_good_ones_nothing(start):
    service = start("serve", "--token", "t")
    service.expect("Ready")
    half_a_sample = packet({"kind": "audio", "seq": 1, "t_ms": 1, "rate": 48000}, b"x")
    for bad in (
        b"junk",
        video(1)[:-1],
        video(1, width=99999),
        video(1, codec="../x"),
        video(1, t_ms=-1),
        half_a_sample,
    ):
        reply = send(service, "aaaaaaaa", bad)
        assert (reply.status, "cannot be read" in reply.json["error"]) == (400, True)
    undecodable = video(1, b"junk") + video(2, b"junk", codec="h264") + video(3, b"", codec="vp8")
    assert (
        send(service, "aaaaaaaa", undecodable + video(4, t_ms=1e14, fps=1e300) + video(1) + video(4)).json["ack"] == 4
    )
    camera = service.status_when(lambda status: status["camera"]["has_picture"])["camera"]
    assert (camera["size"], camera["dropped"]) == ([64, 48], 3)


@pytest.mark.slow
def test_the_certificate_suits_ios_and_is_kept_while_the_token_changes(start, tmp_path):
    def certificate_and_token(*options):
        service = start("serve", *options)
        url = urlsplit(service.phone_url)
        return ssl.get_server_certificate((url.hostname, url.port)), url.query

    (first, token), (again, other_token) = certificate_and_token(), certificate_and_token()
    assert (first == again, token == other_token) == (True, False)
    certificate = x509.load_pem_x509_certificate(first.encode())
    assert certificate.public_key().key_size >= 2048
    assert certificate.signature_hash_algorithm.name == "sha256"
    assert certificate.not_valid_after_utc - certificate.not_valid_before_utc <= datetime.timedelta(days=825)
    assert (
        ExtendedKeyUsageOID.SERVER_AUTH in certificate.extensions.get_extension_for_class(x509.ExtendedKeyUsage).value
    )
    assert certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value

    own = (tmp_path / "home/certificate.pem").rename(tmp_path / "own.pem")
    (tmp_path / "home/certificate.pem").write_text("damaged")
    assert certificate_and_token()[0] != first
    assert certificate_and_token("--cert", own)[0] == first
    assert "own.pem: is not a PEM" in start("serve", "--cert", own, "--key", tmp_path / "home/certificate.pem").error()


def answers_discovery(service, source):
    with socket.socket(type=socket.SOCK_DGRAM) as asker:
        asker.bind((source, 0))
        asker.settimeout(1)
        asker.sendto(b"RequestForServerIP", ("127.0.0.1", service.discovery_port))
        try:
            return bool(asker.recv(100))
        except TimeoutError:
            return False


def test_the_lock_keeps_new_headsets_out_and_the_connected_one_in(start):
    service = start("serve", "--camera", "none")
    inside = Glasses(service.sharing_port)
    service.api("lock", "POST", {"locked": True})
    assert not answers_discovery(service, "127.0.0.1")
    with pytest.raises(ConnectionError):
        Glasses(service.sharing_port)
    assert inside.create("Thing") > 0
    service.expect("refused: new headsets are locked out")
    service.api("lock", "POST", {"locked": False})
    assert answers_discovery(service, "127.0.0.1")
    assert Glasses(service.sharing_port).create("Thing") > 0


def test_the_allow_list(start):
    service = start("serve", "--camera", "none", "--allow", "127.0.0.2", "--allow", "127.0.1.0/24")
    assert [answers_discovery(service, source) for source in ("127.0.0.1", "127.0.0.2", "127.0.1.9")] == [
        False,
        True,
        True,
    ]
    with pytest.raises(ConnectionError):
        Glasses(service.sharing_port)
    assert Glasses(service.sharing_port, source="127.0.0.2").create("Thing") > 0
