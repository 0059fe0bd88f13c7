"""All sites' rows in one place, for the baselines to train and be tested on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import xgboost

from fedids.evaluation import metrics
from fedids.evaluation.metrics import ClassificationMetrics
from fedids.features.schema import FeatureSchema
from fedids.model.ensemble import log_softmax
from fedids.model.fusion import attack_log_odds
from fedids.model.thresholds import score_histogram
from fedids.parsing import cells
from fedids.types import BoolArray, Float32Array, Float64Array, FloatArray, IntArray, UInt8Array
from fedids_client.data.splits import SiteRows
from fedids_client.dispatch import Site
from fedids_protocol.queries.begin import Begin, Split
from fedids_protocol.settings import Settings
from fedids_sim.local_schema import discover_together

# scikit-learn sums a column in float32, so a billion of these must not overflow.
_MAX_VALUE = float(np.finfo(np.float32).max) / 1e9


@dataclass(frozen=True)
class Pool:
    """The sites' rows, one site after another, in the federation's columns and with its splits.

    Attributes:
        feature_schema: The federation's columns.
        class_names: By class number. Class 0 is benign.
        values: Numbers as the files have them, and bin numbers for other columns, shape (rows, columns).
        bin_ids: Bin numbers for every column, as the federation sees them, shape (rows, columns).
        classes: Each row's class number, shape (rows,).
        site_of_row: From 0, shape (rows,).
        is_training: The rows that the federation trains or validates on, shape (rows,).
        is_test: Shape (rows,).
        seed: For the baselines that draw at random.
    """

    feature_schema: FeatureSchema
    class_names: list[str]
    values: Float32Array
    bin_ids: UInt8Array
    classes: IntArray
    site_of_row: IntArray
    is_training: BoolArray
    is_test: BoolArray
    seed: int

    @classmethod
    def from_trained(cls, sites: Sequence[Site]) -> Self:
        """Pool sites that have been through a training, in the columns that it chose."""
        return cls._concat(sites, [trained_rows(site) for site in sites])

    @classmethod
    def from_untrained(cls, sites: Sequence[Site], seed: int) -> Self:
        """Pool sites without a training, in the columns that a training would choose."""
        discovered = discover_together([site.records for site in sites], [site.is_test for site in sites])
        begin = Begin(global_schema=discovered.global_schema, settings=Settings(seed=seed))
        return cls._concat(sites, [SiteRows(site.name, site.records, site.is_test, begin) for site in sites])

    @classmethod
    def _concat(cls, sites: Sequence[Site], site_rows: Sequence[SiteRows]) -> Self:
        global_schema = site_rows[0].global_schema
        splits = np.concatenate([rows.splits for rows in site_rows])
        return cls(
            feature_schema=global_schema.feature_schema,
            class_names=global_schema.classes,
            values=np.vstack([_unbinned(site, rows) for site, rows in zip(sites, site_rows, strict=True)]),
            bin_ids=np.vstack([rows.everything.rows.bin_ids for rows in site_rows]),
            classes=np.concatenate([rows.everything.classes for rows in site_rows]),
            site_of_row=np.repeat(np.arange(len(sites)), [len(rows.splits) for rows in site_rows]),
            is_training=np.isin(splits, [Split.TRAINING, Split.VALIDATION]),
            is_test=splits == Split.TEST,
            seed=site_rows[0].settings.seed,
        )

    def site_masks(self) -> list[BoolArray]:
        """For each site, which rows are its training rows, shape (rows,)."""
        return [self.is_training & (self.site_of_row == site) for site in range(self.site_of_row.max() + 1)]

    def evaluate(self, logits: FloatArray, site: int | None = None) -> ClassificationMetrics:
        """Measure a model as the federation's is measured.

        Args:
            logits: The model's, for all test rows, shape (test rows, classes).
            site: Count only this site's test rows.
        """
        truth = self.classes[self.is_test]
        if site is not None:
            is_own = self.site_of_row[self.is_test] == site
            truth = truth[is_own]
            logits = logits[is_own]
        scores = attack_log_odds(log_softmax(logits))
        histograms = np.array([score_histogram(scores[truth == 0]), score_histogram(scores[truth > 0])])
        confusion = metrics.confusion_matrix(truth, logits.argmax(axis=1), len(self.class_names))
        return metrics.classification_metrics(confusion, histograms, self.class_names)

    def xgboost_matrix(self, rows: BoolArray, labels: IntArray) -> xgboost.DMatrix:
        """The chosen rows with their sample weights. `labels` has shape (chosen rows,)."""
        # XGBoost's letters for categorical and quantitative.
        feature_types = ["c" if column.kind == "category" else "q" for column in self.feature_schema.columns]
        return xgboost.QuantileDMatrix(
            self.values[rows],
            labels,
            weight=sample_weights(labels),
            feature_types=feature_types,
            enable_categorical=True,
            nthread=1,
        )


def sample_weights(labels: IntArray) -> Float64Array:
    """Weigh each row by the inverse square root of its class's size, as the federation does. The mean is 1."""
    weights = np.bincount(labels)[labels] ** -0.5
    return np.asarray(weights / weights.mean())


def trained_rows(site: Site) -> SiteRows:
    """The rows of a site that has been through a training."""
    if site.rows is None:
        raise RuntimeError(f"{site.name} has not been through a training")
    return site.rows


def _unbinned(site: Site, rows: SiteRows) -> Float32Array:
    """Binning is a cost of federating, which a baseline need not pay."""
    values = rows.everything.rows.bin_ids.astype(np.float32)
    for position, column in enumerate(rows.global_schema.feature_schema.columns):
        if column.kind == "number":
            numbers = cells.numbers(site.records.inputs.columns[column.name], column.name)
            values[:, position] = np.clip(numbers, -_MAX_VALUE, _MAX_VALUE)
    return values
