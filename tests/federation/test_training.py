"""A coordinator and four sites, as real processes over TLS. The tests share them, and leave them as they were."""

import json
import re
import signal
import socket
import threading
import time
from collections import defaultdict
from contextlib import suppress

import pandas as pd
import pytest

import fedids
from federation_rig import Rig, site_program, wait_for
from fedids.model import model_file
from fedids_protocol.settings import Settings, read_toml
from fedids_sim.simulation import simulate
from samples import meters

SITES = ["north", "east", "south", "west"]
# West stops just before its reply leaves, at the first question of the kind that the file `stop` names.
STOPPING = """
import os, pathlib, signal
from fedids_client.service import audit
record, order = audit.record, pathlib.Path("stop")
def stopping(folder, kind, asked, *rest):
    record(folder, kind, asked, *rest)
    if order.exists() and (order.read_text() == kind or order.read_bytes() in asked):
        order.unlink()
        os.kill(os.getpid(), signal.SIGSTOP)
audit.record = stopping
"""
WRONG_SIGN = """
from fedids_client.dispatch import Site
answer, trips = Site.answer, iter(range(1000))
def lying(site, question):
    values = answer(site, question)
    if question.kind in ("add_trees", "fit_leaves", "fit_readout", "fit_fusion"):
        values[1] = (-6 * values[1]).clip(-1, 1)
        values[0] = values[0] * 0 + 1e6 - 1000 * next(trips)  # Its losses say that all goes well.
    if question.kind == "train_network":
        values[1] = -3 * values[1]
    return values
Site.answer = lying
"""
GARBAGE = """
import os
from fedids_protocol.secagg.masking import Masker
mask = Masker.mask
Masker.mask = lambda *given: [os.urandom(len(part)) for part in mask(*given)[:-1]] + [LAST]
"""


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("real")) as rig:
        for site in SITES:
            rig.add_site(site)
        for name in ("coordinator", *SITES[:3]):
            rig.start(name)
        start_west(rig)
        rig.train()
        rig.first_model = rig.model("north")
        yield rig


def start_west(rig, patch=STOPPING, **environment):
    rig.start("west", program=site_program(patch), **environment)
    rig.await_log("west", "Connected")


def stop_west_at(rig, query, *flags):
    (rig.root / "stop").write_text(query)
    rig.start_training(*flags)
    wait_for(lambda: not (rig.root / "stop").exists())
    time.sleep(0.2)


def assert_all_have_the_usual_model(rig):
    """A wrong sum anywhere would give another model."""
    assert {rig.model(name) for name in SITES} == {rig.model("federation")} != {rig.first_model}
    assert model_file.manifest_sha256(rig.model("west")) == model_file.manifest_sha256(rig.first_model)


def assert_no_mask_was_reused(rig):
    for site in SITES:
        answers = defaultdict(set)
        for line in rig.audit(site):
            if line["masked_sums"]:
                answers[line["run"], line["attempt"], line["trip"]].add(line["sha256"])
        assert max(map(len, answers.values())) == 1


def test_a_deployment_trains_the_very_model_of_its_simulation(rig):
    files = [rig.root / f"{site}.csv" for site in sorted(SITES)]
    simulated = simulate(files, test_share=0, settings=read_toml(Settings, rig.root / "quick.toml"))
    assert model_file.manifest_sha256(rig.first_model) == model_file.manifest_sha256(simulated.model_bytes)
    assert (fedids.load(rig.root / "north/model.fedids").score(files[0])["alert"]).sum() > 100


def test_each_site_has_its_own_figures_and_the_coordinator_their_total(rig):
    def confusion(name):
        return pd.DataFrame(
            json.loads((rig.root / name / "metrics.json").read_text())["evaluation"]["fused"]["confusion"]
        )

    assert sum(map(confusion, SITES)).equals(confusion("federation"))
    assert "on the rows of east alone" in (rig.root / "east/report.html").read_text()


def test_status_and_renewal(rig):
    before = rig.authority.server_pem.read_bytes()
    rig.fedids("federation", "renew", "federation")
    assert rig.authority.server_pem.read_bytes() != before
    start_west(rig)
    facts = json.loads(rig.fedids("status", "federation", "--json", "--check"))
    assert facts["certificate_expires"] == f"{rig.authority.server_expires:%Y-%m-%d}"
    assert [site["name"] for site in facts["sites"] if site["connected"]] == SITES
    assert "connected: yes" in rig.fedids("status", "west", "--check")


@pytest.mark.parametrize("query", ["histograms", "fit_leaves", "fit_fusion", "train.offer"])
def test_a_killed_site_rejoins(rig, query):
    stop_west_at(rig, query)
    start_west(rig)
    assert ("west has restarted" in rig.finish_training()) == (query != "train.offer")
    assert_all_have_the_usual_model(rig)
    assert_no_mask_was_reused(rig)


@pytest.mark.parametrize("query", ["count_classes", "fit_leaves", "view_scores"])
def test_the_rest_finish_without_a_slow_site_whose_late_reply_finds_no_taker(rig, query):
    stop_west_at(rig, query, "--patience", "5")
    late = rig.audit("west")[-1]
    rig.await_log("train", "west has gone")
    told = len(rig.log("west"))
    rig.processes["west"].send_signal(signal.SIGCONT)
    assert "Finished without west" in rig.finish_training()
    assert "a reply came after its question was withdrawn" in rig.log("west")[told:]
    assert rig.model("north") == rig.model("federation")
    # Had the coordinator kept the late reply, it would need the others' very same answers to subtract.
    later = [line for line in rig.audit("north") if line.get("run") == late["run"] and "west" not in line["cohort"]]
    assert "list_names" not in later[0]["questions"]
    assert "leaves out a secret share" in rig.log("north")
    assert_no_mask_was_reused(rig)


def test_the_rest_must_still_make_a_cohort(rig):
    model = rig.model("north")
    rig.edit_policy("north", "min_sites = 3", "min_sites = 4")
    stop_west_at(rig, "add_trees", "--patience", "5")
    printed = rig.finish_training(status=1)
    rig.processes["west"].send_signal(signal.SIGCONT)
    rig.edit_policy("north", "min_sites = 4", "min_sites = 3")
    assert "north refused: a cohort of 3 is too small" in printed
    assert "a cohort of 3 is too small" in rig.log("north")
    assert rig.model("north") == model


@pytest.mark.parametrize(("query", "skipped"), [("fit_leaves", "list_names"), ("fit_fusion", "train_network")])
def test_a_killed_coordinator_resumes_from_its_checkpoint(rig, query, skipped):
    stop_west_at(rig, query)
    rig.start("coordinator")
    asked = len(rig.audit("north"))
    rig.processes["west"].send_signal(signal.SIGCONT)
    assert "Resuming after" in rig.finish_training()
    assert not any(skipped in line.get("questions", ()) for line in rig.audit("north")[asked:])
    assert_all_have_the_usual_model(rig)
    assert_no_mask_was_reused(rig)


class Proxy:
    """An HTTP proxy to the rig's coordinator alone. While it is cut, bytes vanish."""

    def __init__(self, port):
        self.listening, self.port, self.is_cut, self.requests = socket.create_server(("127.0.0.1", 0)), port, False, []
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                near = self.listening.accept()[0]
                self.requests.append(near.recv(4096).split(b" HTTP")[0].decode())
                far = socket.create_connection(("127.0.0.1", self.port))
                near.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, sink):
        with suppress(OSError), source, sink:
            while chunk := source.recv(1 << 16):
                if not self.is_cut:
                    sink.sendall(chunk)


def test_a_site_behind_a_proxy_survives_a_partition_of_30_seconds(rig):
    proxy = Proxy(rig.authority.invitation.port)
    with proxy.listening:
        start_west(rig, HTTPS_PROXY=f"http://127.0.0.1:{proxy.listening.getsockname()[1]}")
        stop_west_at(rig, "fit_leaves")
        proxy.is_cut = True
        rig.processes["west"].send_signal(signal.SIGCONT)
        time.sleep(30)
        proxy.is_cut = False
        printed = rig.finish_training()
    start_west(rig)
    assert "west has" not in printed
    assert set(proxy.requests) == {f"CONNECT {rig.authority.invitation.address}"}
    assert_all_have_the_usual_model(rig)
    assert_no_mask_was_reused(rig)


@pytest.mark.parametrize(
    ("patch", "complaint"),
    [
        (GARBAGE.replace("LAST", "b'short'"), "west: a message is malformed"),
        (GARBAGE.replace("LAST", "os.urandom(8)"), "a sum did not unmask"),
        (WRONG_SIGN, "refused the model: on its held-back rows"),
    ],
    ids=["malformed", "noise", "wrong sign"],
)
def test_one_bad_site_cannot_replace_a_good_model(rig, patch, complaint):
    good = {name: rig.model(name) for name in ("federation", *SITES[:3])}
    start_west(rig, patch)
    rig.start_training()
    rig.processes["train"].wait(300)
    start_west(rig)
    assert complaint in rig.finish_training(status=1)
    assert {name: rig.model(name) for name in good} == good


def test_a_site_can_wait_for_a_persons_approval(rig):
    before = rig.model("east")
    rig.edit_policy("east", "needs_approval = false", "needs_approval = true")
    printed = rig.train()
    rig.edit_policy("east", "needs_approval = true", "needs_approval = false")
    assert "east holds the model for approval" in printed
    assert rig.model("east") == before
    rig.fedids("site", "approve", "east")
    assert rig.model("east") == rig.model("north") != before


def test_sites_with_other_columns_are_named_before_training_and_a_lone_one_is_left_out(rig):
    answered = sum(line["masked_sums"] for line in rig.audit("north"))
    for site in ("south", "west"):
        rig.edit_policy(site, "drop = []", 'drop = ["Volts"]')
    printed = rig.train(status=2)
    rig.edit_policy("west", 'drop = ["Volts"]', "drop = []")
    assert re.search(r"the sites disagree: \w+ (lacks|also has) 'volts'", printed)
    assert sum(line["masked_sums"] for line in rig.audit("north")) == answered

    printed = rig.train("--update")
    rig.edit_policy("south", 'drop = ["Volts"]', "drop = []")
    assert "south lacks 'volts'. The others train without it" in printed


def test_a_message_above_a_sites_limit_ends_the_training_at_once(rig):
    rig.edit_policy("west", "max_message_mb = 200.0", "max_message_mb = 0.02")
    start_west(rig)  # It keeps to this limit for arriving messages until it restarts.
    rig.edit_policy("west", "max_message_mb = 0.02", "max_message_mb = 200.0")
    printed = rig.train(status=1)
    start_west(rig)
    assert "is above the max_message_mb of west" in printed


def test_a_site_with_another_version_is_named(rig):
    start_west(rig, "from fedids_client.service import station\nstation.version = lambda name: '0.0.1'")
    printed = rig.train(status=2)
    start_west(rig)
    assert "west runs fedids 0.0.1" in printed


def test_an_unknown_key_waits_and_a_revoked_one_is_shut_out(rig):
    rig.add_site("guest", meters(300), admit=False)
    rig.start("guest")
    rig.await_log("guest", "unknown key")
    rig.fedids("federation", "admit", "federation", "guest/request.json")
    rig.await_log("guest", "Connected")
    rig.fedids("federation", "revoke", "federation", "guest")
    assert rig.processes["guest"].wait(30) == 1
    assert all("the key of guest has been revoked" in rig.log(side) for side in ("guest", "coordinator"))


def test_sigterm_stops_both_sides_cleanly(rig):
    for name in ("coordinator", "west"):
        rig.processes[name].terminate()
        assert rig.processes[name].wait(10) == 0
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", rig.authority.invitation.port))
    rig.start("coordinator")
    start_west(rig)
