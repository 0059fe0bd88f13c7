"""Real processes over TLS on loopback: the time of a training, and what a round trip costs beyond its computation.

python benchmarks/deployment.py SITE_FILE...
"""

import json
import socket
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path

import pandas as pd

from fedids import model_file
from fedids_sim.simulation import simulate

FEDIDS = Path(sys.executable).with_name("fedids")


def deploy(files: list[Path], root: Path) -> float:
    def fedids(*arguments):
        return subprocess.run([FEDIDS, *arguments], cwd=root, check=True, capture_output=True, text=True).stdout

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    fedids("federation", "init", "federation", "--host", "127.0.0.1", "--port", str(port))
    commands = [["coordinator", "federation"]]
    for number, file in enumerate(files):
        fedids("site", "init", f"site-{number}", "--invitation", "federation/invitation.json", "--data", file)
        fedids("federation", "admit", "federation", f"site-{number}/request.json")
        commands.append(["site", "run", f"site-{number}"])
    processes = [subprocess.Popen([FEDIDS, *command], cwd=root, stderr=subprocess.DEVNULL) for command in commands]
    try:
        while not all(site["connected"] for site in json.loads(fedids("status", "federation", "--json"))["sites"]):
            time.sleep(1)
        start = time.perf_counter()
        fedids("train", "federation")
        return time.perf_counter() - start
    finally:
        for process in processes:
            process.terminate()
            process.wait()


def overheads_s(root: Path) -> pd.Series:
    """From the last answer to one trip until the last site has the next. That includes the coordinator's work."""
    lines = [json.loads(line) for log in root.glob("site-*/audit.jsonl") for line in log.read_text().splitlines()]
    answers = pd.DataFrame(line for line in lines if "trip" in line)
    answers["sent"] = [datetime.fromisoformat(moment).timestamp() for moment in answers["time"]]
    trips = answers.assign(received=answers["sent"] - answers["computed_s"]).groupby("trip")[["received", "sent"]].max()
    return (trips["received"].shift(-1) - trips["sent"]).dropna()


def main(files: list[Path]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        seconds = deploy(files, root := Path(scratch))
        overhead_s = overheads_s(root).median()
        print(f"{len(files)} sites: {seconds:.0f} s; median trip beyond its computation {overhead_s:.3f} s")
        deployed = model_file.manifest_sha256((root / "federation/model.fedids").read_bytes())
    simulated = model_file.manifest_sha256(simulate(files, test_share=0).model_bytes)
    print("The same model as the simulation:", deployed == simulated)


if __name__ == "__main__":
    main([Path(name).resolve() for name in sys.argv[1:]])
