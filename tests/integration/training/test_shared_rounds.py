"""Stages that share rounds must be independent of each other."""

from fedids_server.engine import stage
from fedids_server.engine.stage import by_name
from fedids_server.ensemble import members
from fedids_sim.runtime.federation import federate
from samples import TINY, meters, sites_of


def test_the_model_does_not_depend_on_the_order_of_stages_that_share_rounds(tmp_path, monkeypatch):
    def backwards(stages):
        results = yield from by_name(dict(reversed(stages.items())))
        return {name: results[name] for name in stages}

    def model_bytes():
        names = ["plain_head", "encoder_head", "mlp", "autoencoder"]
        settings = TINY.replace(members={name: {} for name in names})
        return federate(sites_of(tmp_path, [meters(200, seed) for seed in range(2)]), settings)[0].model_bytes

    forwards = model_bytes()
    monkeypatch.setattr(stage, "by_name", backwards)
    monkeypatch.setattr(members, "by_name", backwards)
    assert model_bytes() == forwards
