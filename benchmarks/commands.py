"""Each command and the Python API, on 100 rows and on many."""

import sys
import tempfile
from pathlib import Path

from common import FEDIDS, RUNS
from load import demo_model, spent

_API = "import sys, fedids; fedids.load(sys.argv[1]).score(sys.argv[2])"


def measure(flows: int) -> dict:
    with tempfile.TemporaryDirectory(dir=RUNS) as scratch:
        folder = Path(scratch)
        log, model, state, out = (folder / name for name in ("conn.log", "model.fedids", "state", "out"))
        model.write_bytes(demo_model().read_bytes())
        commands = {
            "--help": [],
            "generate": ["--flows", flows, "--seed", 42, "--out", log],
            "inspect": [log],
            "score": [model, log, "--out", out],
            "calibrate": [model, log],
            "detect": [model, log, "--state", state, "--out", out],
            "alerts": [state],
            "status": [state],
            "partition": [log, "--sites", 2, "--out", folder / "sites"],
            "simulate": [log, "--sites", 2, "--test-share", 0, "--out", folder / "run"],
            "federation init": [folder / "federation", "--host", "127.0.0.1", "--port", 8443],
            "site init": [folder / "site", "--invitation", folder / "federation/invitation.json", "--data", log],
            "site preview": [folder / "site"],
        }
        found = {f"`{name}`": spent(FEDIDS, *name.split(), *rest, cores=2).seconds for name, rest in commands.items()}
        return found | {"`fedids.load(...).score(path)`": spent(sys.executable, "-c", _API, model, log).seconds}
