"""The trained encoders' outputs on a site's rows."""

import numpy as np

from fedids.base import Array
from fedids.ensemble import embedding_codes, readout_inputs
from fedids.network import Network
from fedids_client import softmax
from fedids_client.heads import Head, Leaves
from fedids_client.rows import SiteRows
from fedids_protocol.questions.learning import FitReadout, UseEncoders


class Embeddings:
    """Computed as scoring computes them, so that what is fitted here holds for the model file."""

    def __init__(self, site: SiteRows, question: UseEncoders) -> None:
        self._site = site
        networks = {name: Network(graph) for name, graph in question.graphs.items()}
        self._training, self._validation = (
            {name: network.embed(part.rows) for name, network in networks.items()}
            for part in (site.training, site.validation)
        )

    def head(self) -> Head:
        site = self._site
        training = Leaves(embedding_codes(self._training), site.training)
        return Head(site, training, Leaves(embedding_codes(self._validation), site.validation), [])

    def fit_readout(self, question: FitReadout) -> list[Array]:
        site = self._site
        training = readout_inputs(self._training[question.member], question.weights)
        logits = training @ question.weights.T
        loss, slopes, chances = softmax.loss_and_slopes(logits, site.training.classes, site.training.shares)
        answer = [np.array([loss]), slopes.T @ training]
        if question.with_curvature:
            bends = softmax.bends(chances, site.training.shares)
            answer.append(np.array([(training.T * bend) @ training for bend in bends.T]))
        return answer
