"""Every network in ENCODERS joins these tests."""

import numpy as np
import pytest
import torch

from fedids.network import Network
from fedids.records import Choices
from fedids_protocol.members import ENCODERS
from fedids_protocol.questions.learning import Begin
from fedids_protocol.settings import NetworkSettings
from fedids_server.stage import ask
from fedids_server.stages import networks
from fedids_server.stages.survey import survey
from fedids_sim.sites import make_sites
from samples import QUICK, in_the_clear


@pytest.fixture(scope="module")
def sites(flow_files):
    sites = make_sites(flow_files, Choices(), None, None, test_share=0, seed=0)
    in_the_clear(ask(Begin(plan=in_the_clear(survey(), sites).plan, settings=QUICK)), sites)
    return sites


@pytest.mark.parametrize("member", ENCODERS)
def test_onnx_computes_what_torch_does(sites, member):
    plan, rows = sites[0].rows.plan, sites[0].rows.validation.rows
    encoder = ENCODERS[member](plan.space, len(plan.classes))
    expected = encoder(torch.tensor(rows.windows() if encoder.reads_history else rows.dense())).detach()
    np.testing.assert_allclose(Network(networks.as_onnx(encoder)).embed(rows), expected, atol=1e-4)


@pytest.mark.parametrize("strategy", ["balanced", "fedavg", "fedprox"])
@pytest.mark.parametrize("member", ENCODERS)
def test_it_learns_across_sites_that_lack_classes(sites, member, strategy):
    settings = QUICK.model_copy(update={"strategy": strategy, "networks": NetworkSettings(rounds=15, local_steps=10)})
    losses = in_the_clear(networks.average_network(member, sites[0].rows.plan, settings), sites).losses
    assert losses[-1] < 0.6 * losses[0]


def test_fedprox_holds_the_sites_near_the_global_network(sites):
    def last_loss(strategy):
        held = QUICK.networks.model_copy(update={"proximal": 100})
        settings = QUICK.model_copy(update={"strategy": strategy, "networks": held})
        return in_the_clear(networks.average_network("autoencoder", sites[0].rows.plan, settings), sites).losses[-1]

    assert last_loss("fedprox") > 1.5 * last_loss("fedavg")
