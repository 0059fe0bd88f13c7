"""What a federation keeps through lost logs, bad data, refusals, crashes and backups. The tests run in order."""

import json
import shutil
import subprocess

import numpy as np
import pytest

import fedids
from detector_rig import split_log
from federation_rig import FEDIDS, Rig, site_program, wait_for
from fedids_sim.synthetic.traffic import generate

ATTACKS = {"east": ["scan"], "north": ["scan", "flood"], "south": ["scan"], "west": ["scan", "password"]}
ONE_HEAD = "[heads]\ngenerations = 2\ntrees = 9\nsteps = 6\ndepth = 5\n[members]\nplain_head = {}\n"
# While the file `refuse` exists, west finds fault with any model. It dies at the question that the file `die` names.
WEST = """
import os, pathlib
from fedids_client.service import audit, trial
setbacks, record, die = trial.Trial.setbacks, audit.record, pathlib.Path("die")
fault = [trial.Setback("fewer attacks raise an alert", "")]
trial.Trial.setbacks = lambda *given: fault if os.path.exists("refuse") else setbacks(*given)
def dying(folder, kind, asked, *rest):
    if die.exists() and (die.read_text() == kind or die.read_bytes() in asked):
        die.unlink()
        os._exit(9)
    record(folder, kind, asked, *rest)
audit.record = dying
"""


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("continuity")) as rig:
        (rig.root / "quick.toml").write_text(ONE_HEAD)
        for seed, (site, attacks) in enumerate(ATTACKS.items()):
            (rig.root / f"{site}-logs").mkdir()
            generate(rig.root / f"{site}-logs/conn.1.log", 4000, seed, attacks)
            rig.add_site(site, files=[f"../{site}-logs"])
            start_site(rig, site)
        generate(rig.root / "unseen.log", 8000, 9, ["flood", "password"])
        start_coordinator(rig)
        rig.train()
        yield rig


def start_site(rig, site):
    rig.start(site, program=site_program(WEST if site == "west" else ""))


def start_coordinator(rig, *flags):
    rig.start("coordinator", "coordinator", rig.folder, "--call-every", "0.5", *(flags or ["--no-on-digests"]))
    rig.await_log("coordinator", "Listening")


def status(rig, name="federation"):
    done = subprocess.run([FEDIDS, "status", name, "--json", "--check"], cwd=rig.root, capture_output=True)
    return json.loads(done.stdout) | {"passes": done.returncode == 0}


def as_coordinator_sees(rig, site):
    return next(facts for facts in status(rig)["sites"] if facts["name"] == site)


def model(rig, name="east"):
    return fedids.load(rig.root / name / "model.fedids")


def last_kind(rig):
    return json.loads(rig.fedids("models", "federation", "--json"))[-1]["kind"]


def assert_east_catches(rig, attack):
    """East has never seen it. The flows are in no site's logs."""
    labels = np.array([line.split("\t")[-1].strip() for line in split_log(rig.root / "unseen.log")[1]])
    scores = model(rig).score(rig.root / "unseen.log")
    assert (scores["alert"] & (scores["prediction"] == attack))[labels == attack].mean() > 0.9
    assert scores["alert"][labels == "-"].mean() < 0.02


def await_one_model(rig):
    wait_for(lambda: {rig.model(site) for site in ATTACKS} == {rig.model("federation")})


def test_a_class_outlives_its_log_in_a_full_training(rig):
    header, lines = split_log(old := rig.root / "north-logs/conn.1.log")
    later = [f"{int(line[:10]) + 31 * 86_400}{line[10:]}" for line in lines if "flood" not in line]
    old.with_name("conn.2.log").write_text(header + "".join(later))
    old.unlink()
    rig.train()
    assert_east_catches(rig, "flood")
    assert (last_kind(rig), "'flood', 'scan' from earlier logs are kept" in rig.log("north")) == ("training", True)


def test_a_class_that_leaves_with_its_site_in_a_training_is_kept_by_an_update(rig):
    (rig.root / "die").write_text("fit_leaves")
    printed = rig.train("--patience", "5")
    assert "too few rows of 'password' to learn it again, so this is an update" in printed
    assert_east_catches(rig, "password")


def test_a_class_of_an_absent_site_is_kept_and_the_figures_say_that_they_lack_it(rig):
    printed = " ".join(rig.train("--patience", "5").split())
    assert (last_kind(rig), "No site had rows of 'password'" in printed) == ("update", True)
    assert_east_catches(rig, "password")
    printed = rig.train("--patience", "5", "--strategy", "fedavg", status=2)
    assert "the new model would forget 'password'" in printed
    start_site(rig, "west")
    await_one_model(rig)


def test_a_class_is_dropped_on_purpose_and_stays_away(rig):
    assert "the model has no attack class 'flod'" in rig.train("--forget", "flod", status=2)
    assert "Dropped on purpose: 'Flood'" in rig.train("--forget", "Flood")
    rig.train()
    assert (last_kind(rig), model(rig).classes[1:]) == ("training", ["password", "scan"])


def test_a_site_whose_data_has_gone_says_so_and_the_others_train(rig):
    assert status(rig, "south")["passes"]
    (rig.root / "south-logs").rename(rig.root / "elsewhere")
    facts = status(rig, "south")
    assert not facts["passes"]
    assert "south-logs: no such file" in facts["problem"]
    wait_for(lambda: "its data or its policy cannot be used" in str(as_coordinator_sees(rig, "south")["problem"]))

    assert "Training with east, north, west" in rig.train("--update")
    assert rig.model("south") != rig.model("east") == rig.model("federation")
    (rig.root / "elsewhere").rename(rig.root / "south-logs")
    await_one_model(rig)
    assert status(rig, "south")["passes"]


def test_a_site_that_refuses_an_update_says_so_and_gets_a_full_training(rig):
    (rig.root / "refuse").touch()
    assert "is the federation's, but west did not take it" in rig.train("--update", status=1)
    (rig.root / "refuse").unlink()
    facts, number = status(rig), model(rig).number
    assert (facts["training"]["state"], facts["models"][0]["refused_by"]) == ("done", ["west"])
    wait_for(lambda: f"it refused model {number}" in str(status(rig, "west")["problem"]))
    assert not status(rig, "west")["passes"]

    start_coordinator(rig, "--least-gap", "0")
    rig.await_log("coordinator", "Ordering a training: west refused an update")
    wait_for(lambda: model(rig, "federation").number == number + 1)
    await_one_model(rig)
    assert last_kind(rig) == "training"


def test_a_person_can_take_a_model_that_the_site_refused(rig):
    (rig.root / "refuse").touch()
    rig.train(status=1)
    (rig.root / "refuse").unlink()
    rig.fedids("models", "use", "west", str(number := model(rig).number))
    assert (rig.model("west"), status(rig, "west")["passes"]) == (rig.model("east"), True)
    assert model(rig, "west").sha256 in (rig.root / "west/model.threshold.json").read_text()
    wait_for(lambda: status(rig)["models"][0]["refused_by"] == [])
    assert status(rig)["model_version"] == number


def test_a_model_that_a_site_took_before_a_crash_stays_the_only_one_with_its_number(rig):
    (rig.root / "die").write_text("train.offer")
    rig.start_training("--update", "--patience", "10")
    rig.processes["west"].wait(120)
    start_coordinator(rig)
    rig.finish_training()
    assert rig.model("west") == rig.model("east") == rig.model("federation")
    start_site(rig, "west")
    rig.await_log("west", "Connected")


def test_a_coordinator_restored_from_its_folder_passes_the_numbers_that_it_lost(rig):
    shutil.copytree(rig.folder, rig.root / "backup")
    for _ in range(2):
        rig.train("--update")
    lost = model(rig).number
    rig.kill("coordinator")
    shutil.rmtree(rig.folder)
    (rig.root / "backup").rename(rig.folder)
    start_coordinator(rig)
    wait_for(lambda: "a model that this coordinator lacks" in str(as_coordinator_sees(rig, "east")["problem"]))
    assert f"so this one is {lost + 1}" in rig.train()
    assert [model(rig, name).number for name in ("federation", *ATTACKS)] == [lost + 1] * 5


def test_a_coordinator_restored_from_its_key_alone_forgets_no_class(rig):
    lost = model(rig).number
    rig.kill("coordinator")
    rig.folder.rename(rig.root / "burnt")
    rig.folder.mkdir()
    shutil.copy(rig.root / "burnt/authority.key", rig.folder)
    rig.fedids("federation", "init", "federation", "--host", "127.0.0.1", "--port", str(rig.authority.invitation.port))
    for site in ("east", "north", "south"):
        rig.fedids("federation", "admit", "federation", f"{site}/request.json")
    start_coordinator(rig)
    assert "the new model would forget 'password'" in rig.train(status=2)
    rig.fedids("federation", "admit", "federation", "west/request.json")
    rig.train()
    assert (model(rig).number, rig.model("west")) == (lost + 2, rig.model("federation"))
    assert_east_catches(rig, "password")


def test_a_site_whose_model_file_has_gone_gets_it_again(rig):
    (rig.root / "north/model.fedids").unlink()
    wait_for((rig.root / "north/model.fedids").exists)
    assert rig.model("north") == rig.model("federation")
