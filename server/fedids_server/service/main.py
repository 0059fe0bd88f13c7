"""`fedids coordinator`: one process that holds the SuperLink, the gate and the ServerApp."""

import os
import time
from pathlib import Path

from fedids_certs.authority import Authority
from fedids_networks.threads import one_thread
from fedids_protocol.transport.superlink import EmbeddedSuperLink
from fedids_server.service.auth import AuthMiddleware
from fedids_server.service.job_runner import TrainingJobRunner
from fedids_server.service.jobs import folders
from fedids_server.service.jobs.schedule import Schedule
from fedids_server.service.listener import open_port
from fedids_server.service.scheduler import Scheduler


def serve(folder: Path, address: str | None, schedule: Schedule) -> None:
    """Until the process is stopped. A training that was cut short is resumed."""
    os.environ["FLWR_HOME"] = str(folder / "flower")
    authority, superlink = Authority(folder), EmbeddedSuperLink()
    auth = AuthMiddleware(superlink, authority)
    scheduler = Scheduler(superlink, auth, authority, schedule)
    with one_thread(), open_port(auth, authority, address):
        while True:
            if training := folders.under_way(folder):
                TrainingJobRunner(superlink, auth, authority, training).conduct()
                scheduler.after_training()
            else:
                scheduler.tick()
            time.sleep(0.2)
