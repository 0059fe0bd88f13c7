"""Large Zeek logs, and the time and memory of a command."""

import os
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as pacsv

from common import FEDIDS, RUNS
from fedids.readers.table_files import read_table
from fedids_sim.synthetic.traffic import generate

_NETWORKS, _FLOWS_A_NETWORK = 1_000, 470


@dataclass(frozen=True)
class Spent:
    seconds: float
    megabytes: list[float]  # Resident, about ten times a second.
    peak_mb: float


def spent(*command, cores: int = 1) -> Spent:
    start, resident, peak = time.perf_counter(), [], 0.0
    process = subprocess.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, preexec_fn=lambda: os.sched_setaffinity(0, range(cores))
    )
    while process.poll() is None:
        status = dict(line.split(":", 1) for line in Path(f"/proc/{process.pid}/status").read_text().splitlines())
        if "VmRSS" in status:
            resident.append(int(status["VmRSS"].split()[0]) * 1024 / 1e6)
            peak = int(status["VmHWM"].split()[0]) * 1024 / 1e6
        time.sleep(0.01 if len(resident) < 300 else 0.1)
    if process.returncode:
        raise RuntimeError(f"{command} failed")
    return Spent(time.perf_counter() - start, resident, peak)


def demo_model() -> Path:
    if not (model := RUNS / "demo/model.fedids").exists():
        subprocess.run([FEDIDS, "demo", "--out", model.parent], check=True, stdout=subprocess.DEVNULL)
    return model


def write_log(path: Path, flows: int, *, many_hosts: bool, seed: int = 1) -> Path:
    """Generated traffic, repeated at later times.

    With `many_hosts`, 1,000 networks of 24 hosts talk at once, and each host gives way to a new one after about 20
    flows, so that 20 million flows have a million hosts.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    generate(path, min(flows, _NETWORKS * _FLOWS_A_NETWORK), seed)
    table = read_table(path)
    header = "".join(line for line in path.open() if line[0] == "#")
    times_s, network = table["ts"].cast(pa.float64()).to_numpy(), np.arange(len(table)) // _FLOWS_A_NETWORK
    if many_hosts:
        times_s = times_s - times_s[network * _FLOWS_A_NETWORK] + times_s[0]
        order = np.argsort(np.arange(len(table)) % _FLOWS_A_NETWORK, kind="stable")
        table, times_s, network = table.take(order), times_s[order], network[order]
    table = pa.table([pc.fill_null(column, "-") for column in table.columns], names=table.column_names)
    host = pc.list_element(pc.split_pattern(table["id.orig_h"], "."), 3)
    options = pacsv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    with path.open("wb") as file:
        file.write(header.encode())
        for turn, start in enumerate(range(0, flows, len(table))):
            part = table.set_column(0, "ts", pa.array((times_s + turn * np.ptp(times_s)).round(6)))
            if many_hosts:
                octets = (pa.array(n).cast(pa.string()) for n in np.divmod(network + turn * _NETWORKS, 256))
                part = part.set_column(2, "id.orig_h", pc.binary_join_element_wise("10", *octets, host, "."))
            pacsv.write_csv(part.slice(0, flows - start), file, options)
    return path
