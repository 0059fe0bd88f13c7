from samples import meters
from simulated.federation import SimulatedRig


def test_sixteen_sites_complete_a_training(tmp_path):
    """With more than nine, no site shares masks with all the others."""
    with SimulatedRig(tmp_path) as rig:
        for number in range(16):
            rig.add_site(f"site-{number}", meters(300, number))
        rig.start_all()
        assert rig.train().count("took the model") == 16
        assert {rig.model(site) for site in rig.sites} == {rig.model("federation")}
