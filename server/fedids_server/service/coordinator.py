"""`fedids coordinator`: one process that holds the SuperLink, the gate and the ServerApp."""

import os
import time
from pathlib import Path

import torch
from threadpoolctl import threadpool_limits

from fedids_certs.authority import Authority
from fedids_protocol.flower.link import Link
from fedids_server.service import orders
from fedids_server.service.conductor import Conductor
from fedids_server.service.gate import Gate
from fedids_server.service.port import open_port


def serve(folder: Path, address: str | None) -> None:
    """Until the process is stopped. A training that was cut short is resumed."""
    os.environ["FLWR_HOME"] = str(folder / "flower")
    torch.set_num_threads(1)  # As in a simulation, which a deployment then repeats exactly.
    authority, link = Authority(folder), Link()
    gate = Gate(link, authority)
    with threadpool_limits(1), open_port(gate, authority, address):
        while True:
            if (training := orders.latest(folder)) and not training.report.is_over:
                Conductor(link, gate, authority, training).conduct()
            time.sleep(0.2)
