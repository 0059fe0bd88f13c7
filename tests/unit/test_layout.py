"""The source is sorted into folders that are small enough to take in at a glance."""

import tomllib
from collections import Counter

from guides import ROOT

MAX_MODULES = 12


def test_no_folder_holds_too_many_modules():
    wheel = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]
    files = [file for package in (*wheel["packages"], "benchmarks") for file in (ROOT / package).rglob("*.py")]
    modules = Counter(str(file.parent.relative_to(ROOT)) for file in files if file.name != "__init__.py")
    assert modules.keys() >= {"shared/fedids", "cli/fedids_cli/output"}
    assert {folder: count for folder, count in modules.items() if count > MAX_MODULES} == {}
