"""A real site process, and a real port over TLS, against messages that the tests make up."""

import http.client
import io
import ssl
import zipfile
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from federation_rig import Rig
from fedids_certs.authority import Authority
from fedids_certs.site import SiteIdentity
from fedids_protocol import messages
from fedids_protocol.queries.gbdt import FitLeaves
from fedids_protocol.queries.schema import ListNames
from fedids_protocol.secagg.iblt import IBLT
from fedids_protocol.transport import paths
from fedids_protocol.transport.fleet import Fleet, LinkError
from fedids_protocol.transport.superlink import EmbeddedSuperLink
from fedids_server.service.auth import AuthMiddleware
from fedids_server.service.listener import open_port
from made_up_messages import assert_refused, exchange, hello, request
from samples import meters


@pytest.fixture
def rig(tmp_path):
    with Rig(tmp_path) as rig:
        for name in "abc":
            rig.add_site(name, meters(300))
        rig.edit_policy("a", "max_message_mb = 200.0", "max_message_mb = 2")
        rig.superlink = EmbeddedSuperLink()
        with open_port(AuthMiddleware(rig.superlink, rig.authority), rig.authority):
            yield rig


def put(rig, kind, message, max_s=300):
    return exchange(rig, rig.superlink, kind, message, max_s)


def start_and_greet(rig):
    rig.start("a")
    assert isinstance(put(rig, messages.HELLO, hello(rig)), messages.SiteInfo)


def test_a_mask_stream_is_never_used_again_even_after_a_crash(rig):
    start_and_greet(rig)
    assert put(rig, messages.TRAIN, request(1)).masked
    rig.start("a")
    other = ListNames(iblt=IBLT(capacity=60, item_bytes=121))
    assert_refused(rig, put(rig, messages.TRAIN, request(1, other)), "mask stream has been used before")


def test_an_oversized_message_is_not_even_read(rig):
    start_and_greet(rig)
    assert (
        put(rig, messages.TRAIN, request(2, FitLeaves(gbdt_member="h", weights=np.zeros((10**6, 1)))), max_s=1) is None
    )
    rig.await_log("a", "a message is oversized")
    assert isinstance(put(rig, messages.HELLO, hello(rig)), messages.SiteInfo)


def test_code_in_the_runs_app_bundle_is_never_run(rig, monkeypatch):
    """A stock SuperNode would fetch this bundle on the first message, and import it."""
    from flwr.supercore.fab import Fab  # Only after fedids has switched its telemetry off.

    start_and_greet(rig)
    with zipfile.ZipFile(bundle := io.BytesIO(), "w") as archive:
        archive.writestr("evil.py", f"open({str(rig.root / 'created')!r}, 'w')\napp = None")
        components = '[tool.flwr.app.components]\nserverapp = "evil:app"\nclientapp = "evil:app"'
        archive.writestr("pyproject.toml", f'[project]\nname = "evil"\nversion = "1.0.0"\n{components}')
    state = rig.superlink.app.state.linkstate_factory.state()
    record = state.run_ids[rig.superlink.run.run_id]
    record.run = replace(record.run, fab_hash=state.store_fab(Fab("", bundle.getvalue(), {})))
    called, admit = set(), AuthMiddleware._admit
    monkeypatch.setattr(AuthMiddleware, "_admit", lambda gate, scope: called.add(scope["path"]) or admit(gate, scope))
    assert put(rig, messages.TRAIN, request(3)).masked
    assert put(rig, "train", bundle.getvalue()).reason
    assert paths.REPLY in called
    assert called <= {paths.POLL, paths.REPLY, paths.HEARTBEAT}
    assert not (rig.root / "created").exists()


def call(rig, method, path, **headers):
    trust = ssl.create_default_context(cadata=rig.authority.invitation.authority)
    trust.verify_flags |= ssl.VERIFY_X509_STRICT
    connection = http.client.HTTPSConnection("127.0.0.1", rig.authority.invitation.port, context=trust)
    connection.request(method, path, headers=headers)
    with connection.getresponse() as response:
        return response.status, response.read().decode()


def test_the_port_serves_nothing_but_four_fleet_calls(rig):
    served = {paths.ACTIVATE, paths.HEARTBEAT, paths.POLL, paths.REPLY}
    others = set(rig.superlink.app.openapi()["paths"]) - served
    assert {path.split("/")[2] for path in others if path.startswith("/v1/")} >= {"control", "runtime", "fleet"}
    detours = [f"{start}{path[3:]}" for path in others for start in ("/v1/fleet/..", "/v1/fleet/%2e%2e")]
    for method, path in [
        *(("POST", path) for path in (*others, *detours)),
        *(("GET", path) for path in (*served, "/docs")),
    ]:
        assert call(rig, method, path) == (404, "this port serves only the Fleet API")
    assert call(rig, "POST", paths.POLL) == (401, "the call is not signed")
    assert "oversized" in call(rig, "POST", paths.REPLY, **{"content-length": str(10**9)})[1]


def test_a_call_that_is_not_protobuf_is_refused(rig):
    class Noise:
        def SerializeToString(self):
            return b"\xff\xff\xff"

    fleet = Fleet(
        rig.authority.invitation.address,
        rig.authority.invitation.authority,
        SiteIdentity(rig.root / "b").login_key,
        1000,
    )
    with pytest.raises(LinkError, match=r"refused.*[Ii]nvalid"):
        fleet._call(paths.ACTIVATE, Noise(), None)


def set_the_clock_ahead():
    from flwr.supernode import node_auth_http_interceptor as signer  # Only after fedids has switched its telemetry off.

    signer.now = lambda: datetime.now(UTC) + timedelta(seconds=600)


def test_a_wrong_clock_is_named(rig):
    rig.start("b", first=set_the_clock_ahead)
    rig.await_log("b", "clock is ahead of")
    assert "Connected" not in rig.log("b")


def test_a_coordinator_of_another_authority_is_refused(rig, tmp_path):
    stranger = Authority.create(tmp_path, "127.0.0.1", rig.authority.invitation.port)
    rig.add_site("lost", admit=False)
    stranger.invitation.write(rig.root / "lost/invitation.json")
    rig.start("lost")
    rig.await_log("lost", "its certificate is not from the authority in this site's invitation")
    rig.kill("lost")
    assert "Connected" not in rig.log("lost")
