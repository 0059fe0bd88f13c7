"""A site's part in training the networks and refitting their readouts."""

import numpy as np

from fedids_client.engine import cross_entropy
from fedids_client.engine.routing import Handlers
from fedids_client.engine.site_state import SiteState
from fedids_client.handlers.neural.embeddings import Embeddings
from fedids_client.handlers.neural.trainer import NetworkTrainer
from fedids_protocol.gradients import LossGradient, LossHessian
from fedids_protocol.queries.neural import FitReadout, NetworkUpdate, StartReadoutFit, TrainNetwork, UseEncoders
from fedids_protocol.query import NoAnswer

HANDLERS = Handlers()


@HANDLERS.register(TrainNetwork)
def train_network(site: SiteState, query: TrainNetwork) -> NetworkUpdate:
    """Train locally for one network round."""
    if query.round == 0:
        site.keep(NetworkTrainer(query.member, site.require_rows()), query.member)
    return site.require(NetworkTrainer, query.member).train(query)


@HANDLERS.register(UseEncoders)
def use_encoders(site: SiteState, query: UseEncoders) -> NoAnswer:
    """Embed the rows. The networks are trained, so their optimisers are no longer needed."""
    site.release(NetworkTrainer)
    site.keep(Embeddings(site.require_rows(), query.graphs))
    return NoAnswer()


@HANDLERS.register(StartReadoutFit)
def start_readout_fit(site: SiteState, query: StartReadoutFit) -> LossHessian:
    """The loss, the gradient, and each class's block of the Hessian."""
    fit = site.require(Embeddings).try_readout(query.member, query.weights)
    hess_diag = cross_entropy.hess_diag(fit.probs, site.require_rows().training.sample_weight)
    blocks = [(fit.inputs.T * of_class) @ fit.inputs for of_class in hess_diag.T]
    return LossHessian(fit.loss, fit.gradient, np.array(blocks))


@HANDLERS.register(FitReadout)
def fit_readout(site: SiteState, query: FitReadout) -> LossGradient:
    """The loss and the gradient."""
    fit = site.require(Embeddings).try_readout(query.member, query.weights)
    return LossGradient(fit.loss, fit.gradient)
