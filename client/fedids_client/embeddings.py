"""The trained encoders' outputs on a site's rows."""

import numpy as np

from fedids.base import Array
from fedids.ensemble import embedding_codes
from fedids.network import Network
from fedids_client import softmax
from fedids_client.heads import Head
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
        training = embedding_codes(self._training)
        return Head(self._site, training, embedding_codes(self._validation), (training, self._site.training))

    def fit_readout(self, question: FitReadout) -> list[Array]:
        site, weights = self._site, question.weights
        training, validation = (
            np.pad(part[question.member], ((0, 0), (0, 1)), constant_values=1)
            for part in (self._training, self._validation)
        )
        loss, slopes, chances = softmax.loss_and_slopes(
            training @ weights.T, site.training.classes, site.training.shares
        )
        losses = np.array([loss, softmax.loss(validation @ weights.T, site.validation.classes, site.validation.shares)])
        answer = [losses, slopes.T @ training]
        if question.with_curvature:
            bends = softmax.bends(chances, site.training.shares)
            answer.append(np.array([(training.T * bend) @ training for bend in bends.T]))
        return answer
