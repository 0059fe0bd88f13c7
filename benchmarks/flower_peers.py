"""Flower's own strategies, on the in-process Grid and on the rows and columns that the federation gets."""

import itertools
import logging

import numpy as np
import torch
import xgboost

from fedids_protocol import transport  # Before Flower itself, to switch its telemetry off.
from fedids_sim.baselines import Pool
from fedids_sim.runtime.federation import site_workers
from fedids_sim.runtime.grid import LocalGrid

# isort: split
from flwr.app import ArrayRecord, MetricRecord
from flwr.serverapp.strategy import FedAvg, FedXgbBagging, FedXgbCyclic

_NETWORK_ROUNDS, _NETWORK_STEPS = 60, 30
_BAGGING_ROUNDS, _CYCLIC_ROUNDS = 20, 96


class WaitingGrid(LocalGrid):
    def send_and_receive(self, messages, *, timeout=None):
        # FedXgbCyclic asks for an evaluation whatever it is told. The test rows are judged once, at the end.
        return self.pull_messages(self.push_messages([m for m in messages if m.metadata.message_type == "train"]))


def run(strategy, pool: Pool, learn, start: ArrayRecord, rounds: int) -> ArrayRecord:
    """`learn(rows, weights, arrays)` gives a site's reply. Rows weigh `count ** -0.5`, as in the federation."""
    weights, apps = np.bincount(pool.classes[pool.is_learnable])[pool.classes] ** -0.5, {}
    weights /= weights[pool.is_learnable].mean()
    for node, rows in enumerate(map(np.flatnonzero, pool.each_site()), transport.COORDINATOR_NODE + 1):

        def reply(message, context, rows=rows):
            arrays = learn(rows, weights[rows], message.content["arrays"])
            content = {"arrays": arrays, "metrics": MetricRecord({"num-examples": len(rows)})}
            return transport.Message(transport.RecordDict(content), reply_to=message)

        apps[node] = transport.ClientApp()
        apps[node].train()(reply)
    logging.getLogger("flwr").setLevel(logging.ERROR)
    with site_workers() as workers:
        return strategy(fraction_evaluate=0).start(WaitingGrid(apps, workers), start, rounds).arrays


def fedavg(pool: Pool):
    inputs, classes = torch.tensor(pool.feature_schema.dense(pool.bin_ids)), torch.tensor(pool.classes)

    def network(arrays=None):
        sizes, layers = (inputs.shape[1], 128, 64, len(pool.names)), []
        for before, after in itertools.pairwise(sizes):
            layers += [torch.nn.Linear(before, after), torch.nn.ReLU()]
        made = torch.nn.Sequential(*layers[:-1])
        made.load_state_dict(arrays.to_torch_state_dict() if arrays else made.state_dict())
        return made

    def learn(rows, weights, arrays):
        own, draws = network(arrays), torch.multinomial(torch.tensor(weights), 128 * _NETWORK_STEPS, replacement=True)
        optimiser = torch.optim.SGD(own.parameters(), lr=0.05, momentum=0.9)
        for batch in torch.tensor(rows)[draws].split(128):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(own(inputs[batch]), classes[batch]).backward()
            optimiser.step()
        return ArrayRecord(own.state_dict())

    torch.manual_seed(pool.seed)
    final = network(run(FedAvg, pool, learn, ArrayRecord(network().state_dict()), _NETWORK_ROUNDS))
    return pool.judged(final(inputs[pool.is_test]).detach().double().numpy())


def trees(pool: Pool, *, in_turn: bool):
    """With one vector-leaf tree a round, because FedXgbBagging loses trees where each class has its own."""
    options = {"objective": "multi:softprob", "num_class": len(pool.names), "multi_strategy": "multi_output_tree"}
    options |= {"max_depth": 8, "eta": 0.2 if in_turn else 0.8 / len(pool.each_site()), "base_score": 0.5, "nthread": 1}
    matrices = {}

    def booster(arrays):
        content = arrays["0"].numpy().tobytes()
        return xgboost.Booster(options, model_file=bytearray(content)) if content else None

    def learn(rows, weights, arrays):
        if rows[0] not in matrices:
            matrices[rows[0]] = xgboost.QuantileDMatrix(
                pool.bin_ids[rows], pool.classes[rows], weight=weights, nthread=1
            )
        grown = xgboost.train(options, matrices[rows[0]], 1, xgb_model=booster(arrays))
        sent = grown if in_turn else grown[grown.num_boosted_rounds() - 1 :]
        return ArrayRecord([np.frombuffer(sent.save_raw("ubj" if in_turn else "json"), np.uint8)])

    strategy, rounds = (FedXgbCyclic, _CYCLIC_ROUNDS) if in_turn else (FedXgbBagging, _BAGGING_ROUNDS)
    final = booster(run(strategy, pool, learn, ArrayRecord([np.zeros(0, np.uint8)]), rounds))
    return pool.judged(final.inplace_predict(pool.bin_ids[pool.is_test], predict_type="margin").astype(float))


PEERS = {
    "FedAvg": fedavg,
    "FedXgbBagging": lambda pool: trees(pool, in_turn=False),
    "FedXgbCyclic": lambda pool: trees(pool, in_turn=True),
}
