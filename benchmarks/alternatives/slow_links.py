"""A real federation of four sites against XGBoost's federated mode, over links with a round trip of 30 ms.

FULL_XGBOOST=DIR unshare --net python -m benchmarks.alternatives.slow_links

XGBoost's server listens on every address, so this must run in a network namespace of its own. Its federated mode is
only in the full wheel: pip install --no-deps --target DIR xgboost==3.2.0
"""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd

from benchmarks.alternatives.delaying_relay import DelayingRelay
from benchmarks.support.cases import LABEL, table_file
from benchmarks.support.commands import scratch_folder
from benchmarks.support.pages import Row, publish
from benchmarks.support.paths import FEDIDS
from benchmarks.support.stored_runs import stored_run

_ONE_WAY_S = 0.015
_SITES = 4
_RELAY_PORT = 9443  # All sites connect here. The coordinator has the same port, at another loopback address.
_COORDINATOR_HOST = "127.0.0.2"
_XGBOOST_PORT = 9444
_XGBOOST_SERVER = f"import xgboost.federated as f; f.run_federated_server({_SITES}, {_XGBOOST_PORT})"
_XGBOOST_WORKER = f"""
import sys, pandas, xgboost
rank, file, classes = sys.argv[1:]
rows = pandas.read_parquet(file)
labels = rows.pop("{LABEL}")
with xgboost.collective.CommunicatorContext(
    dmlc_communicator="federated", federated_server_address="127.0.0.1:{_RELAY_PORT}",
    federated_world_size={_SITES}, federated_rank=int(rank),
):
    options = dict(objective="multi:softprob", num_class=int(classes), max_depth=8, eta=0.15, nthread=1)
    xgboost.train(options, xgboost.DMatrix(rows.astype("float32").clip(-1e30, 1e30), labels), 100)
"""


def measure() -> list[Row]:
    """Train both ways on the four NetFlow networks. Starting the processes counts, for both."""
    table = pd.read_parquet(table_file("netflow"))
    class_names = ["benign", *sorted(set(table[LABEL]) - {"benign"})]
    table[LABEL] = table[LABEL].map(class_names.index)
    relay = DelayingRelay(_RELAY_PORT, _ONE_WAY_S)

    def row(name: str, seconds: float) -> Row:
        return {"": name, "Seconds": round(seconds), "MB a site": f"{relay.relayed_bytes / _SITES / 1e6:,.0f}"}

    with scratch_folder() as folder:
        files = [folder / f"site-{site}.parquet" for site in range(_SITES)]
        for file, (_, rows) in zip(files, table.groupby("network"), strict=True):
            rows.drop(columns="network").to_parquet(file, index=False)
        relay.point_at(_COORDINATOR_HOST, _RELAY_PORT)
        ours = row("fedids", _time_fedids(folder, files))
        relay.point_at("127.0.0.1", _XGBOOST_PORT)
        theirs = row("XGBoost", _time_xgboost(files, len(class_names)))
    return [ours, theirs]


def _time_fedids(folder: Path, files: list[Path]) -> float:
    def run(*arguments: object) -> None:
        subprocess.run([FEDIDS, *map(str, arguments)], cwd=folder, check=True, capture_output=True)

    run("federation", "init", "federation", "--host", "127.0.0.1", "--port", _RELAY_PORT)
    services = [["coordinator", "federation", "--listen", _COORDINATOR_HOST]]
    for file in files:
        run("site", "init", file.stem, "--invitation", "federation/invitation.json", "--data", file)
        run("federation", "admit", "federation", f"{file.stem}/request.json")
        services.append(["site", "run", file.stem])
    start_s = time.perf_counter()
    processes = [subprocess.Popen([FEDIDS, *command], cwd=folder, stderr=subprocess.DEVNULL) for command in services]
    try:
        run("train", "federation")
        return time.perf_counter() - start_s
    finally:
        for process in processes:
            process.terminate()
            process.wait()


def _time_xgboost(files: list[Path], classes: int) -> float:
    environment = os.environ | {"PYTHONPATH": os.environ["FULL_XGBOOST"]}
    start_s = time.perf_counter()
    server = subprocess.Popen([sys.executable, "-c", _XGBOOST_SERVER], env=environment, stdout=subprocess.DEVNULL)
    try:
        while not _is_listening(_XGBOOST_PORT):
            if server.poll() is not None:
                raise RuntimeError("XGBoost's server failed")
            time.sleep(0.1)
        workers = [
            subprocess.Popen([sys.executable, "-c", _XGBOOST_WORKER, str(rank), file, str(classes)], env=environment)
            for rank, file in enumerate(files)
        ]
        exit_statuses = [worker.wait() for worker in workers]
        if any(exit_statuses):
            raise RuntimeError("XGBoost failed")
        return time.perf_counter() - start_s
    finally:
        server.kill()


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def main() -> None:
    """Measure, and publish the table."""
    if any(name.startswith(("eth", "en", "wl")) for _, name in socket.if_nameindex()):
        sys.exit("Run this in a network namespace of its own, with: unshare --net")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    publish("alternatives.md", "links", stored_run("links", measure))


if __name__ == "__main__":
    main()
