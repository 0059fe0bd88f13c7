"""One training through the coordinator's and the sites' services, in simulated time."""

from samples import meters
from simulated.federation import SimulatedRig

ONE_SMALL_HEAD = "[heads]\ngenerations = 1\ntrees = 6\nsteps = 3\ndepth = 4\n[members]\nplain_head = {}\n"


def test_three_sites_train_through_a_restart_and_report_their_model(tmp_path):
    with SimulatedRig(tmp_path, ONE_SMALL_HEAD) as rig:
        for seed, site in enumerate(("east", "north", "west")):
            rig.add_site(site, meters(400, seed))
        rig.start_all()
        rig.train_until_frozen("west", "fit_leaves")
        rig.start_site("west")
        printed = rig.finish_training()
        assert ("west has restarted" in printed, printed.count("took the model")) == (True, 3)
        assert {rig.model(site) for site in rig.sites} == {rig.model("federation")}
        rig.assert_no_mask_was_reused()

        rig.pass_time(3)
        facts = rig.status()
        assert (facts["passes"], [site["model_version"] for site in facts["sites"]]) == (True, [1, 1, 1])
