"""Each figure of the report is what its heading says, by a count made from the model's own scores."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from fedids.records import Choices
from fedids_report import summary
from fedids_report.page import render
from fedids_sim.baselines.learners import xgboost_logits
from fedids_sim.baselines.pool import Pool
from fedids_sim.simulation import simulate
from fedids_sim.splits.sites import make_sites
from samples import QUICK, TINY, meters


@pytest.fixture(scope="module")
def plants(tmp_path_factory):
    """Three files of one name. The first has seen no floods, and the last no attack at all."""
    files = []
    for seed, absent in enumerate([["Flood"], [], ["Flood", "Spoof"]]):
        table = meters(1200, seed)
        table["Hertz"] += np.random.default_rng(seed).normal(0, 0.04, len(table)).round(4)  # So that some are missed.
        files.append(tmp_path_factory.mktemp("plant") / "meters.csv")
        table[~table["Label"].isin(absent)].to_csv(files[-1], index=False)
    return files


@pytest.fixture(scope="module")
def plant_run(plants):
    return simulate(plants, settings=QUICK)


@pytest.fixture(scope="module")
def scored_test_rows(plants, plant_run):
    sites = make_sites(plants, Choices(), None, None, 0.3, QUICK.seed)
    tables = [pd.read_csv(file)[site.is_test] for file, site in zip(plants, sites, strict=True)]
    return [table.join(plant_run.model.score(table)) for table in tables]


def test_each_attack_has_its_count_of_caught_and_missed_rows(plant_run, scored_test_rows):
    rows = pd.concat(scored_test_rows)
    shown = {row[0]: row[2:4] for row in summary.caught(plant_run.results).rows}
    alerts = {name: rows["alert"][rows["Label"] == name] for name in ("Flood", "Spoof")}
    assert shown == {name: [str(found.sum()), str((~found).sum())] for name, found in alerts.items()}
    assert int(shown["Spoof"][1]) > 0
    missed = sum((~found).sum() for found in alerts.values())
    assert f"and {missed} are missed" in summary.headline(plant_run.results)


def test_caught_and_false_alarms_head_only_figures_at_the_threshold(plant_run):
    for table in (summary.gains, summary.comparison, summary.members, summary.classes):
        assert not any("caught" in words or "alarm" in words for words in table(plant_run.results).header)


def test_a_site_is_judged_on_its_own_rows_as_well(plants, plant_run, scored_test_rows):
    pool = Pool.from_untrained(make_sites(plants, Choices(), None, None, 0.3, QUICK.seed), QUICK.seed)
    seen, labels = np.unique(pool.classes[pool.site_masks()[0]], return_inverse=True)
    alone = np.array(pool.class_names)[seen[xgboost_logits(pool, pool.site_masks()[0], labels).argmax(axis=1)]]
    own, everyones = scored_test_rows[0], pd.concat(scored_test_rows)
    expected = [
        f1_score(rows["Label"], predicted, average="macro", labels=rows["Label"].unique())
        for rows, predicted in [
            (own, alone[: len(own)]),
            (own, own["prediction"]),
            (everyones, alone),
            (everyones, everyones["prediction"]),
        ]
    ]
    shown = [float(cell) for cell in summary.gains(plant_run.results).rows[0][1:]]
    own_gain, gain = expected[1] - expected[0], expected[3] - expected[2]
    assert shown == pytest.approx([*expected[:2], own_gain, *expected[2:], gain], abs=6e-4)
    assert gain > own_gain + 0.1


def test_the_report_says_which_file_each_site_is(plants, plant_run):
    page = render(plant_run.results)
    assert all(f"site-{at}: {file}" in page for at, file in enumerate(plants))


def test_a_partition_by_a_column_says_which_value_each_site_is(run):
    meters(900).assign(Plant=["north"] * 500 + ["south"] * 400).to_csv("meters.csv", index=False)
    results = simulate(["meters.csv"], partition="by:Plant", settings=TINY, test_share=0).results
    assert [row[0] for row in summary.sites(results).rows] == ["site-0: 'north'", "site-1: 'south'"]
    assert "optimistic" in summary.cautions(results)[0]


def test_only_all_is_100_percent():
    assert [summary.percent(share) for share in (0, 1e-5, 0.99999, 1)] == ["0.00%", "<0.01%", ">99.99%", "100.00%"]
