"""Four sites detect, one of them without labels, while the federation goes on learning. The tests run in order."""

import http.server
import json
import re
import shutil
import sqlite3
import subprocess
import threading
import time
from contextlib import ExitStack, closing
from itertools import product

import httpx
import pandas as pd
import pytest

import fedids
from browser import needs_chromium, visit
from detector_rig import Running, count, read_alerts, split_log
from federation_rig import FEDIDS, Rig, site_program, wait_for
from fedids_sim.synthetic.traffic import generate

KNOWN = {"north": ["scan"], "east": ["password"], "south": ["scan", "password"], "west": []}
NEW = "<script>flood"
FLIPPING = """
from fedids_client import rows
made = rows.SiteRows.__init__
def flipped(self, *given):
    made(self, *given)
    for part in (self.training, self.validation):
        part.classes[:] = part.classes == 0
rows.SiteRows.__init__ = flipped
"""


class Webhook(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.posts.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        self.send_response(200)
        self.end_headers()


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("current")) as rig, ExitStack() as stack:
        rig.hook = stack.enter_context(http.server.HTTPServer(("127.0.0.1", 0), Webhook))
        rig.hook.posts = []
        threading.Thread(target=rig.hook.serve_forever, daemon=True).start()
        for seed, (site, attacks) in enumerate(KNOWN.items()):
            generate(rig.root / f"{site}.conn", 8000, seed, attacks)
            rig.add_site(site, files=[f"../{site}.conn"], unlabelled=site == "west")
            rig.edit_policy(site, 'state = "."', 'state = "state"')
            rig.edit_policy(site, "send_digests = false", f"send_digests = {json.dumps(site != 'south')}")
            rig.start(site)
        hook = f"http://127.0.0.1:{rig.hook.server_port}/"
        rig.start("coordinator", "coordinator", rig.folder, "--call-every", "1", "--least-gap", "0", "--webhook", hook)
        rig.train()
        rig.detectors = {}
        for site in KNOWN:
            (log := rig.root / site / "conn.log").touch()
            rig.detectors[site] = stack.enter_context(
                Running(log.parent, log.with_name("model.fedids"), log, "--follow")
            )
        yield rig
        rig.hook.shutdown()


def flood(rig, site):
    """A day later than the site's training traffic."""
    generate(made := rig.root / "made.conn", 4000, list(KNOWN).index(site), ["flood"])
    header, lines = split_log(made)
    detector, before = rig.detectors[site], count(rig.detectors[site].state)
    with (rig.root / site / "conn.log").open("a") as log:
        log.write(header + "".join(f"{int(line[:10]) + 86_400}{line[10:]}" for line in lines))
    detector.await_count(before + 4000)
    return next(line.split("\t")[2] for line in lines if "flood" in line)


def status(rig, name="federation"):
    return json.loads(rig.fedids("status", name, "--json"))


def models(rig, site):
    return json.loads(rig.fedids("models", site, "--json"))


def test_an_attack_that_one_analyst_marks_is_then_named_at_the_others(rig):
    attacker = flood(rig, "north")
    alerts = json.loads(rig.fedids("alerts", "north/state", "--host", attacker, "--json"))
    large = [str(alert["id"]) for alert in alerts if alert["flows"] > 10]
    rig.fedids("alerts", "mark", "north/state", *large, "--as", NEW, "--new-class")
    rig.await_log("coordinator", "Ordering an update: new verdicts at north")
    for site in ("east", "south", "west"):
        detector = rig.detectors[site]
        wait_for(lambda detector=detector: "Took up model 2-" in detector.log.read_text())
        attacker = flood(rig, site)
        named = (attacker, f"FEDIDS {NEW}")
        wait_for(
            lambda d=detector, n=named: n in [(a["src_ip"], a["alert"]["signature"]) for a in read_alerts(d.out)], 10
        )
        assert (pd.read_csv(detector.scores)["prediction"] == NEW).sum() == pytest.approx(210, abs=40)
    assert json.loads((rig.folder / "trainings/2/metrics.json").read_text())["cost"]["round_trips"] <= 20


def test_digests_come_only_from_sites_that_allow_them_and_raise_a_notice(rig):
    with closing(sqlite3.connect(rig.folder / "digests.sqlite", timeout=30)) as database, database:
        quiet_day = range(int(time.time() // 60) - 1440, int(time.time() // 60))
        database.executemany("REPLACE INTO watched VALUES (?, ?)", product(quiet_day, ("north", "east", "west")))
    (post,) = wait_for(lambda: [post for post in rig.hook.posts if post["class"] == NEW], 30)
    assert (post["sites"], "<" in post["text"]) == (["east", "west"], False)
    facts = status(rig)
    assert {count["site"] for count in facts["alerts_by_hour"]} == {"north", "east", "west"}
    assert [site["name"] for site in facts["sites"] if not site["detector"]] == ["south"]
    told = json.dumps([line["open"] for site in KNOWN for line in rig.audit(site)])
    assert ("last_alert" in told, re.findall(r"\d+\.\d+\.\d+\.\d+", told)) == (True, [])


@needs_chromium
def test_the_console(rig):
    rig.start("console", "console", rig.folder, "--port", "0")
    address = wait_for(lambda: re.search(r"http\S+", rig.log("console")))[0]
    bare, token = address.split("?token=")
    with httpx.Client(base_url=bare, trust_env=False) as client:
        for path in ("/", "/status.json", "/models/1", "/docs", "/?token=wrong"):
            assert (client.get(path).status_code, "north" in client.get(path).text) == (401, False)
        client.headers["authorization"] = f"Bearer {token}"
        assert client.post("/").status_code == 405
        assert client.get("/status.json").json()["models"] == status(rig)["models"]
        assert "fedids report" in client.get("/models/2").text
    page, log = visit(address, f"--screenshot={rig.root}/console.png", "--window-size=1000,900")
    assert all(words in page for words in ("4 of 4 sites", "&lt;script&gt;flood", "sends no digests", "new verdicts"))
    assert ("<script" in page, "CONSOLE" in log) == (False, False)


def test_a_rollback_gives_the_earlier_scores_exactly(rig):
    def scores():
        return fedids.load(rig.root / "east/model.fedids").score(rig.root / "east/conn.log")

    second = scores()
    rig.fedids("models", "rollback", "east")
    first = scores()
    assert NEW not in set(first["prediction"])
    assert [(model["version"], model["in_use"], model["pinned"]) for model in models(rig, "east")] == [
        (1, 1, 1),
        (2, 0, 0),
    ]
    wait_for(lambda: "Took up model 1-" in rig.detectors["east"].log.read_text().rpartition("model 2-")[2])

    # Killed at the last moment of a switch, it still has the model that it had.
    dying = "import os, pathlib\nreplace = pathlib.Path.replace\n"
    dying += "pathlib.Path.replace = lambda s, to: os._exit(9) if to.name == 'model.fedids' else replace(s, to)"
    assert subprocess.run([*site_program(dying), "models", "pin", "east", "2"], cwd=rig.root).returncode == 9
    pd.testing.assert_frame_equal(scores(), first, check_exact=True)
    rig.fedids("models", "pin", "east", "2")
    pd.testing.assert_frame_equal(scores(), second, check_exact=True)


def test_a_pinned_site_holds_and_one_that_was_away_catches_up(rig):
    rig.kill("west")
    printed = rig.train("--update", "--patience", "3")
    assert ("east holds the model" in printed, "west is not there" in printed) == (True, True)
    rig.start("west")
    wait_for(lambda: rig.model("west") == rig.model("north") != rig.model("east"))
    rig.fedids("models", "unpin", "east")
    rig.fedids("site", "approve", "east")
    assert rig.model("east") == rig.model("north")


def test_a_candidate_trained_on_flipped_labels_is_refused(rig):
    good = {site: rig.model(site) for site in ("federation", "north", "east", "west")}
    generate(rig.root / "south.conn", 40_000, 0, ["scan", "password"])
    rig.start("south", program=site_program(FLIPPING))
    printed = rig.train(status=1)
    assert all(f"{site} refused the model" in printed for site in ("north", "east"))
    assert all(rig.model(site) == good[site] for site in ("federation", "north", "east"))
    assert models(rig, "north")[-1]["verdict"] == "refused"


def test_sites_without_labels_do_not_hide_those_that_have_them(rig):
    rig.edit_policy("south", "unlabelled = false", "unlabelled = true")
    assert "only 2 sites have labels" in rig.train(status=1)


def test_every_store_refuses_a_newer_format_unchanged(rig):
    for name in ("coordinator", *KNOWN):
        rig.kill(name)
    for file, command in {
        "federation/digests.sqlite": "status federation",
        "east/masks.sqlite": "site run east",
        "east/models.json": "models pin east 1",
        "east/model.threshold.json": "calibrate east/model.fedids east.conn",
        "east/model.baseline.json": "detect east/model.fedids east.conn",
    }.items():
        path = rig.root / file
        if path.suffix == ".json":
            shutil.copy(path, rig.root / "original")
            path.write_text(re.sub(r'"format_version": \d+', '"format_version": 99', path.read_text()))
        else:
            (database := sqlite3.connect(path)).execute("PRAGMA user_version = 99")
            database.close()
        before = path.read_bytes()
        done = subprocess.run([FEDIDS, *command.split()], cwd=rig.root, capture_output=True, text=True, timeout=60)
        assert (done.returncode, "newer release" in done.stderr, path.read_bytes()) == (2, True, before), file
        if path.suffix == ".json":
            shutil.copy(rig.root / "original", path)
