"""A real deployment of four sites against XGBoost's federated mode, over links with a round trip of 30 ms.

XGBoost's server listens on every address, so this must run in a network namespace, as alternatives.py does. Its
federated mode is only in the full wheel: pip install --no-deps --target DIR xgboost==3.2.0, and FULL_XGBOOST=DIR.
"""

import asyncio
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import pandas as pd

from cases import table_folder
from common import FEDIDS, RUNS

_ONE_WAY_S, _PORT, _SITES = 0.015, 9443, 4
_SERVER = f"import xgboost.federated as f; f.run_federated_server({_SITES}, {_PORT + 1})"
_WORKER = f"""
import sys, pandas, xgboost
rows = pandas.read_parquet(sys.argv[2])
label = rows.pop("target")
with xgboost.collective.CommunicatorContext(
    dmlc_communicator="federated", federated_server_address="127.0.0.1:{_PORT}",
    federated_world_size={_SITES}, federated_rank=int(sys.argv[1]),
):
    options = dict(objective="multi:softprob", num_class=int(sys.argv[3]), max_depth=8, eta=0.15, nthread=1)
    xgboost.train(options, xgboost.DMatrix(rows.astype("float32").clip(-1e30, 1e30), label), 100)
"""


class Relay:
    """Delays every byte, and counts them."""

    def __init__(self) -> None:
        self.bytes, self.target = 0, ("", 0)
        threading.Thread(target=asyncio.run, args=[self._serve()], daemon=True).start()

    async def _serve(self) -> None:
        await (await asyncio.start_server(self._join, "127.0.0.1", _PORT, limit=1 << 22)).serve_forever()

    async def _join(self, reader, writer) -> None:
        with suppress(OSError):
            far_reader, far_writer = await asyncio.open_connection(*self.target, limit=1 << 22)
            await asyncio.gather(self._pump(reader, far_writer), self._pump(far_reader, writer))
        writer.close()

    async def _pump(self, reader, writer) -> None:
        loop = asyncio.get_running_loop()
        while chunk := await reader.read(1 << 22):
            self.bytes += len(chunk)
            loop.call_later(_ONE_WAY_S, writer.write, chunk)
        loop.call_later(_ONE_WAY_S, writer.close)


def fedids_seconds(folder: Path, files: list[Path]) -> float:
    def fedids(*arguments):
        return subprocess.check_output([FEDIDS, *map(str, arguments)], cwd=folder, stderr=subprocess.DEVNULL)

    fedids("federation", "init", "federation", "--host", "127.0.0.1", "--port", _PORT)
    commands = [["coordinator", "federation", "--listen", "127.0.0.2"]]
    for file in files:
        fedids("site", "init", file.stem, "--invitation", "federation/invitation.json", "--data", file)
        fedids("federation", "admit", "federation", f"{file.stem}/request.json")
        commands.append(["site", "run", file.stem])
    start = time.perf_counter()  # Starting the processes counts, for both.
    processes = [subprocess.Popen([FEDIDS, *command], cwd=folder, stderr=subprocess.DEVNULL) for command in commands]
    try:
        fedids("train", "federation")
        return time.perf_counter() - start
    finally:
        for process in processes:
            process.terminate()
            process.wait()


def xgboost_seconds(files: list[Path], classes: int) -> float:
    environment, start = os.environ | {"PYTHONPATH": os.environ["FULL_XGBOOST"]}, time.perf_counter()
    server = subprocess.Popen([sys.executable, "-c", _SERVER], env=environment, stdout=subprocess.DEVNULL)
    try:
        while socket.socket().connect_ex(("127.0.0.1", _PORT + 1)):
            time.sleep(0.1)
        commands = [[sys.executable, "-c", _WORKER, str(rank), file, str(classes)] for rank, file in enumerate(files)]
        if any([worker.wait() for worker in [subprocess.Popen(command, env=environment) for command in commands]]):  # noqa: C419
            raise RuntimeError("XGBoost failed")
        return time.perf_counter() - start
    finally:
        server.kill()


def main() -> None:
    if [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))]:
        sys.exit("Run this in a network namespace of its own.")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    table, relay, found = pd.read_parquet(table_folder() / "netflow"), Relay(), {}
    names = ["benign", *sorted(set(table["target"]) - {"benign"})]
    table["target"] = table["target"].map(names.index)
    with tempfile.TemporaryDirectory(dir=RUNS.absolute()) as scratch:
        files = [Path(scratch, f"site-{at}.parquet") for at in range(_SITES)]
        for file, (_, rows) in zip(files, table.groupby("network"), strict=True):
            rows.drop(columns="network").to_parquet(file, index=False)
        relay.target = ("127.0.0.2", _PORT)
        found["fedids"] = {"seconds": fedids_seconds(Path(scratch), files), "megabytes": relay.bytes / _SITES / 1e6}
        relay.bytes, relay.target = 0, ("127.0.0.1", _PORT + 1)
        found["XGBoost"] = {"seconds": xgboost_seconds(files, len(names)), "megabytes": relay.bytes / _SITES / 1e6}
    print(json.dumps(found))


if __name__ == "__main__":
    main()
