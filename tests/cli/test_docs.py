import re
import tomllib
from pathlib import Path

from fedids_protocol.settings import Settings
from samples import meters

GUIDE = (Path(__file__).parents[2] / "docs/simulating.md").read_text()


def block(language):
    return re.search(f"```{language}\n(.*?)```", GUIDE, re.DOTALL)[1]


def test_the_documented_settings_are_the_defaults():
    assert tomllib.loads(block("toml")) == Settings().model_dump()


def test_the_python_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    meters(1000).to_csv("meters.csv", index=False)
    exec(block("python"), {})
    macro_f1, alerts = map(float, capsys.readouterr().out.split())
    assert macro_f1 > 0.9
    assert 0 < alerts < 350
