"""The proxy variables as people spell them. Every call stays on loopback."""

import os
import socket
import threading
from contextlib import suppress

import pytest

from federation_rig import Rig
from fedids.errors import InputError
from fedids_certs.site import SiteIdentity
from fedids_protocol.transport.fleet import Fleet, LinkError
from fedids_protocol.transport.superlink import EmbeddedSuperLink
from fedids_server.service.auth import AuthMiddleware
from fedids_server.service.listener import open_port
from processes import free_port


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    return lambda variables: [monkeypatch.setenv(name, value) for name, value in variables.items()]


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("proxies")) as rig:
        rig.add_site("plant")
        with open_port(AuthMiddleware(EmbeddedSuperLink(), rig.authority), rig.authority):
            yield rig


def activated(rig):
    site = SiteIdentity(rig.root / "plant")
    fleet = Fleet(site.invitation.address, site.invitation.authority, site.login_key, 10_000)
    fleet.connect()
    return fleet.node_id


def pump(source, sink):
    with suppress(OSError), source, sink:
        while chunk := source.recv(1 << 16):
            sink.sendall(chunk)


def serve_socks(listening, port, requests):
    """One connection by RFC 1928, which goes to the rig's port whatever it asks for."""
    near = listening.accept()[0]
    near.recv(3)
    near.sendall(b"\x05\x00")
    requests.append(near.recv(10))
    far = socket.create_connection(("127.0.0.1", port))
    near.sendall(b"\x05\x00\x00\x01" + bytes(6))
    threading.Thread(target=pump, args=(far, near), daemon=True).start()
    pump(near, far)


@pytest.mark.parametrize(
    ("name", "scheme"), [("ALL_PROXY", "socks5"), ("all_proxy", "socks"), ("https_proxy", "socks5h")]
)
def test_a_site_goes_through_a_socks_proxy(rig, environment, name, scheme):
    port, requests = rig.authority.invitation.port, []
    with socket.create_server(("127.0.0.1", 0)) as listening:
        threading.Thread(target=serve_socks, args=(listening, port, requests), daemon=True).start()
        environment({name: f"{scheme}://127.0.0.1:{listening.getsockname()[1]}/"})
        assert activated(rig)
    assert requests == [b"\x05\x01\x00\x01\x7f\x00\x00\x01" + port.to_bytes(2)]


def test_a_socks_proxy_that_hangs_up_is_a_failed_call(rig, environment):
    def hang_up():
        with listening.accept()[0] as near:
            near.recv(3)

    with socket.create_server(("127.0.0.1", 0)) as listening:
        threading.Thread(target=hang_up, daemon=True).start()
        environment({"ALL_PROXY": f"socks5://user:secret@127.0.0.1:{listening.getsockname()[1]}"})
        with pytest.raises(LinkError, match=r"through the proxy socks5://127\.0\.0\.1"):
            activated(rig)


@pytest.mark.parametrize("exceptions", ["fd00::/8,127.0.0.0/8", "[::1], <local>; 127.0.0.1", "*"])
def test_a_site_passes_by_a_proxy_where_no_proxy_says_so(rig, environment, exceptions):
    environment({"ALL_PROXY": f"socks4://127.0.0.1:{free_port()}", "NO_PROXY": exceptions})
    assert activated(rig)


@pytest.mark.parametrize(
    "address", ["socks4://user:secret@127.0.0.1:1", "http://user:secret@127.0.0.1:port", "http://"]
)
def test_a_proxy_that_cannot_be_used_is_named_without_its_password(rig, environment, address):
    environment({"HTTPS_PROXY": address})
    with pytest.raises(InputError, match="HTTPS_PROXY: give it as") as refusal:
        activated(rig)
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("exceptions", "url", "is_direct"),
    [
        ("fd00::/8", "https://[fd00::5]:8443", True),
        ("fd00::/8", "https://[2001:db8::5]:8443", False),
        ("[fd00::]/8", "https://[fd00::5]", True),
        ("fd00::5", "https://[fd00::5]", True),
        ("[fd00::5]:8443", "https://[fd00::5]:8443", True),
        ("192.0.2.0/24", "https://192.0.2.9", True),
        ("192.0.2.0/24,fd00::/8", "https://ids.example.org", False),
        (".example.org", "https://ids.example.org", True),
        ("*.Example.ORG", "https://IDS.example.org", True),
        ("example.org", "https://badexample.org", False),
        ("example.org:443", "https://ids.example.org", True),
        ("example.org:443", "https://ids.example.org:8443", False),
        ("https://ids.example.org/", "https://ids.example.org", True),
        (",, .", "https://ids.example.org", False),
    ],
)
def test_no_proxy(environment, exceptions, url, is_direct):
    from fedids_protocol.proxies import proxy_for  # It only reads the variables, and calls nobody.

    environment({"HTTPS_PROXY": "127.0.0.1:1", "https_proxy": " 127.0.0.1:2 ", "no_proxy": exceptions})
    proxy = proxy_for(url)
    assert (proxy and str(proxy.url)) == (None if is_direct else "http://127.0.0.1:2")
