import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from fedids.model.thresholds import score_histogram, threshold_for_rate
from fedids_client.engine import cross_entropy
from fedids_protocol.gradients import LossHessian
from fedids_server.engine.lbfgs import L2Penalty, minimise
from fedids_server.engine.stage import ask, by_name, drive


def test_stages_share_round_trips():
    def counting(rounds):
        total = 0
        for trip in range(rounds):
            total += yield from ask(trip)
        return total

    rounds = []
    stages = {"long": counting(3), "empty": counting(0), "short": counting(2)}
    results = drive(by_name(stages), lambda asked: rounds.append(asked) or asked)
    assert (results, rounds) == ({"long": 3, "empty": 0, "short": 1}, [[0, 0], [1, 1], [2]])


def test_summed_gradients_reach_the_pooled_optimum():
    random = np.random.default_rng(0)
    inputs = random.normal(size=(500, 4)) * [1, 10, 0.1, 1]
    classes = (inputs[:, :3] * [1, 0.1, 10] + random.gumbel(size=(500, 3))).argmax(axis=1)

    def sums(weights):
        loss, grad, probs = cross_entropy.loss_and_gradient(inputs @ weights.T, classes, np.ones(500))
        hess_diag = cross_entropy.hess_diag(probs, np.ones(500))
        return LossHessian(loss, grad.T @ inputs, np.array([(inputs.T * hess) @ inputs for hess in hess_diag.T]))

    start = np.zeros((3, 4))
    fitting = minimise(
        lambda weights: weights, start, sums(start), sums(start).hessian, steps=25, penalty=L2Penalty(1.0)
    )
    weights = drive(fitting, lambda asked: [sums(asked[0]).first_order()]).weights
    pooled = LogisticRegression(fit_intercept=False, tol=1e-10, max_iter=5000).fit(inputs, classes)
    np.testing.assert_allclose(weights, pooled.coef_, atol=0.01)


@pytest.mark.parametrize("rows", [100, 500, 2000, 3000, 20_000])
@pytest.mark.parametrize("shape", ["normal", "logistic", "gumbel"])
def test_false_alarms_keep_to_the_budget_however_few_rows_there_are(rows, shape):
    draw = getattr(np.random.default_rng(0), shape)
    new = np.sort(draw(-5, 1, 1_000_000))
    thresholds = [threshold_for_rate(score_histogram(draw(-5, 1, rows)), 0.001) for _ in range(200)]
    rates = 1 - np.searchsorted(new, thresholds) / len(new)
    assert 0.00005 < rates.mean() < 0.00115
    assert rows < 2000 or np.mean(rates > 0.002) < 0.03
