"""Four real sites detect, one of them without labels, while the federation learns a new attack."""

import http.server
import json
import os
import re
import shutil
import sqlite3
import threading
import time
from contextlib import ExitStack, closing
from itertools import product
from pathlib import Path

import httpx
import pandas as pd
import pytest

import fedids
import processes
from browser import needs_chromium, visit
from detector_rig import Running, count, read_alerts, split_log
from federation_rig import Rig
from fedids_sim.synthetic.traffic import generate
from processes import free_port, wait_for
from simulated import trained

SITES = ["north", "east", "south", "west"]
NEW = "<script>flood"


class Webhook(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.posts.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        self.send_response(200)
        self.end_headers()


def flood(rig, site):
    """A day later than the site's training traffic."""
    generate(made := rig.root / "made.conn", 4000, SITES.index(site), ["flood"])
    header, lines = split_log(made)
    detector, before = rig.detectors[site], count(rig.detectors[site].state)
    with (rig.root / site / "conn.log").open("a") as log:
        log.write(header + "".join(f"{int(line[:10]) + 86_400}{line[10:]}" for line in lines))
    detector.await_count(before + 4000)
    return next(line.split("\t")[2] for line in lines if "flood" in line)


def move_to_a_free_port(rig):
    invitation = rig.authority.invitation.model_copy(update={"port": free_port()})
    for name in ("federation", *SITES):
        invitation.write(rig.root / name / "invitation.json")


def mark_a_flood_at_north(rig):
    attacker = flood(rig, "north")
    alerts = json.loads(rig.fedids("alerts", "north/state", "--host", attacker, "--json"))
    large = [alert["id"] for alert in alerts if alert["flows"] > 10]
    rig.fedids("alerts", "mark", "north/state", *large, "--as", NEW, "--new-class")


def pretend_a_quiet_day(rig):
    with closing(sqlite3.connect(rig.folder / "digests.sqlite", timeout=30)) as database, database:
        quiet_day = range(int(time.time() // 60) - 1440, int(time.time() // 60))
        database.executemany("REPLACE INTO watched VALUES (?, ?)", product(quiet_day, ("north", "east", "west")))


@pytest.fixture(scope="module")
def rig(built_once, tmp_path_factory):
    """Still running, after an analyst at north has marked a flood and the others have met one. Tests only read it."""
    root = tmp_path_factory.mktemp("current")
    trained.copy_of(trained.with_an_unlabelled_site, built_once, root)
    with Rig(root) as rig, ExitStack() as stack:
        rig.hook = stack.enter_context(http.server.HTTPServer(("127.0.0.1", 0), Webhook))
        rig.hook.posts, hook = [], f"http://127.0.0.1:{rig.hook.server_port}/"
        threading.Thread(target=rig.hook.serve_forever, daemon=True).start()
        stack.callback(rig.hook.shutdown)
        move_to_a_free_port(rig)
        rig.start("coordinator", "coordinator", rig.folder, "--call-every", "1", "--least-gap", "0", "--webhook", hook)
        rig.detectors, rig.attackers = {}, {}
        for site in SITES:
            rig.start(site)
            (log := root / site / "conn.log").touch()
            detector = Running(log.parent, log.with_name("model.fedids"), log, "--follow")
            rig.detectors[site] = stack.enter_context(detector)

        mark_a_flood_at_north(rig)
        for site in SITES[1:]:
            wait_for(lambda site=site: "Took up model 2-" in rig.detectors[site].log.read_text())
            rig.attackers[site] = flood(rig, site)
        pretend_a_quiet_day(rig)
        wait_for(lambda: notices_of_the_flood(rig))
        yield rig


def notices_of_the_flood(rig):
    return [post for post in rig.hook.posts if post["class"] == NEW]


@pytest.mark.parametrize("site", SITES[1:])
def test_an_attack_that_one_analyst_marks_is_then_named_at_the_others(rig, site):
    assert "Ordering an update: new verdicts at north" in rig.log("coordinator")
    detector, named = rig.detectors[site], (rig.attackers[site], f"FEDIDS {NEW}")
    wait_for(lambda: named in [(a["src_ip"], a["alert"]["signature"]) for a in read_alerts(detector.out)], 10)
    assert (pd.read_csv(detector.scores)["prediction"] == NEW).sum() == pytest.approx(210, abs=40)
    assert json.loads((rig.folder / "trainings/2/metrics.json").read_text())["cost"]["round_trips"] <= 20


def test_digests_come_only_from_sites_that_allow_them_and_raise_a_notice(rig):
    (post,) = notices_of_the_flood(rig)
    assert (post["sites"], "<" in post["text"]) == (["east", "west"], False)
    facts = rig.status()
    assert {count["site"] for count in facts["alerts_by_hour"]} == {"north", "east", "west"}
    assert [site["name"] for site in facts["sites"] if not site["detector"]] == ["south"]
    told = json.dumps([line["open"] for site in SITES for line in rig.audit(site)])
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
        assert client.get("/status.json").json()["models"] == rig.status()["models"]
        assert "fedids report" in client.get("/models/2").text
    page, log = visit(address, f"--screenshot={rig.root}/console.png", "--window-size=1000,900")
    assert all(words in page for words in ("4 of 4 sites", "&lt;script&gt;flood", "sends no digests", "new verdicts"))
    assert ("<script" in page, "CONSOLE" in log) == (False, False)


def die_as_the_model_is_replaced():
    replace = Path.replace
    Path.replace = lambda path, target: os._exit(9) if target.name == "model.fedids" else replace(path, target)


def test_a_rollback_gives_the_earlier_scores_exactly(rig, tmp_path):
    (east := tmp_path / "east").mkdir()
    for pattern in ("*.json", "*.key", "model.fedids", "conn.log"):
        for file in (rig.root / "east").glob(pattern):
            shutil.copy(file, east)
    shutil.copytree(rig.root / "east/models", east / "models")

    def scores():
        return fedids.load(east / "model.fedids").score(east / "conn.log")

    second = scores()
    with Running(east, east / "model.fedids", east / "conn.log", "--follow") as detector:
        rig.fedids("models", "rollback", east)
        wait_for(lambda: "Took up model 1-" in detector.log.read_text())
    first = scores()
    assert (NEW in set(first["prediction"]), NEW in set(second["prediction"])) == (False, True)
    listed = [(model["version"], model["in_use"], model["pinned"]) for model in rig.models(east)]
    assert listed == [(1, True, True), (2, False, False)]

    assert processes.run("models", "pin", east, "2", first=die_as_the_model_is_replaced).returncode == 9
    pd.testing.assert_frame_equal(scores(), first, check_exact=True)
    rig.fedids("models", "pin", east, "2")
    pd.testing.assert_frame_equal(scores(), second, check_exact=True)


@pytest.mark.parametrize(
    ("file", "command"),
    [
        ("federation/digests.sqlite", "status federation"),
        ("east/masks.sqlite", "site run east"),
        ("east/models.json", "models pin east 1"),
        ("east/model.threshold.json", "calibrate east/model.fedids east.conn"),
        ("east/model.baseline.json", "detect east/model.fedids east.conn"),
    ],
)
def test_every_store_refuses_a_newer_format_unchanged(built_once, tmp_path, file, command):
    trained.copy_of(trained.with_an_unlabelled_site, built_once, tmp_path)
    if (path := tmp_path / file).suffix == ".json":
        path.write_text(re.sub(r'"format_version": \d+', '"format_version": 99', path.read_text()))
    else:
        with closing(sqlite3.connect(path)) as database:
            database.execute("PRAGMA user_version = 99")
    before = path.read_bytes()
    done = processes.run(*command.split(), cwd=tmp_path, timeout=60)
    assert (done.returncode, "newer release" in done.stderr, path.read_bytes()) == (2, True, before)
