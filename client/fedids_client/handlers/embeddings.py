"""The trained encoders' outputs on a site's rows."""

import numpy as np

from fedids.model.ensemble import embedding_bins, readout_inputs
from fedids.model.onnx_network import Network
from fedids.types import Array
from fedids_client.data.splits import SiteRows
from fedids_client.handlers import cross_entropy
from fedids_client.handlers.gbdt.leaves import GbdtHandler, Leaves
from fedids_protocol.queries.neural import FitReadout, UseEncoders


class Embeddings:
    """Computed as scoring computes them, so that what is fitted here holds for the model file."""

    def __init__(self, site: SiteRows, query: UseEncoders) -> None:
        self._site = site
        networks = {name: Network(graph) for name, graph in query.graphs.items()}
        self._training, self._validation = (
            {name: network.embed(part.rows) for name, network in networks.items()}
            for part in (site.training, site.validation)
        )

    def gbdt_member(self) -> GbdtHandler:
        site = self._site
        training = Leaves(embedding_bins(self._training), site.training)
        return GbdtHandler(site, training, Leaves(embedding_bins(self._validation), site.validation), [])

    def fit_readout(self, query: FitReadout) -> list[Array]:
        site = self._site
        training = readout_inputs(self._training[query.member], query.weights)
        logits = training @ query.weights.T
        loss, grad, probs = cross_entropy.loss_and_grad(logits, site.training.classes, site.training.sample_weight)
        answer = [np.array([loss]), grad.T @ training]
        if query.with_hessian:
            hess_diag = cross_entropy.hess_diag(probs, site.training.sample_weight)
            answer.append(np.array([(training.T * hess) @ training for hess in hess_diag.T]))
        return answer
