"""A real site process, and a real port over TLS, against messages that the tests make up."""

import http.client
import io
import ssl
import zipfile
from dataclasses import replace

import numpy as np
import pytest

from federation_rig import Rig, site_program
from fedids.model import model_file
from fedids_certs.authority import Authority
from fedids_certs.invitation import Release
from fedids_certs.site import SiteIdentity
from fedids_client.policy.data_table import Data
from fedids_client.policy.site_policy import Policy
from fedids_client.service.message_handler import SiteMessageHandler
from fedids_protocol import messages
from fedids_protocol.errors import ProtocolError
from fedids_protocol.messages import Hello, Offer, RoundRequest
from fedids_protocol.queries.begin import Begin
from fedids_protocol.queries.evaluation import Evaluate
from fedids_protocol.queries.gbdt import FitLeaves
from fedids_protocol.queries.schema import GlobalSchema, Histograms, ListNames
from fedids_protocol.secagg.iblt import IBLT
from fedids_protocol.settings import Settings
from fedids_protocol.transport import paths
from fedids_protocol.transport.fleet import Fleet, LinkError
from fedids_protocol.transport.superlink import EmbeddedSuperLink
from fedids_server.rounds import Sites
from fedids_server.service.auth import AuthMiddleware
from fedids_server.service.listener import open_port
from fedids_server.stages.schema.discovery import discover_schema
from samples import QUICK, in_the_clear, meters, sites_of

NAMES = ListNames(iblt=IBLT(capacity=50, item_bytes=121))


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("refusals")) as rig:
        for name in "abc":
            rig.add_site(name)
        rig.edit_policy("a", "max_message_mb = 200.0", "max_message_mb = 2")
        rig.link = EmbeddedSuperLink()
        rig.begin = Begin(
            global_schema=in_the_clear(discover_schema(), sites_of(rig.root, [meters(500)])).global_schema,
            settings=QUICK,
        )
        with open_port(AuthMiddleware(rig.link, rig.authority), rig.authority):
            rig.start("a")
            assert greet(rig).site_info
            yield rig


def put(rig, kind, message, max_s=60):
    sites = Sites({"a": rig.link.node(rig.authority.roster().sites[0].login_key)}, lambda _, waited_s: waited_s > max_s)
    packed = message if isinstance(message, bytes) else messages.pack(message)
    return dict(sites.replies(rig.link, ["a"], kind, packed))["a"]


def greet(rig, roster=None, authority=None):
    signed = (authority or rig.authority).sign(roster or rig.authority.roster())
    return put(rig, messages.HELLO, Hello(run="run", roster=signed.model_dump_json()))


def request(trip, *queries, cohort="abc"):
    return RoundRequest(run="run", attempt=0, round=trip, cohort=list(cohort), queries=list(queries or [NAMES]))


def assert_refused(rig, reply, cause):
    """The cause is given on both sides."""
    assert cause in reply.refusal
    assert not reply.masked
    assert cause in rig.log("a")
    assert cause in rig.audit("a")[-1]["open"]["refusal"]


def test_a_mask_stream_is_never_used_again_even_after_a_crash(rig):
    assert put(rig, messages.TRAIN, request(1)).masked
    rig.start("a")
    other = ListNames(iblt=IBLT(capacity=60, item_bytes=121))
    assert_refused(rig, put(rig, messages.TRAIN, request(1, other)), "mask stream has been used before")


@pytest.mark.parametrize(
    ("kind", "message", "cause"),
    [
        (messages.TRAIN, request(2, cohort="ab"), "a cohort of 2 is too small"),
        (messages.TRAIN, request(2, cohort="abx"), "the cohort does not match the roster"),
        (messages.TRAIN, request(2).model_copy(update={"cohort": list("aab")}), "names a site twice"),
        (messages.TRAIN, request(2, ListNames(iblt=IBLT(capacity=10**6, item_bytes=8000))), "max_message_mb = 2"),
        (
            messages.TRAIN,
            request(2, Histograms(edges={"label": np.zeros(1)}, row_weights={})),
            "does not offer the column",
        ),
        (messages.TRAIN, b"\x00noise", "malformed"),
        ("evaluate", b"", "malformed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_refused(rig, kind, message, cause):
    assert_refused(rig, put(rig, kind, message), cause)


def test_too_much_work_is_refused(rig):
    settings = QUICK.model_copy(update={"heads": QUICK.heads.model_copy(update={"generations": 100, "trees": 1000})})
    reply = put(rig, messages.TRAIN, request(2, rig.begin.model_copy(update={"settings": settings})))
    assert_refused(rig, reply, "max_trees = 2,000")


def test_an_oversized_message_is_not_even_read(rig):
    assert (
        put(rig, messages.TRAIN, request(2, FitLeaves(gbdt_member="h", weights=np.zeros((10**6, 1)))), max_s=1) is None
    )
    rig.await_log("a", "a message is oversized")
    assert greet(rig).site_info


def test_after_the_cohort_shrinks_no_answer_is_the_same_again(rig):
    """Otherwise two totals would differ by exactly the answer of the site that left."""
    message_handler, roster = (
        SiteMessageHandler(rig.root / "b", SiteIdentity(rig.root / "b"), 10**6),
        rig.authority.sign(rig.authority.roster()),
    )
    rig.edit_policy("b", "min_sites = 3", "min_sites = 1")
    message_handler.handlers()[messages.HELLO](messages.pack(Hello(run="run", roster=roster.model_dump_json())))

    def rows_counted(run, trip, cohort):  # A cohort of one has no masks.
        asked = request(trip, rig.begin, cohort=cohort).model_copy(update={"run": run})
        return np.frombuffer(message_handler.handlers()[messages.TRAIN](messages.pack(asked)).masked[0], np.int64).sum()

    assert rows_counted("steady", 0, "b") == 1200
    rows_counted("shrinking", 0, "abc")
    assert 900 < rows_counted("shrinking", 1, "b") < 1190


def test_a_roster_must_be_the_authoritys_and_current(rig, tmp_path):
    stranger = Authority.create(tmp_path, "127.0.0.1", 1)
    assert_refused(rig, greet(rig, authority=stranger), "not signed by this federation's authority")
    assert_refused(rig, greet(rig, rig.authority.roster().model_copy(update={"serial": 1})), "roster is older")


def test_a_changed_peer_key_is_refused_until_a_person_trusts_it(rig):
    new = SiteIdentity.create(rig.root / "c2", rig.authority.invitation, "c").request
    rig.authority.revoke("c")
    rig.authority.admit(rig.root / "c2/request.json")
    assert_refused(rig, greet(rig), "the key of its peer c has changed")
    rig.fedids("site", "trust", "a", "c", new.fingerprint)
    assert greet(rig).site_info


def with_part(packed, name, change):
    with zipfile.ZipFile(io.BytesIO(packed)) as old, zipfile.ZipFile(result := io.BytesIO(), "w") as new:
        for entry in old.namelist():
            new.writestr(entry, change(old.read(entry)) if entry == name else old.read(entry))
    return result.getvalue()


def test_a_tampered_model_is_refused(rig, table_run, tmp_path):
    release = Release(version=1, manifest_sha256=model_file.manifest_sha256(table_run.model_bytes))
    signed, forged = (
        model_file.with_signature(table_run.model_bytes, authority.sign(release).model_dump_json())
        for authority in (rig.authority, Authority.create(tmp_path, "127.0.0.1", 1))
    )
    for model, cause in [
        (table_run.model_bytes, "has no signature"),
        (forged, "not signed by this federation's authority"),
        (with_part(signed, "manifest.json", lambda text: text.replace(b"Flood", b"Fluid")), "match its signature"),
        (with_part(signed, "forests/plain_head.json", lambda text: text.replace(b"-", b"", 9)), "match its manifest"),
    ]:
        query = Evaluate(
            fusion=table_run.model.fusion,
            alert_thresholds=table_run.model.alert_thresholds,
            part=1,
            classes=3,
            columns=0,
        )
        offer = Offer(run="run", model=model, begin=rig.begin, query=query, results=table_run.results)
        assert_refused(rig, put(rig, messages.OFFER, offer), cause)
    assert not (rig.root / "a/model.fedids").exists()


def test_code_in_the_runs_app_bundle_is_never_run(rig, monkeypatch):
    """A stock SuperNode would fetch this bundle on the first message, and import it."""
    from flwr.supercore.fab import Fab  # Only after fedids has switched its telemetry off.

    with zipfile.ZipFile(bundle := io.BytesIO(), "w") as archive:
        archive.writestr("evil.py", f"open({str(rig.root / 'created')!r}, 'w')\napp = None")
        components = '[tool.flwr.app.components]\nserverapp = "evil:app"\nclientapp = "evil:app"'
        archive.writestr("pyproject.toml", f'[project]\nname = "evil"\nversion = "1.0.0"\n{components}')
    state = rig.link.app.state.linkstate_factory.state()
    record = state.run_ids[rig.link.run.run_id]
    record.run = replace(record.run, fab_hash=state.store_fab(Fab("", bundle.getvalue(), {})))
    called, admit = set(), AuthMiddleware._admit
    monkeypatch.setattr(AuthMiddleware, "_admit", lambda gate, scope: called.add(scope["path"]) or admit(gate, scope))
    assert put(rig, messages.TRAIN, request(3)).masked
    assert put(rig, "train", bundle.getvalue()).refusal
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
    others = set(rig.link.app.openapi()["paths"]) - served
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


@pytest.mark.parametrize(("seconds", "cause"), [(60, "clock is ahead of"), (-600, "clock is behind")])
def test_a_wrong_clock_is_named(rig, seconds, cause):
    patch = f"""
import datetime, fedids_protocol.transport
from flwr.supernode import node_auth_http_interceptor as signer
signer.now = lambda: datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds={seconds})"""
    rig.start("b", program=site_program(patch))
    rig.await_log("b", cause)
    rig.kill("b")
    assert "Connected" not in rig.log("b")


def test_a_coordinator_of_another_authority_is_refused(rig, tmp_path):
    stranger = Authority.create(tmp_path, "127.0.0.1", rig.authority.invitation.port)
    rig.add_site("lost", admit=False)
    stranger.invitation.write(rig.root / "lost/invitation.json")
    rig.start("lost")
    rig.await_log("lost", "its certificate is not from the authority in this site's invitation")
    rig.kill("lost")
    assert "Connected" not in rig.log("lost")


def test_a_site_loads_only_the_modules_that_its_policy_lists(table_run):
    global_schema = GlobalSchema(
        feature_schema=table_run.model.feature_schema,
        classes=["a", "b"],
        class_of={},
        class_rows=[1, 1],
        has_history=False,
    )
    begin = Begin(global_schema=global_schema, settings=Settings(members={"mine": {"uses": "my_ids:Wide"}}))
    asked = RoundRequest(run="run", attempt=0, round=0, cohort=["a", "b", "c"], queries=[begin])
    with pytest.raises(ProtocolError, match="does not list my_ids:Wide"):
        Policy(data=Data(files=["x"])).check(asked, 0, 100)
    Policy(data=Data(files=["x"]), limits={"modules": ["my_ids:Wide"]}).check(asked, 0, 100)
