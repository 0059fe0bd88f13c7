"""`fedids coordinator`: one process that holds the SuperLink, the gate and the ServerApp."""

import os
import time
from pathlib import Path

from fedids_certs.authority import Authority
from fedids_protocol.flower.link import Link
from fedids_protocol.threads import one_thread
from fedids_server.service import orders
from fedids_server.service.conductor import Conductor
from fedids_server.service.gate import Gate
from fedids_server.service.port import open_port
from fedids_server.service.schedule import Schedule
from fedids_server.service.watch import Watch


def serve(folder: Path, address: str | None, schedule: Schedule) -> None:
    """Until the process is stopped. A training that was cut short is resumed."""
    os.environ["FLWR_HOME"] = str(folder / "flower")
    authority, link = Authority(folder), Link()
    gate = Gate(link, authority)
    watch = Watch(link, gate, authority, schedule)
    with one_thread(), open_port(gate, authority, address):
        while True:
            if training := orders.under_way(folder):
                Conductor(link, gate, authority, training).conduct()
                watch.after_training()
            else:
                watch.tick()
            time.sleep(0.2)
