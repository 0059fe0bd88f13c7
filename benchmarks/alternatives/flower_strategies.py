"""Flower's own strategies, on the in-process Grid and on the rows and columns that the federation gets."""

import logging
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
import xgboost

from fedids.evaluation.metrics import ClassificationMetrics
from fedids.types import FloatArray, IntArray
from fedids_protocol import transport  # Before Flower itself, to switch its telemetry off.
from fedids_sim.baselines.pool import Pool, sample_weights
from fedids_sim.runtime.federation import site_workers
from fedids_sim.runtime.grid import LocalGrid

# isort: split
from flwr.app import ArrayRecord, MetricRecord
from flwr.serverapp.strategy import FedAvg, FedXgbBagging, FedXgbCyclic

_NETWORK_ROUNDS = 60
_LOCAL_STEPS = 30
_BATCH_ROWS = 128
_BAGGING_ROUNDS = 20
_CYCLIC_ROUNDS = 96


class _SiteData(NamedTuple):
    node: int
    rows: IntArray  # Its training rows' numbers in the pool.
    sample_weights: FloatArray  # For each of those.


# From a site's data and the shared model, to the site's reply.
_LocalTraining = Callable[[_SiteData, ArrayRecord], ArrayRecord]


class _TrainingOnlyGrid(LocalGrid):
    """FedXgbCyclic asks for an evaluation whatever it is told. The test rows are scored only once, at the end."""

    def send_and_receive(self, messages: Iterable[transport.Message], *, timeout: float | None = None) -> Any:
        for_training = [message for message in messages if message.metadata.message_type == "train"]
        return self.pull_messages(self.push_messages(for_training))


def _run(strategy: Any, pool: Pool, train_locally: _LocalTraining, start: ArrayRecord, rounds: int) -> ArrayRecord:
    """Run a strategy from this first model, and give its last. Rows are weighted as in the federation."""
    weights = np.zeros(len(pool.classes))
    weights[pool.is_training] = sample_weights(pool.classes[pool.is_training])
    apps = {}
    for node, mask in enumerate(pool.site_masks(), transport.COORDINATOR_NODE + 1):
        apps[node] = _client_app(_SiteData(node, np.flatnonzero(mask), weights[mask]), train_locally)
    logging.getLogger("flwr").setLevel(logging.ERROR)
    with site_workers() as workers:
        final: ArrayRecord = strategy(fraction_evaluate=0).start(_TrainingOnlyGrid(apps, workers), start, rounds).arrays
    return final


def _client_app(site: _SiteData, train_locally: _LocalTraining) -> transport.ClientApp:
    app = transport.ClientApp()

    @app.train()
    def reply(message: transport.Message, context: transport.Context) -> transport.Message:
        arrays = train_locally(site, message.content.array_records["arrays"])
        content = transport.RecordDict({"arrays": arrays, "metrics": MetricRecord({"num-examples": len(site.rows)})})
        return transport.Message(content, reply_to=message)

    return app


def fedavg(pool: Pool) -> ClassificationMetrics:
    """FedAvg on an MLP with two hidden layers."""
    inputs = torch.tensor(pool.feature_schema.dense(pool.bin_ids))
    classes = torch.tensor(pool.classes)

    def new_network(arrays: ArrayRecord | None = None) -> torch.nn.Module:
        network = torch.nn.Sequential(
            torch.nn.Linear(inputs.shape[1], 128),
            torch.nn.ReLU(),
            torch.nn.Linear(128, 64),
            torch.nn.ReLU(),
            torch.nn.Linear(64, len(pool.class_names)),
        )
        if arrays:
            network.load_state_dict(arrays.to_torch_state_dict())
        return network

    def train_locally(site: _SiteData, arrays: ArrayRecord) -> ArrayRecord:
        network = new_network(arrays)
        draws = torch.multinomial(torch.tensor(site.sample_weights), _BATCH_ROWS * _LOCAL_STEPS, replacement=True)
        optimiser = torch.optim.SGD(network.parameters(), lr=0.05, momentum=0.9)
        for batch in torch.split(torch.tensor(site.rows)[draws], _BATCH_ROWS):
            optimiser.zero_grad()
            loss = torch.nn.functional.cross_entropy(network(inputs[batch]), classes[batch])
            torch.autograd.backward(loss)
            optimiser.step()
        return ArrayRecord(network.state_dict())

    torch.manual_seed(pool.seed)
    start = ArrayRecord(new_network().state_dict())
    final = new_network(_run(FedAvg, pool, train_locally, start, _NETWORK_ROUNDS))
    return pool.evaluate(final(inputs[torch.tensor(pool.is_test)]).detach().double().numpy())


def federated_xgboost(pool: Pool, *, is_cyclic: bool) -> ClassificationMetrics:
    """FedXgbCyclic or FedXgbBagging.

    A site grows one tree a round, with a vector in each leaf. FedXgbBagging loses trees where each class has its own.
    """
    options = {
        "objective": "multi:softprob",
        "num_class": len(pool.class_names),
        "multi_strategy": "multi_output_tree",
        "max_depth": 8,
        "eta": 0.2 if is_cyclic else 0.8 / len(pool.site_masks()),
        "base_score": 0.5,
        "nthread": 1,
    }
    matrices: dict[int, xgboost.DMatrix] = {}

    def load(arrays: ArrayRecord) -> xgboost.Booster | None:
        serialised = arrays["0"].numpy().tobytes()
        return xgboost.Booster(options, model_file=bytearray(serialised)) if serialised else None

    def train_locally(site: _SiteData, arrays: ArrayRecord) -> ArrayRecord:
        if site.node not in matrices:
            matrices[site.node] = xgboost.QuantileDMatrix(
                pool.bin_ids[site.rows], pool.classes[site.rows], weight=site.sample_weights, nthread=1
            )
        booster = xgboost.train(options, matrices[site.node], num_boost_round=1, xgb_model=load(arrays))
        # FedXgbCyclic passes the whole model on. FedXgbBagging takes only the new tree, and parses it as JSON.
        serialised = booster.save_raw("ubj") if is_cyclic else _last_iteration(booster).save_raw("json")
        return ArrayRecord([np.frombuffer(serialised, np.uint8)])

    no_model = ArrayRecord([np.zeros(0, np.uint8)])
    if is_cyclic:
        final = load(_run(FedXgbCyclic, pool, train_locally, no_model, _CYCLIC_ROUNDS))
    else:
        final = load(_run(FedXgbBagging, pool, train_locally, no_model, _BAGGING_ROUNDS))
    assert final is not None, "every round adds a tree"
    return pool.evaluate(final.inplace_predict(pool.bin_ids[pool.is_test], predict_type="margin").astype(float))


def _last_iteration(booster: xgboost.Booster) -> xgboost.Booster:
    return booster[booster.num_boosted_rounds() - 1 :]


STRATEGIES: dict[str, Callable[[Pool], ClassificationMetrics]] = {
    "FedAvg": fedavg,
    "FedXgbBagging": partial(federated_xgboost, is_cyclic=False),
    "FedXgbCyclic": partial(federated_xgboost, is_cyclic=True),
}
