from federation_rig import Rig
from samples import meters


def test_sixteen_sites_complete_a_training(tmp_path):
    """With more than nine, no site shares masks with all the others."""
    sites = [f"site-{number}" for number in range(16)]
    with Rig(tmp_path) as rig:
        for number, site in enumerate(sites):
            rig.add_site(site, meters(300, number))
        for name in ("coordinator", *sites):
            rig.start(name)
        printed = rig.train("--patience", "280")
        assert printed.count("took the model") == 16
        assert {rig.model(site) for site in sites} == {rig.model("federation")}
