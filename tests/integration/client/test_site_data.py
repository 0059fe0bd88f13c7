"""What a site's status says of its data, and the attacks that it keeps from earlier logs. No site is running."""

import json
import shutil
from collections import Counter
from pathlib import Path

import pytest

from detector_rig import split_log
from fedids import InputError
from fedids.model import model_file
from fedids_certs.authority import Authority
from fedids_certs.invitation import Release
from fedids_client.policy.site_data import read_training_records
from fedids_client.policy.site_policy import Policy
from fedids_client.service import readiness
from fedids_client.state import kept_attacks
from fedids_sim.synthetic.traffic import generate
from samples import meters

INCIDENTS = "host,from,to,class\n{host},2023-11-14T00:00Z,2023-11-16T00:00Z,intrusion\n"
SITE = Path("plant")


@pytest.fixture
def join(run, tmp_path):
    def join(flags):
        authority = Authority.create(tmp_path / "federation", "127.0.0.1", 1)
        status, _, errors = run(f"site init plant --invitation federation/invitation.json {flags}")
        assert status == 0, errors
        readiness.DataWatch(SITE).check()  # As a running site does.
        return authority

    return join


@pytest.fixture
def problem(run):
    return lambda: json.loads(run("status plant --json")[1])["problem"]


@pytest.fixture
def logs(run):
    Path("logs").mkdir()
    generate(log := Path("logs/conn.log"), 2000, 0, ["scan", "flood"])
    Path("incidents.csv").write_text(INCIDENTS.format(host=split_log(log)[1][0].split("\t")[2]))
    return log


def rewrite(log, days_later=0, without="nothing"):
    header, lines = split_log(log)
    kept = [f"{int(line[:10]) + days_later * 86_400}{line[10:]}" for line in lines if without not in line]
    log.write_text(header + "".join(kept))


def edit_policy(old, new):
    text = (SITE / "site.toml").read_text()
    assert old in text
    (SITE / "site.toml").write_text(text.replace(old, new))


@pytest.mark.parametrize(
    ("spoil", "cause", "needs_a_reading"),
    [
        (lambda: shutil.rmtree("logs"), "logs: no such file", False),
        (lambda: Path("logs/conn.log").unlink(), "logs: ", False),
        (lambda: Path("incidents.csv").unlink(), "incidents.csv", False),
        (
            lambda: Path("incidents.csv").write_text("host,from,to,class\n10.0.0.1,soon,later,x\n"),
            "incidents.csv",
            False,
        ),
        (lambda: edit_policy("days = ", "dais = "), "dais", False),
        (lambda: Path("logs/conn.log").write_bytes(b""), "logs", True),
        (lambda: Path("incidents.csv").write_text(INCIDENTS.format(host="192.0.2.1")), "no incident in", True),
    ],
)
def test_status_names_what_a_training_would_stumble_over(
    join, logs, problem, monkeypatch, spoil, cause, needs_a_reading
):
    join("--data logs --incidents incidents.csv")
    assert problem() is None
    spoil()
    assert cause in problem()

    monkeypatch.setattr(readiness, "_QUICK_S", 0)  # As at a site with much data.
    if needs_a_reading:
        readiness.DataWatch(SITE).check()
    assert cause in problem()


def test_incidents_whose_logs_have_aged_out_are_no_problem(join, logs, problem):
    join("--data logs --incidents incidents.csv")
    rewrite(logs, days_later=31)
    assert problem() is None


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda table: table.drop(columns="Packets"), "'packets'"),
        (lambda table: table.assign(Volts="high"), "'volts'"),
        (
            lambda table: edit_policy("benign = []", 'benign = ["normal", "spoof"]') or table,
            "whether 'Spoof' is benign",
        ),
    ],
)
def test_status_names_rows_that_no_longer_fit_the_model(join, problem, table_run, change, cause):
    meters(300).to_csv("meters.csv", index=False)
    authority = join("--data meters.csv")
    release = Release(version=4, manifest_sha256=model_file.manifest_sha256(table_run.model_bytes))
    signed = model_file.with_signature(table_run.model_bytes, authority.sign(release).model_dump_json())
    (SITE / "model.fedids").write_bytes(signed)
    assert problem() is None
    change(meters(300)).to_csv("meters.csv", index=False)
    assert ("does not fit model 4" in problem(), cause in problem()) == (True, True), problem()


def rows_after_a_training():
    records, is_marked = read_training_records(SITE, Policy.read(SITE))
    kept_attacks.save_latest(SITE, records, is_marked)
    return Counter(records.labels.distinct[at].spelling for at in records.labels.index)


def test_kept_attacks_count_once_and_only_when_their_log_has_gone(join, logs):
    written = Counter(line.split()[-1] for line in split_log(logs)[1])
    join("--data logs")
    for _ in range(2):
        assert rows_after_a_training()["flood"] == written["flood"] > 50
    rewrite(logs, days_later=31, without="flood")
    for _ in range(2):
        rows = rows_after_a_training()
        assert (rows["flood"], rows["scan"]) == (written["flood"], 2 * written["scan"])


def test_a_label_that_is_corrected_in_a_log_is_not_kept(join, logs):
    join("--data logs")
    rows_after_a_training()
    logs.write_text(logs.read_text().replace("Malicious\tflood", "Benign\t-"))
    assert "flood" not in rows_after_a_training()
    rewrite(logs, days_later=31)
    assert "flood" not in rows_after_a_training()


def test_only_so_many_flows_of_a_class_are_kept_and_a_damaged_file_is_named(join, logs, monkeypatch):
    monkeypatch.setattr(kept_attacks, "MAX_ROWS", 20)
    join("--data logs")
    rows_after_a_training()
    rewrite(logs, days_later=31, without="Malicious")
    rows = rows_after_a_training()
    assert (rows["flood"], rows["scan"]) == (20, 20)
    (SITE / "attacks.arrow").write_bytes((SITE / "attacks.arrow").read_bytes()[:-300])
    with pytest.raises(InputError, match=r"attacks\.arrow: it is damaged"):
        rows_after_a_training()
