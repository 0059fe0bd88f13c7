"""The guides, followed word for word. tests/federation/test_guides.py follows those that need processes."""

import re
import shlex
import tomllib
import zipfile
from pathlib import Path

import pyarrow as pa
import pytest
from typer.main import get_command

from federation_rig import QUICK_TOML
from fedids_cli.main import app
from fedids_detect.alerts.allowlist import Allowlist
from fedids_protocol.settings import RECIPES, Settings
from guides import ROOT, blocks, commands
from samples import meters

PAGES = ["README.md", *(f"docs/{page.name}" for page in sorted(ROOT.glob("docs/*.md")))]


@pytest.fixture
def files(run, flow_model, flow_files, monkeypatch):
    """Those that the guides name. The default recipe is shortened."""
    for seed, name in enumerate(("flows", "new", "meters")):
        meters(1000, seed).to_csv(f"{name}.csv", index=False)
    for seed, name in enumerate(("plant", "utility", "campus")):
        meters(400, seed).rename(columns={"Label": "attack"}).to_csv(f"{name}.csv", index=False)
    with zipfile.ZipFile("UNSW_NB15_training-set.zip", "w") as archive:
        archive.writestr("rows.csv", meters(3000).to_csv(index=False))
    Path("model.fedids").write_bytes(flow_model.read_bytes())
    Path("logs").mkdir()
    Path("logs/conn.log").write_bytes(flow_files[1].read_bytes())
    Path("default.toml").write_text(QUICK_TOML + RECIPES["default"].read_text())
    monkeypatch.setitem(RECIPES, "default", Path("default.toml").absolute())


@pytest.mark.parametrize("page", ["README.md", "docs/simulating.md", "docs/detecting.md", "docs/research.md"])
def test_the_commands_run(run, files, page):
    assert commands(page)
    for line in commands(page):
        status, _, error = run(line)
        assert status == 0, (line, error)


@pytest.mark.parametrize("page", PAGES)
def test_every_other_command_parses_and_every_link_leads_somewhere(page):
    for line in commands(page, "sh|text"):
        command, words = get_command(app), shlex.split(line)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0) if words[0] in command.commands else "list"]
        command.make_context("fedids", words)
    for target, _, anchor in (
        link.partition("#") for link in re.findall(r"\]\((?!http)([^)]+)\)", (ROOT / page).read_text())
    ):
        file = (ROOT / page).parent / target if target else ROOT / page
        assert file.exists(), target
        assert not anchor or re.search(
            f"^#+ {anchor.replace('-', '[ -]')}$", file.read_text(), re.MULTILINE | re.IGNORECASE
        )


def test_the_documented_settings_are_the_defaults():
    members = {name: {} for name in Settings().members}
    assert tomllib.loads(blocks("docs/simulating.md", "toml")[0]) == Settings().model_dump() | {"members": members}


def test_the_python_example_runs(files, capsys):
    exec(blocks("docs/simulating.md", "python")[0], {})
    macro_f1, alerts = map(float, capsys.readouterr().out.split())
    assert macro_f1 > 0.9
    assert 0 < alerts < 350


def test_the_allowlist_example_is_read(flow_run, tmp_path):
    (tmp_path / "allow.csv").write_text(blocks("docs/alerts.md", "csv")[0])
    parties = pa.table({"source": ["10.0.5.20", "10.0.5.21"], "destination": ["a", "b"], "destination_port": [1.0, 1]})
    allowlist = Allowlist(tmp_path / "allow.csv", flow_run.model)
    assert list(allowlist.allows(parties, pa.chunked_array([["scan", "scan"]]))) == [True, False]
