"""The examples in the docstrings of the Python API run, and print what they say."""

import doctest
import pkgutil
import shutil
import sys

import pandas as pd
import pytest

API = [
    "fedids:load",
    "fedids:Model",
    "fedids:Model.score",
    "fedids:Model.score_file",
    "fedids:InputError",
    "fedids.model:Stream",
    "fedids.records:Choices",
    "fedids_protocol.settings:Settings",
    "fedids_server.strategies:Strategy",
    "fedids_sim.simulation:simulate",
    "fedids_sim.simulation:Run",
]
MODULES = sorted({pkgutil.resolve_name(name).__module__ for name in API} | {"fedids"})
DOCSTRINGS = [found for name in MODULES for found in doctest.DocTestFinder().find(sys.modules[name]) if found.examples]


@pytest.mark.parametrize("name", API)
def test_each_name_has_an_example(name):
    assert doctest.DocTestParser().get_examples(pkgutil.resolve_name(name).__doc__ or "")


@pytest.mark.parametrize("docstring", DOCSTRINGS, ids=lambda docstring: docstring.name)
def test_an_example_prints_what_it_says(docstring, table_file, model_path, tmp_path, monkeypatch):
    pd.read_csv(table_file, nrows=600).to_csv(tmp_path / "meters.csv", index=False)
    (tmp_path / "run").mkdir()
    shutil.copy(model_path, tmp_path / "run/model.fedids")
    monkeypatch.chdir(tmp_path)

    docstring.globs = {"__name__": "example"}  # An example must import all that it uses, as a reader would have to.
    report = []
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert runner.run(docstring, out=report.append).failed == 0, "".join(report)
