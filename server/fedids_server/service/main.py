"""`fedids coordinator`: one process that holds the SuperLink, the gate and the ServerApp."""

import os
from pathlib import Path

from fedids_certs.authority import Authority
from fedids_networks.threads import one_thread
from fedids_protocol.clock import SYSTEM_CLOCK, Clock
from fedids_protocol.transport.superlink import EmbeddedSuperLink
from fedids_server.service.auth import AuthMiddleware
from fedids_server.service.job_runner import TrainingJobRunner
from fedids_server.service.jobs import folders
from fedids_server.service.jobs.schedule import Schedule
from fedids_server.service.listener import open_port
from fedids_server.service.scheduler import Scheduler


class Coordinator:
    """All of the coordinator but its socket."""

    def __init__(self, folder: Path, schedule: Schedule, clock: Clock = SYSTEM_CLOCK) -> None:
        self.authority, self.superlink = Authority(folder), EmbeddedSuperLink()
        self.auth = AuthMiddleware(self.superlink, self.authority, clock)
        self._scheduler = Scheduler(self.superlink, self.auth, self.authority, schedule)

    def run(self) -> None:
        """Until the process is stopped. A training that was cut short is resumed."""
        while True:
            if training := folders.under_way(self.authority.folder):
                TrainingJobRunner(self.superlink, self.auth, self.authority, training).conduct()
                self._scheduler.after_training()
            else:
                self._scheduler.tick()
            self.auth.clock.sleep(0.2)


def serve(folder: Path, address: str | None, schedule: Schedule) -> None:
    os.environ["FLWR_HOME"] = str(folder / "flower")
    coordinator = Coordinator(folder, schedule)
    with one_thread(), open_port(coordinator.auth, coordinator.authority, address):
        coordinator.run()
