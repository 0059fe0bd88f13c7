import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedids.features.binning import CategoryColumn, NumberColumn
from fedids.features.schema import BinnedBatch, FeatureSchema
from fedids.model.trees.structure import LEAF, TreeStructures
from fedids_client.data.smote import synthetic_rows
from fedids_client.handlers.gbdt.boosting_rows import BoostingRows
from fedids_client.handlers.gbdt.proposals import without_small_leaves
from fedids_client.handlers.gbdt.xgboost_trees import grow
from fedids_protocol.queries.begin import Begin, Split
from fedids_protocol.queries.gbdt import AddTrees, StartGbdt
from fedids_server.engine.stage import ask
from fedids_server.stages.schema.discovery import discover_schema
from samples import QUICK, in_the_clear, meters, sites_of

NUMBER, CATEGORY = NumberColumn(name="n", edges=[]), CategoryColumn(name="c", hashes=[])


def begun(folder, table, **settings):
    (site,) = sites_of(folder, [table])
    global_schema = in_the_clear(discover_schema(), [site]).global_schema
    in_the_clear(ask(Begin(global_schema=global_schema, settings=QUICK.model_copy(update=settings))), [site])
    return site


@pytest.mark.parametrize("columns", [[NUMBER, CATEGORY], [NUMBER, NUMBER], [CATEGORY, CATEGORY]])
def test_smote_is_capped_and_copies_categories(columns):
    classes = np.repeat([0, 1, 2, 3, 5], [3000, 1, 5, 20, 600])
    bin_ids = np.random.default_rng(0).choice([10, 200], (len(classes), 2)).astype(np.uint8)
    made, made_classes = synthetic_rows(
        BinnedBatch(FeatureSchema(columns=columns), bin_ids), classes, np.random.default_rng(0)
    )
    assert np.bincount(made_classes).tolist() == [0, 0, 0, 60, 0, 400]
    assert set(made[:, [column is CATEGORY for column in columns]].ravel()) <= {10, 200}


def test_synthetic_rows_never_reach_the_leaf_sums(tmp_path):
    def sums(balancing):
        site = begun(tmp_path, meters(600), balancing=balancing)
        blank = TreeStructures.blank(1, 1)
        site.answer(StartGbdt(gbdt_member="plain_head"))
        query = AddTrees(gbdt_member="plain_head", column=blank.column, threshold=blank.threshold, shape=(1, 3))
        return len(site.rows.synthetic), np.concatenate([part.ravel() for part in query.to_arrays(site.answer(query))])

    (made, with_smote), (none_made, without) = sums("smote"), sums("weights")
    assert made > none_made == 0
    np.testing.assert_array_equal(with_smote, without)


def test_equal_rows_stay_on_one_side_of_the_validation_split(tmp_path):
    rows = begun(tmp_path, pd.concat([meters(500)] * 2)).rows
    np.testing.assert_array_equal(rows.splits[:500], rows.splits[500:])
    assert np.mean(rows.splits == Split.VALIDATION) == pytest.approx(0.1, abs=0.02)


def test_a_class_of_one_repeated_pattern_is_both_learned_and_checked(tmp_path):
    table = pd.concat([meters(500), *[meters(6, seed=3).assign(Label="Replay")] * 30])
    counts = begun(tmp_path, table).rows.counts()
    assert counts[: Split.TEST, 2].tolist() == [162, 18]


@given(st.integers(0, 99))
def test_every_proposed_leaf_covers_five_real_rows(seed):
    random = np.random.default_rng(seed)
    bin_ids, classes = random.integers(0, 256, (200, 3), np.uint8), random.integers(0, 3, 200)
    grown = grow(BoostingRows(bin_ids, classes, np.ones(200), np.zeros((200, 3))), trees=3, depth=6, seed=seed)
    kept = without_small_leaves(grown, bin_ids[:120])
    assert kept.is_valid(3)
    assert (kept.column != LEAF).sum() > 3
    assert np.bincount(kept.leaves(bin_ids[:120]).ravel(), minlength=kept.leaf_count).min() >= 5
