"""Detectors that are trained without labels, on the same benign rows and columns. Each is timed on one core."""

import time

import numpy as np

from cases import sites_of, table_folder
from common import caught_at_1_percent
from fedids.records.concat import concat_records
from fedids_client.dispatch import Site
from fedids_networks.threads import one_thread
from fedids_protocol.settings import Settings
from fedids_sim.runtime.federation import federate

_ROWS = 10_000  # To learn from, and to test on. River takes a minute for many more.


def river_trees(learning, tested):
    from river import anomaly

    low, span = learning.min(axis=0), np.maximum(np.ptp(learning, axis=0), 1e-9)
    model = anomaly.HalfSpaceTrees(n_trees=25, height=8, window_size=len(learning) // 2, seed=0)
    for row in ((learning - low) / span).tolist():
        model.learn_one(dict(enumerate(row)))
    return lambda: np.array(
        [model.score_one(dict(enumerate(row))) for row in ((tested - low) / span).clip(0, 1).tolist()]
    )


def pyod_autoencoder(learning, tested):
    from pyod.models.auto_encoder import AutoEncoder

    model = AutoEncoder(epoch_num=20, batch_size=128, preprocessing=False, verbose=0).fit(learning)
    return lambda: model.decision_function(tested)


def pyod_forest(learning, tested):
    from pyod.models.iforest import IForest

    model = IForest(random_state=0).fit(learning)
    return lambda: model.decision_function(tested)


PEERS = {
    "River half-space trees": river_trees,
    "PyOD autoencoder": pyod_autoencoder,
    "PyOD isolation forest": pyod_forest,
}


def measure(case: str, seed: int) -> dict:
    """The peers are given our ranks and one-hot columns, ready made. Our time includes making them."""
    sites, random = sites_of(case, table_folder(), seed), np.random.default_rng(seed)
    whole, is_test = concat_records([site.records for site in sites]), np.concatenate([site.is_test for site in sites])
    learning = whole.take(random.permutation(np.flatnonzero(~is_test & (whole.labels.classes() == 0)))[:_ROWS])
    tested = whole.take(random.permutation(np.flatnonzero(is_test))[:_ROWS])
    model = federate([Site("site", learning.without_labels(), np.zeros(len(learning), bool))], Settings(seed=seed))[
        0
    ].model
    dense = [
        model.feature_schema.dense(model.feature_schema.encode(part.inputs.columns)) for part in (learning, tested)
    ]
    found = {}
    with one_thread():
        scorers = {"fedids": lambda: model.score(tested.inputs.columns)["score"].to_numpy()}
        for name, score in (scorers | {name: peer(*dense) for name, peer in PEERS.items()}).items():
            if name == "fedids":
                score()  # Its tables are built on first use, as the peers' are in training.
            start = time.process_time()
            scores = score()
            speed = len(tested) / (time.process_time() - start)
            found[name] = {"caught": caught_at_1_percent(scores, tested.labels.classes() > 0), "speed": speed}
    return found
