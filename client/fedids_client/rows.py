"""A site's rows in the federation's feature space, split for training, validation and testing."""

import zlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from fedids.base import Array
from fedids.forest import Forest
from fedids.labels import BENIGN_KEY, Labels, label_key
from fedids.records import Records
from fedids.space import Coded
from fedids_client.balancing import synthetic_rows
from fedids_client.shared_values import shared_codes
from fedids_client.survey import row_identities
from fedids_protocol.questions.base import MIN_ROWS
from fedids_protocol.questions.learning import Begin, Part, Plan


@dataclass(frozen=True)
class Examples:
    rows: Coded
    classes: Array
    shares: Array  # Of the federation's total weight.

    def __len__(self) -> int:
        return len(self.classes)

    def take(self, rows: Array) -> "Examples":
        return Examples(self.rows.take(rows), self.classes[rows], self.shares[rows])


class SiteRows:
    def __init__(self, name: str, records: Records, is_test: Array, begin: Begin) -> None:
        self.name, self.plan, self.settings = name, begin.plan, begin.settings
        coded = shared_codes(records, is_test, self.plan.space, with_history=self.plan.has_history)
        classes = _classes(records.labels, self.plan)
        if not self.plan.is_supervised:
            classes[records.is_unlabelled] = 0
        shares = self.plan.row_shares(self.settings.weight_power)
        self.everything = Examples(coded, classes, shares[classes])

        self.parts = np.where(is_test, Part.TEST, Part.TRAINING)
        self.parts[classes < 0] = -1
        learnable = np.flatnonzero(self.parts == Part.TRAINING)
        # Chance comes from the rows, not from the site's name, so that a deployment repeats its simulation.
        identities = row_identities(records, self.plan.space.sources)[learnable]
        self._salt = int(identities.sum())
        times_s = records.inputs.times_s
        ranks = identities if times_s is None else -np.nan_to_num(times_s[learnable])
        held = _validation(ranks, classes[learnable], self.settings.validation_share, self.random("split"))
        self.parts[learnable[held]] = Part.VALIDATION
        if self.settings.distinct_rows:
            is_repeat = pd.DataFrame({"row": identities, "class": classes[learnable]}).duplicated().to_numpy()
            self.parts[learnable[is_repeat & ~held]] = -1
        self.training, self.validation, self.test = (
            self.everything.take(np.flatnonzero(self.parts == p)) for p in Part
        )
        if begin.most_class_rows:
            self.training = _sampled(self.training, begin.most_class_rows, self.random("sample"))
        self._is_unlabelled = records.is_unlabelled & (classes < 0)
        self._is_benign = (self.parts == Part.TRAINING) & (classes == 0)

    def set_aside(self, forest: Forest) -> int:
        """Unlabelled rows count as benign unless the forest calls them attacks. Returns how many it does."""
        rows = np.flatnonzero(self._is_unlabelled)
        is_attack = forest.margins(self.everything.rows.codes[rows]).argmax(axis=1) > 0 if len(rows) else rows > 0
        self._is_benign[rows[~is_attack]] = True
        return int(is_attack.sum())

    def benign(self) -> Examples:
        """What the benign-only members learn from."""
        rows = self.everything.rows.take(np.flatnonzero(self._is_benign))
        share = 1 / (sum(self.plan.class_rows) + self.plan.unlabelled_rows)
        return Examples(rows, np.zeros(len(rows), int), np.full(len(rows), share))

    def random(self, purpose: str, turn: int = 0) -> np.random.Generator:
        return np.random.default_rng([self.settings.seed, self._salt, zlib.crc32(purpose.encode()), turn])

    def counts(self) -> Array:
        parts = (self.training, self.validation, self.test)
        return np.array([np.bincount(part.classes, minlength=len(self.plan.classes)) for part in parts])

    @cached_property
    def synthetic(self) -> Examples:
        """Rows made for the small classes. Together they weigh less than their class's real rows."""
        real, count = self.training, len(self.plan.classes)
        codes, classes = real.rows.codes[:0], real.classes[:0]
        if self.settings.balancing == "smote":
            codes, classes = synthetic_rows(real.rows, real.classes, self.random("smote"))
        rows = np.bincount(np.concatenate([real.classes, classes]), minlength=count)
        shares = np.bincount(real.classes, real.shares, count)[classes] / rows[classes]
        return Examples(Coded(self.plan.space, codes), classes, shares)

    def balanced(self) -> Examples:
        """The training rows and the synthetic ones, without their history."""
        real, made = self.training, self.synthetic
        return Examples(
            Coded(self.plan.space, np.vstack([real.rows.codes, made.rows.codes])),
            np.concatenate([real.classes, made.classes]),
            np.concatenate([real.shares, made.shares]),
        )


def _classes(labels: Labels, plan: Plan) -> Array:
    """Each row's class in the plan, however a site that the survey missed spells it. -1 if the plan has none for it."""
    positions = {label_key(name): position for position, name in enumerate(plan.classes) if position}
    positions |= {label_key(name[1:]): position for name, position in plan.class_of.items() if position}
    positions[BENIGN_KEY] = 0
    return labels.mapped([positions.get(label.key, -1) for label in labels.distinct])


def _sampled(examples: Examples, most: int, random: np.random.Generator) -> Examples:
    """At most so many rows of each class, which together weigh what all did."""
    counts = np.bincount(examples.classes)
    shuffled = random.permutation(len(examples))
    rank = pd.Series(examples.classes[shuffled]).groupby(examples.classes[shuffled]).cumcount().to_numpy()
    kept = examples.take(np.sort(shuffled[rank < most]))
    return Examples(kept.rows, kept.classes, kept.shares * np.maximum(counts / most, 1)[kept.classes])


def equal_rows(codes: Array) -> Array:
    """Numbers from 0 that equal rows share, in order of first appearance."""
    return np.asarray(pd.factorize(pd.util.hash_pandas_object(pd.DataFrame(codes), index=False))[0])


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
