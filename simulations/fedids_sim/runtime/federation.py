"""The real ServerApp and ClientApps, masks included, run in this process."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import torch
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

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
from fedids_server.rounds import Sites
from fedids_server.stages.incremental.update import BaseModelState
from fedids_server.training import Listener, Progress, TrainingResult
from fedids_sim.runtime.grid import LocalGrid


def federate(
    sites: list[Site], settings: Settings, progress: Progress = Listener.progress, earlier: BaseModelState | None = None
) -> tuple[TrainingResult, Results]:
    keys = {site.name: X25519PrivateKey.generate() for site in sites}
    roster = {name: key.public_key() for name, key in keys.items()}
    nodes = {site.name: node for node, site in enumerate(sites, transport.COORDINATOR_NODE + 1)}
    refusals: list[Exception] = []
    apps = {}
    for site in sites:
        answers = partial(masked_answers, site, Masker(site.name, keys[site.name], roster))
        apps[nodes[site.name]] = client_app({messages.TRAIN: answers}, refusals.append)
    unlabelled = [site.name for site in sites if not site.records.labels.distinct]
    start = Checkpoint(cohort=sorted(nodes), unlabelled=unlabelled)

    def stop(line: str) -> None:
        """A real federation goes on without a site whose data is bad. Here that would change the experiment."""
        raise ProtocolError(line)

    try:
        with site_workers() as workers:
            return train(LocalGrid(apps, workers), Sites(nodes), settings, start, Listener(progress, stop), earlier)
    except ProtocolError as error:
        if refusals:  # Here the user runs the sites too, and may see the whole cause.
            raise min(refusals, key=str) from error
        raise


@contextmanager
def site_workers() -> Iterator[ThreadPoolExecutor]:
    """One core for each site at a time."""
    with one_thread(), ThreadPoolExecutor(os.cpu_count(), initializer=torch.set_num_threads, initargs=(1,)) as pool:
        yield pool
