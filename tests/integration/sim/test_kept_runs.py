"""`fedids compare` uses a kept run only while its data and code are the same."""

import sys
from pathlib import Path

import pandas as pd
import pytest

from fedids_protocol.settings import Settings
from fedids_sim.comparing import code_hash
from samples import meters, written

NETWORK = """
from torch import nn

class Small(nn.Sequential):
    def __init__(self, inputs, classes):
        super().__init__(nn.Linear(inputs, classes))
"""


@pytest.fixture(autouse=True)
def own_modules(run, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    yield
    for name in [name for name in sys.modules if name.startswith("own_")]:
        del sys.modules[name]


def test_an_edit_to_ones_own_module_is_measured_afresh(run):
    meters(400).to_csv("meters.csv", index=False)
    Path("own_network.py").write_text(NETWORK)
    Path("mine.toml").write_text('[members]\nsmall = { uses = "own_network:Small" }\n')
    line = "compare meters.csv --method mine.toml --sites 2 --seeds 1 --rounds 2 --out o"
    assert ["seed 0" in run(line)[1] for _ in range(2)] == [True, False]
    Path("own_network.py").write_text(NETWORK.replace("classes))", "classes, bias=False))"))
    assert "seed 0" in run(line)[1]


@pytest.mark.parametrize(
    ("edited", "matters"),
    [
        ("own_package/layers.py", True),
        ("own_package/__init__.py", True),
        ("own_helper.py", True),
        ("own_plot.py", False),
    ],
)
def test_the_hash_follows_a_modules_local_imports(edited, matters):
    Path("own_package").mkdir()
    for name in ("own_package/__init__.py", "own_helper.py", "own_plot.py"):
        Path(name).touch()
    Path("own_package/layers.py").write_text("def late():\n    import own_helper, not_installed\n")
    Path("own_package/plan.py").write_text("import json\nfrom numpy import clip\nfrom . import layers\n")
    settings = Settings(strategy="own_package.plan:Careful")
    before = code_hash.plugin_hash(settings)
    with Path(edited).open("a") as file:
        file.write("RATE = 2\n")
    assert (code_hash.plugin_hash(settings) != before) == matters


def test_a_folder_is_not_taken_for_its_files_and_benign_sites_count_in_the_mean_mcc(run):
    Path("logs").mkdir()
    benign = meters(600, seed=1).query("Label == 'Normal'")
    files = " ".join(map(str, written(Path("logs"), [meters(600), benign])))
    assert run("compare logs --method alone --seeds 1 --out o")[0] == 0
    assert pd.read_csv("o/table.csv")["mcc"][0] > 0.9
    assert "seed 0" in run(f"compare {files} --method alone --seeds 1 --out o")[1]
    assert 0.45 < pd.read_csv("o/table.csv")["mcc"][0] <= 0.5


def test_the_installation_is_hashed_once_for_all_methods_and_a_change_to_it_is_measured_afresh(run, monkeypatch):
    meters(400).to_csv("meters.csv", index=False)
    hashes = ["upgraded", "installed", "installed"]
    monkeypatch.setattr(code_hash, "installation_hash", hashes.pop)
    line = "compare meters.csv --method pooled-decision-tree,pooled-svm --seeds 1 --out o"
    assert [run(line)[1].count("seed 0") for _ in range(3)] == [2, 0, 2]
