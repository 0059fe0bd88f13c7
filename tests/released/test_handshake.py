"""fedids 0.1.0, which has no protocol number, meets today's code on either side of a real connection."""

import json
import shutil

from federation_rig import Rig
from fedids_protocol import version
from processes import free_port
from samples import meters


def test_whichever_side_is_on_the_first_release_is_named_and_joins_once_it_has_upgraded(tmp_path, released):
    def old_fedids(command):
        return released.run(*command.split(), cwd=tmp_path)

    def old_status(folder):
        return json.loads(old_fedids(f"status {folder} --json"))

    def connected(status):
        return [site["name"] for site in status["sites"] if site["connected"]]

    on_old_code = {"server": released.server, "first": ""}
    with Rig(tmp_path) as rig:
        shutil.rmtree(rig.folder)
        old_fedids(f"federation init federation --host 127.0.0.1 --port {free_port()}")
        meters(300).to_csv(tmp_path / "meters.csv", index=False)
        for site in ("early", "late"):
            old_fedids(f"site init {site} --invitation federation/invitation.json --data meters.csv")
            old_fedids(f"federation admit federation {site}/request.json")
        rig.start("coordinator", **on_old_code)
        rig.start("late", **on_old_code)
        rig.start("early")

        rig.await_log("early", "the coordinator must upgrade fedids")
        rig.wait_for(lambda: "the coordinator must upgrade fedids" in rig.status("early")["connection"])
        # The old coordinator must not take it for present, or a training would wait for its answers.
        assert rig.wait_for(lambda: connected(old_status("federation"))) == ["late"]

        rig.start("coordinator")
        rig.await_log("early", "Connected to")
        advice = version.upgrade_advice(site=frozenset(), coordinator=version.spoken())
        assert advice.startswith("the site must upgrade fedids")
        rig.await_log("late", advice)
        rig.wait_for(lambda: advice in old_status("late")["connection"])
        rig.wait_for(lambda: [site.get("problem") for site in rig.status()["sites"]] == [None, advice])
        assert connected(rig.status()) == ["early"]
        assert f"late cannot take part, because {advice}" in rig.train(status=1)  # One site is too few.

        rig.start("late")
        rig.wait_for(lambda: connected(rig.status()) == ["early", "late"])
