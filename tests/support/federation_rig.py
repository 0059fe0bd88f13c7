"""Real federations on loopback: every part is the installed command in a process of its own."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

from fedids_certs.authority import Authority
from fedids_certs.site import SiteIdentity
from fedids_client.policy.data_table import Data
from fedids_client.policy.site_policy import Policy
from samples import meters

FEDIDS = str(Path(sys.executable).with_name("fedids"))
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
QUICK_TOML = "[networks]\nrounds = 10\nlocal_steps = 6\n[heads]\ngenerations = 2\ntrees = 12\nsteps = 6\ndepth = 5\n"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for(condition, seconds=120):
    until = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < until, "it did not happen in time"
        time.sleep(0.02)
    return found


def site_program(patch):
    """`fedids`, with some lines run first."""
    return [sys.executable, "-c", f"{patch}\nfrom fedids_cli.main import main\nmain()"]


class Rig:
    def __init__(self, root):
        self.root, self.folder, self.processes = root, root / "federation", {}
        self.authority = Authority.create(self.folder, "127.0.0.1", free_port())
        (root / "quick.toml").write_text(QUICK_TOML)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for name in list(self.processes):
            self.kill(name)
            print(f"--- {name}\n{self.log(name)[-3000:]}")

    def add_site(self, name, table=None, *, admit=True, **data):
        table = meters(1200, seed=len(list(self.root.glob("*.csv")))) if table is None else table
        table.to_csv(self.root / f"{name}.csv", index=False)
        SiteIdentity.create(self.root / name, self.authority.invitation, name)
        (self.root / name / "site.toml").write_text(Policy(data=Data(**{"files": [f"../{name}.csv"]} | data)).as_toml())
        if admit:
            self.authority.admit(self.root / name / "request.json")

    def edit_policy(self, name, old, new):
        text = (self.root / name / "site.toml").read_text()
        assert old in text
        (self.root / name / "site.toml").write_text(text.replace(old, new))

    def start(self, name, *arguments, program=(FEDIDS,), **environment):
        """By default, the coordinator or the site of this name."""
        self.kill(name)
        arguments = arguments or (("coordinator", self.folder) if name == "coordinator" else ("site", "run", name))
        with (self.root / f"{name}.log").open("w") as log:
            self.processes[name] = subprocess.Popen(
                [*program, *arguments], cwd=self.root, env=ENVIRONMENT | environment, stdout=log, stderr=log
            )

    def kill(self, name):
        if process := self.processes.get(name):
            process.kill()
            process.wait()

    def log(self, name):
        return (self.root / f"{name}.log").read_text()

    def await_log(self, name, words):
        wait_for(lambda: words in self.log(name))

    def start_training(self, *flags):
        self.start("train", "train", self.folder, "--settings", "quick.toml", *flags)

    def finish_training(self, status=0):
        assert self.processes["train"].wait(300) == status, self.log("train")
        return self.log("train")

    def train(self, *flags, status=0):
        self.start_training(*flags)
        return self.finish_training(status)

    def fedids(self, *arguments):
        return subprocess.check_output([FEDIDS, *arguments], cwd=self.root, env=ENVIRONMENT, text=True)

    def model(self, name):
        return (self.root / name / "model.fedids").read_bytes()

    def audit(self, name):
        return [json.loads(line) for line in (self.root / name / "audit.jsonl").read_text().splitlines()]
