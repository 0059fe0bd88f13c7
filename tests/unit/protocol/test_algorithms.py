"""Each of these would fail on something that only looks like the algorithm."""

import itertools
import math

import numpy as np
import pytest
import torch

from fedids.features.binning import NumberColumn
from fedids.features.schema import HORIZON, WINDOW, FeatureSchema
from fedids.model.fusion import Fusion
from fedids_networks import ENCODERS
from fedids_protocol.settings import Settings
from fedids_server.stages.adaboost import pick_learners
from fedids_server.stages.incremental.pruning import tree_merits

SPACE = FeatureSchema(columns=[NumberColumn(name=name, edges=[0]) for name in "abc"])


@pytest.fixture(autouse=True)
def seeded_torch():
    torch.manual_seed(0)


@pytest.mark.parametrize("layers", [1, 2, 3])
def test_gdcc_sees_as_far_back_as_its_dilations_say_and_never_ahead(layers):
    network, inputs = ENCODERS["gdcc"](SPACE, 2, layers=layers), torch.randn(1, 12, 3, requires_grad=True)
    (grad,) = torch.autograd.grad(network.states(inputs)[0, 9].sum(), inputs)
    assert grad[0].abs().sum(dim=1).nonzero().ravel().tolist() == list(range(10 - 2**layers, 10))


def test_gdcc_forecasts_without_the_records_that_it_forecasts():
    network, inputs = ENCODERS["gdcc"](SPACE, 2), torch.randn(1, WINDOW, 3, requires_grad=True)
    (grad,) = torch.autograd.grad(network(inputs)[0, -HORIZON * 3 :].sum(), inputs)
    assert grad[0].abs().sum(dim=1).nonzero().ravel().tolist() == list(range(WINDOW - HORIZON))


def test_the_vote_follows_its_truth_table():
    members = Settings(recipe="hybrid-vote").members
    trees, *anomaly_detectors = (
        members[name].weight for name in ("lightgbm", "isolation_forest", "autoencoder", "benign_lstm")
    )
    vote = Fusion(
        rule="vote", weights=[trees], anomaly_weights=anomaly_detectors, anomaly_levels=[0] * 3, offsets=[0] * 3
    )
    votes = np.array(list(itertools.product([0, 1], repeat=4)))
    opinion = np.log(np.where(votes[:, :1], [0.2, 0.3, 0.5], [0.9, 0.03, 0.07]))
    said = vote.fuse([opinion], votes[:, 1:].T - 0.5).argmax(axis=1)
    alarms = {"".join(map(str, row)) for row in votes[said > 0]}
    assert alarms == {"0011", "0101", "0111", "1001", "1010", "1011", "1101", "1110", "1111"}
    assert set(said) == {0, 2}


def test_adaboosts_learner_weights_match_a_worked_example():
    """Ten rows, and two cuts. The first errs on 2 of them. Those then weigh 1/4 each and the others 1/16, and the
    second errs on 3 of the others.
    """
    others, own = [2, 1, 2, 0], [0, 1, 1, 3]  # By what the cuts say: neither, the first, the second, both.
    others, own = np.array([others, own]) / 10
    picked = pick_learners(others, own, learners=2, rate=1)
    np.testing.assert_allclose([*picked.votes, picked.bias], [math.log(8 / 2) / 2, math.log(13 / 3) / 2, 0])
    assert picked.total_weight == pytest.approx(2 * math.sqrt(0.2 * 0.8) * 2 * math.sqrt(3 * 13) / 16)
    assert pick_learners(others, own, learners=1, rate=0.5).votes[0] == pytest.approx(math.log(4) / 4)


def test_the_neural_trees_leaf_probabilities_sum_to_one():
    tree, inputs = ENCODERS["neural_tree"](SPACE, 4, depth=3), 3 * torch.randn(50, 3)
    reach = tree.leaf_probs(inputs).detach()
    assert reach.shape == (50, 8)
    assert reach.std(dim=0).min() > 0.005, "rows take different ways"
    np.testing.assert_allclose(reach.sum(dim=1), 1, atol=1e-5)
    np.testing.assert_allclose(tree.hidden(inputs).detach().exp().sum(dim=1), 1, atol=1e-5)


def test_a_tree_that_gets_attacks_wrong_weighs_less_than_one_that_gets_as_many_benign_rows_wrong():
    right, wrong = np.array([[1.0, -1], [-1, 1]]), np.array([[-1.0, 1], [1, -1]])
    values = np.vstack([right, [wrong[0], right[1]], [right[0], wrong[1]]])
    merits = tree_merits(values, np.repeat([0, 1, 2], 2), np.tile(np.eye(2), (3, 1)), penalty=0.8)
    assert merits.mean() == pytest.approx(1)
    assert merits[0] > merits[1] == pytest.approx(merits[2] / 0.8)
