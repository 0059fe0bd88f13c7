"""Models of every format version still give the scores that they gave when they were made.

`models/N/` holds models of format version N, with their scores for the synthetic rows in `models/`. Never make these
again: add a folder for a new version.
"""

import json
import zipfile
from pathlib import Path

import pandas as pd
import pytest

import fedids
from fedids.model.model_file import FORMAT_VERSION

MODELS = Path(__file__).parent / "models"
ROWS = {"flows": "flows.log", "anomalies": "flows.log", "table": "meters.csv", "vote": "meters.csv"}


def format_version(model):
    with zipfile.ZipFile(model) as archive:
        return json.loads(archive.read("manifest.json"))["format_version"]


def test_a_model_of_each_format_version_is_kept():
    assert {format_version(model) for model in MODELS.glob("*/*.fedids")} == set(range(1, FORMAT_VERSION + 1))


@pytest.mark.parametrize("model", sorted(MODELS.glob("*/*.fedids")), ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_kept_model_gives_its_expected_scores(model):
    expected = pd.read_csv(model.with_suffix(".scores.csv"))
    scores = fedids.load(model).score(MODELS / ROWS[model.stem])
    assert list(scores["prediction"]) == list(expected["prediction"])
    assert list(scores["alert"]) == list(expected["alert"])
    assert list(scores["score"]) == pytest.approx(list(expected["score"]), rel=1e-3)
