"""What the guides show agrees with the code, and their links lead somewhere."""

import re
import shlex
import tomllib

import pyarrow as pa
import pytest
from typer.main import get_command

from fedids.model import onnx_network
from fedids_cli.main import app
from fedids_detect.alerts.allowlist import Allowlist
from fedids_protocol.settings import Settings
from guides import ROOT, blocks, commands

PAGES = [
    "README.md",
    "CONTRIBUTING.md",
    "CHANGELOG.md",
    *(f"docs/{page.name}" for page in sorted(ROOT.glob("docs/*.md"))),
]


def anchors(file):
    """Those that GitHub gives a page's headings."""
    headings = re.findall("^#+ (.*)$", file.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).replace(" ", "-").lower() for heading in headings}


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
        assert not anchor or anchor in anchors(file)


@pytest.mark.parametrize("page", PAGES)
def test_every_path_into_the_repository_exists(page):
    folders = "shared|client|server|detector|certs|simulations|cli|tests|benchmarks|docker|deploy"
    paths = re.findall(rf"`(?:python )?((?:{folders})/[\w./]*)`", (ROOT / page).read_text())
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_listed_onnx_operators_are_those_that_a_model_may_use():
    listed = "".join(re.findall("^> (.*)$", (ROOT / "docs/research.md").read_text(), re.MULTILINE))
    assert set(re.findall(r"\w+", listed)) == onnx_network._OPERATORS


def test_the_documented_settings_are_the_defaults():
    members = {name: {} for name in Settings().members}
    assert tomllib.loads(blocks("docs/simulating.md", "toml")[0]) == Settings().model_dump() | {"members": members}


def test_the_allowlist_example_is_read(flow_run, tmp_path):
    (tmp_path / "allow.csv").write_text(blocks("docs/alerts.md", "csv")[0])
    parties = pa.table({"source": ["10.0.5.20", "10.0.5.21"], "destination": ["a", "b"], "destination_port": [1.0, 1]})
    allowlist = Allowlist(tmp_path / "allow.csv", flow_run.model)
    assert list(allowlist.allows(parties, pa.chunked_array([["scan", "scan"]]))) == [True, False]
