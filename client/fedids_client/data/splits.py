"""A site's rows in the federation's feature space, split for training, validation and testing."""

import zlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from fedids.features.schema import BinnedBatch
from fedids.model.trees.forest import Forest
from fedids.records import Records
from fedids.records.labels.labels import BENIGN_KEY, Labels, label_key
from fedids.types import Array
from fedids_client.data.duplicates import row_identities
from fedids_client.data.smote import synthetic_rows
from fedids_client.privacy.shared_values import shared_bins
from fedids_protocol.queries.begin import Begin, Split
from fedids_protocol.queries.schema import GlobalSchema
from fedids_protocol.query import MIN_ROWS


@dataclass(frozen=True)
class Examples:
    rows: BinnedBatch
    classes: Array
    sample_weight: Array  # Of the federation's total weight.

    def __len__(self) -> int:
        return len(self.classes)

    def take(self, rows: Array) -> "Examples":
        return Examples(self.rows.take(rows), self.classes[rows], self.sample_weight[rows])


class SiteRows:
    def __init__(self, name: str, records: Records, is_test: Array, begin: Begin) -> None:
        self.name, self.global_schema, self.settings = name, begin.global_schema, begin.settings
        binned = shared_bins(
            records, is_test, self.global_schema.feature_schema, with_history=self.global_schema.has_history
        )
        classes = _classes(records.labels, self.global_schema)
        if not self.global_schema.is_supervised:
            classes[records.is_unlabelled] = 0
        sample_weight = self.global_schema.row_weights(self.settings.weight_power)
        self.everything = Examples(binned, classes, sample_weight[classes])

        self.splits = np.where(is_test, Split.TEST, Split.TRAINING)
        self.splits[classes < 0] = -1
        learnable = np.flatnonzero(self.splits == Split.TRAINING)
        # Chance comes from the rows, not from the site's name, so that a deployment repeats its simulation.
        identities = row_identities(records, self.global_schema.feature_schema.sources)[learnable]
        self._salt = int(identities.sum())
        times_s = records.inputs.times_s
        ranks = identities if times_s is None else -np.nan_to_num(times_s[learnable])
        held = _validation(ranks, classes[learnable], self.settings.validation_share, self.random("split"))
        self.splits[learnable[held]] = Split.VALIDATION
        if self.settings.distinct_rows:
            is_repeat = pd.DataFrame({"row": identities, "class": classes[learnable]}).duplicated().to_numpy()
            self.splits[learnable[is_repeat & ~held]] = -1
        self.training, self.validation, self.test = (
            self.everything.take(np.flatnonzero(self.splits == p)) for p in Split
        )
        if begin.max_class_rows:
            self.training = _sampled(self.training, begin.max_class_rows, self.random("sample"))
        self._is_unlabelled = records.is_unlabelled & (classes < 0)
        self._is_benign = (self.splits == Split.TRAINING) & (classes == 0)

    def set_aside(self, forest: Forest) -> int:
        """Unlabelled rows count as benign unless the forest calls them attacks. Returns how many it does."""
        rows = np.flatnonzero(self._is_unlabelled)
        is_attack = forest.margins(self.everything.rows.bin_ids[rows]).argmax(axis=1) > 0 if len(rows) else rows > 0
        self._is_benign[rows[~is_attack]] = True
        return int(is_attack.sum())

    def benign(self) -> Examples:
        """What the benign-only members learn from."""
        rows = self.everything.rows.take(np.flatnonzero(self._is_benign))
        share = 1 / (sum(self.global_schema.class_rows) + self.global_schema.unlabelled_rows)
        return Examples(rows, np.zeros(len(rows), int), np.full(len(rows), share))

    def random(self, purpose: str, turn: int = 0) -> np.random.Generator:
        return np.random.default_rng([self.settings.seed, self._salt, zlib.crc32(purpose.encode()), turn])

    def counts(self) -> Array:
        parts = (self.training, self.validation, self.test)
        return np.array([np.bincount(part.classes, minlength=len(self.global_schema.classes)) for part in parts])

    @cached_property
    def synthetic(self) -> Examples:
        """Rows made for the small classes. Together they weigh less than their class's real rows."""
        real, count = self.training, len(self.global_schema.classes)
        bin_ids, classes = real.rows.bin_ids[:0], real.classes[:0]
        if self.settings.balancing == "smote":
            bin_ids, classes = synthetic_rows(real.rows, real.classes, self.random("smote"))
        rows = np.bincount(np.concatenate([real.classes, classes]), minlength=count)
        sample_weight = np.bincount(real.classes, real.sample_weight, count)[classes] / rows[classes]
        return Examples(BinnedBatch(self.global_schema.feature_schema, bin_ids), classes, sample_weight)

    def balanced(self) -> Examples:
        """The training rows and the synthetic ones, without their history."""
        real, made = self.training, self.synthetic
        return Examples(
            BinnedBatch(self.global_schema.feature_schema, np.vstack([real.rows.bin_ids, made.rows.bin_ids])),
            np.concatenate([real.classes, made.classes]),
            np.concatenate([real.sample_weight, made.sample_weight]),
        )


def _classes(labels: Labels, global_schema: GlobalSchema) -> Array:
    """Each row's class in the plan, however a site that the survey missed spells it. -1 if the plan has none for it."""
    positions = {label_key(name): position for position, name in enumerate(global_schema.classes) if position}
    positions |= {label_key(name[1:]): position for name, position in global_schema.class_of.items() if position}
    positions[BENIGN_KEY] = 0
    return labels.per_row([positions.get(label.key, -1) for label in labels.distinct])


def _sampled(examples: Examples, most: int, random: np.random.Generator) -> Examples:
    """At most so many rows of each class, which together weigh what all did."""
    counts = np.bincount(examples.classes)
    shuffled = random.permutation(len(examples))
    rank = pd.Series(examples.classes[shuffled]).groupby(examples.classes[shuffled]).cumcount().to_numpy()
    kept = examples.take(np.sort(shuffled[rank < most]))
    return Examples(kept.rows, kept.classes, kept.sample_weight * np.maximum(counts / most, 1)[kept.classes])


def equal_rows(bin_ids: Array) -> Array:
    """Numbers from 0 that equal rows share, in order of first appearance."""
    return np.asarray(pd.factorize(pd.util.hash_pandas_object(pd.DataFrame(bin_ids), index=False))[0])


def _validation(ranks: Array, classes: Array, share: float, random: np.random.Generator) -> Array:
    """Hold back each class's share of rows with the lowest ranks. Rows of equal rank stay on one side.

    Rows with times are ranked latest first, so that fusion and threshold meet some drift, as the detector will.
    Others are ranked by a hash of their content. Either way, an earlier model has hardly learned from any of the rows
    that a later training holds back, so a site can compare the two fairly.
    """
    held = np.zeros(len(ranks), bool)
    for members in pd.Series(classes).groupby(classes).indices.values():
        if len(members) < MIN_ROWS:
            continue
        # A pattern that makes up much of its class must be both learned and checked, so it is split by row.
        _, group, sizes = np.unique(ranks[members], return_inverse=True, return_counts=True)
        is_bulk = sizes[group] > max(1, len(members) * share / 3)
        bulk, rest = members[is_bulk], members[~is_bulk]
        held[random.permutation(bulk)[: round(len(bulk) * share)]] = True
        if len(rest):
            held[rest] = ranks[rest] < np.sort(ranks[rest])[round(len(rest) * share)]
    return held
