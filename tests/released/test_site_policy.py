"""A site that the released code set up shares no more after the upgrade than before it."""

from pathlib import Path

import numpy as np

from detector_rig import detect
from fedids_certs.authority import Authority
from fedids_certs.site import SiteIdentity
from fedids_client.policy.site_data import read_training_records
from fedids_client.policy.site_policy import Policy
from fedids_client.service.message_handler import SiteMessageHandler
from fedids_detect.alerts import verdicts
from fedids_detect.state.store import Store
from fedids_protocol import messages
from samples import meters
from sharing_rig import NOTE, PLANT, adopt, changes, class_names, counted, edit, table


def hello(authority):
    authority.admit(PLANT / "request.json")
    return messages.pack(messages.Hello(run="run", roster=authority.sign(authority.roster()).model_dump_json()))


def test_a_released_site_keeps_its_policy_and_its_old_verdicts_stay_home(run, released, model_path, table_run):
    authority = Authority.create(Path("federation"), "127.0.0.1", 1)
    table(Zone=["gandalf", "frodo"]).replace({"Spoof": "Stuxnet", "Normal": "stable"}).to_csv("rows.csv", index=False)
    released.run(
        *["site", "init", "plant", "--invitation", "federation/invitation.json", "--data", "rows.csv"],
        "--benign",
        "stable",
    )
    edit("min_sites = 3", "min_sites = 4  # Agreed with legal.")
    before = (PLANT / "site.toml").read_text()
    adopt(table_run.model_bytes, authority)
    meters(900, seed=3).assign(Zone="frodo").to_json("live", orient="records", lines=True)
    detect(model_path, Path("live"), PLANT, state=PLANT)
    store = Store(PLANT)

    for verdict, expected in ((NOTE, {"unnamed attack"}), ("bengin", set()), ("stable", set()), ("Spoof", {"Spoof"})):
        verdicts.mark(store, [1], verdict)
        records, is_marked = read_training_records(PLANT, Policy.read(PLANT))
        marked = records.labels.take(np.flatnonzero(is_marked)).distinct
        assert {label.spelling for label in marked if label.is_attack} == expected
    verdicts.mark(store, [1], "none")

    SiteMessageHandler(PLANT, SiteIdentity(PLANT), 10**6).handlers()[messages.HELLO](hello(authority))
    assert (PLANT / "site.toml").read_text().startswith(before.replace("format_version = 1", "format_version = 2"))
    assert changes()[0]["cause"] == "site.toml was migrated"
    # What its model does not hold has never left, and so waits for approval.
    assert (class_names(), counted("zone", ["gandalf"])) == ({"stable", "Flood", "attack"}, [])
    assert counted("proto", ["udp"]) == ["udp"]
