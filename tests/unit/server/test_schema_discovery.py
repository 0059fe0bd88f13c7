import numpy as np
import pandas as pd
import pytest

from fedids import InputError
from fedids_server.stages.schema.discovery import discover_schema
from samples import in_the_clear, meters, sites_of

ROWS = 1500
TABLE = meters(ROWS)
IS_ATTACK = TABLE["Label"] != "Normal"
RANDOM = np.random.default_rng(1)


def discovered(folder, table, **choices):
    return in_the_clear(discover_schema(), sites_of(folder, [table[site::3] for site in range(3)], **choices))


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        (np.arange(ROWS) * 1000, "only numbers the rows"),
        (RANDOM.permutation(ROWS), "only numbers the rows"),
        (IS_ATTACK.astype(int), "restates the label"),
        (TABLE["Label"] + "-kind", "restates the label"),
        (np.where(IS_ATTACK, 1, -1) * RANDOM.random(ROWS), "restates the label"),
        (1.7e9 + RANDOM.random(ROWS) * 1e5, "times"),
        (RANDOM.choice(["2024-01-30", "2024-01-31"], ROWS), "times"),
        (RANDOM.choice(["10.0.0.1", "fe80::1", "aa:bb:cc:dd:ee:ff"], ROWS), "addresses"),
        (RANDOM.choice(["the door was left open", "nothing to report this shift"], ROWS), "free text"),
        ([f"key{n}" for n in range(ROWS)], "too many distinct values"),
        (7, "constant"),
        (np.nan, "empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unfit_column_is_left_out_with_its_reason(tmp_path, values, reason):
    assert discovered(tmp_path, TABLE.assign(x=values)).left_out == {"x": reason}


def test_keep_overrides_the_survey(tmp_path):
    assert "x" in discovered(tmp_path, TABLE.assign(x=IS_ATTACK), keep=["X"]).global_schema.feature_schema.names


def test_an_easy_task_keeps_its_measurements(tmp_path):
    random = np.random.default_rng(0)
    easy = TABLE.assign(**{name: random.normal(20 * IS_ATTACK) for name in "xy"})
    assert discovered(tmp_path, easy).left_out == {}


@pytest.mark.parametrize(("centre", "spread"), [(50, 0.1), (4_294_000, 300), (-1e-6, 1e-9), (0, 1e30), (1e12, 1e7)])
def test_the_grid_follows_a_column_of_any_scale(tmp_path, centre, spread):
    values = np.random.default_rng(0).normal(centre, spread, 9000)
    feature_schema = discovered(tmp_path, meters(9000).assign(x=values), keep=["x"]).global_schema.feature_schema
    rows = np.bincount(np.searchsorted(feature_schema.columns[-1].edges, values))
    assert len(rows) > 200
    assert rows.max() < 0.012 * len(values)


def test_a_value_that_most_rows_share_takes_one_bin(tmp_path):
    random = np.random.default_rng(0)
    values = np.where(np.arange(9000) % 10, 0, random.integers(1, 100, 9000))
    assert len(discovered(tmp_path, meters(9000).assign(x=values)).global_schema.feature_schema.columns[-1].edges) > 60


def test_spellings_merge_and_tiny_classes_fold(tmp_path):
    table = pd.concat([TABLE, *[meters(3, seed=4).assign(Label="Worm")] * 7], ignore_index=True)
    table.loc[:40, "Label"] = " " + table["Label"][:41].str.upper() + " "
    found = discovered(tmp_path, table)
    counts = TABLE["Label"].value_counts()
    assert found.global_schema.classes == ["Normal", "attack", "Flood", "Spoof"]
    assert found.global_schema.class_rows == [counts["Normal"], 21, counts["Flood"], counts["Spoof"]]
    assert found.folded == ["Worm"]


def test_the_coordinator_sees_that_columns_differ(tmp_path):
    sites = [*sites_of(tmp_path, [TABLE]), *sites_of(tmp_path, [TABLE.drop(columns="Volts")])]
    with pytest.raises(InputError, match="not all have 'volts'"):
        in_the_clear(discover_schema(), sites)
