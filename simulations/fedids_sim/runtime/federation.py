"""Run a whole training in this process, with the real coordinator, sites and secure aggregation."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple, NoReturn

import torch
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from fedids.errors import InputError
from fedids.evaluation.results import Results
from fedids_client.app import client_app, masked_answers
from fedids_client.dispatch import Site
from fedids_networks.threads import one_thread
from fedids_protocol import messages, transport
from fedids_protocol.errors import ProtocolError
from fedids_protocol.secagg.masking import Masker
from fedids_protocol.settings import Settings
from fedids_server.app import train
from fedids_server.checkpoint import Checkpoint
from fedids_server.sites import Sites
from fedids_server.stages.incremental.update import BaseModelState
from fedids_server.training import Listener, Progress, TrainingResult
from fedids_sim.runtime.grid import LocalGrid


class SiteInputError(InputError):
    """A site could not use its data. The message already names the site's files."""


class Federated(NamedTuple):
    """The model with all that the coordinator knows of its training, and the contents of metrics.json."""

    training: TrainingResult
    results: Results


def federate(
    sites: list[Site], settings: Settings, progress: Progress = Listener.progress, earlier: BaseModelState | None = None
) -> Federated:
    """Train a model across these sites.

    Args:
        sites: They keep their state, so that their own rows and figures can be read afterwards.
        settings: The recipe and its settings.
        progress: It is called in each round.
        earlier: A model to update. Without one, the training starts afresh.

    Raises:
        SiteInputError: If a site cannot use its data.
        InputError: If the sites' data, taken together, cannot be trained on.
    """
    nodes = {site.name: node for node, site in enumerate(sites, transport.COORDINATOR_NODE + 1)}
    site_errors: list[Exception] = []
    apps = _client_apps(sites, nodes, site_errors.append)
    unlabelled = [site.name for site in sites if not site.records.labels.distinct]
    start = Checkpoint(cohort=sorted(nodes), unlabelled=unlabelled)
    listener = Listener(progress=progress, notify=_stop)
    try:
        with site_workers() as workers:
            return Federated(*train(LocalGrid(apps, workers), Sites(nodes), settings, start, listener, earlier))
    except ProtocolError as error:
        if not site_errors:
            raise
        # A site hides the cause from the coordinator. Here the user runs the sites too, and may see it.
        cause = min(site_errors, key=str)  # The same one, whichever thread came first.
        if isinstance(cause, InputError):
            raise SiteInputError(str(cause)) from cause
        raise cause from error


@contextmanager
def site_workers() -> Iterator[ThreadPoolExecutor]:
    """Give a thread for each core, and keep the numerical libraries from starting more of their own."""
    with one_thread(), ThreadPoolExecutor(os.cpu_count(), initializer=torch.set_num_threads, initargs=(1,)) as pool:
        yield pool


def _client_apps(
    sites: list[Site], nodes: dict[str, int], on_error: Callable[[Exception], None]
) -> dict[int, transport.ClientApp]:
    """Each site's ClientApp, by node id, with a new key for its masks."""
    keys = {site.name: X25519PrivateKey.generate() for site in sites}
    roster = {name: key.public_key() for name, key in keys.items()}
    apps = {}
    for site in sites:
        answers = partial(masked_answers, site, Masker(site.name, keys[site.name], roster))
        apps[nodes[site.name]] = client_app({messages.TRAIN: answers}, on_error)
    return apps


def _stop(notice: str) -> NoReturn:
    """A real federation goes on without a site whose data is bad. Here that would change the experiment."""
    raise ProtocolError(notice)
