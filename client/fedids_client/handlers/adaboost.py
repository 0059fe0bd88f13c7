"""A site's part in M-AdaBoost: for each class against the rest, it keeps its rows' boosting weights and sums them."""

import numpy as np

from fedids.types import BoolArray, FloatArray, IntArray
from fedids_client.data.splits import SiteRows
from fedids_client.engine.routing import Handlers
from fedids_client.engine.site_state import SiteState
from fedids_protocol.errors import ProtocolError
from fedids_protocol.queries.adaboost import MAX_STUMPS, BinWeights, PatternWeights, WeighBins, WeighPatterns

HANDLERS = Handlers()


class LocalAdaBoost:
    """Each class's model on the site's training rows."""

    def __init__(self, rows: SiteRows) -> None:
        merged = rows.training.merged()
        self._columns = np.ascontiguousarray(merged.bin_ids.T)
        self._column_bins = [column.bins for column in rows.global_schema.feature_schema.columns]
        self._sample_weight = merged.sample_weight
        # These three are (classes, rows). A target is 1 for the class's own rows, and -1 for the others.
        is_own = merged.classes == np.arange(len(rows.global_schema.classes))[:, None]
        self._targets = np.where(is_own, 1.0, -1.0)
        self._scores = np.zeros_like(self._targets)
        self._weights = np.zeros_like(self._targets)

    def add_stumps(self, query: WeighBins) -> None:
        """Add a turn's learners to each class's scores, and reweight the rows by their exponential loss."""
        for scores, stumps, votes, bias in zip(self._scores, query.stumps, query.votes, query.bias, strict=True):
            outputs = 2.0 * self._is_above(stumps) - 1
            scores += votes @ outputs + bias
        self._weights = self._sample_weight * np.exp(-self._targets * self._scores - query.log_normalisers[:, None])

    def weight_by_bin(self) -> BinWeights:
        """The weights times the targets, summed by bin."""
        return BinWeights(np.array([self._sum_by_bin(signed) for signed in self._weights * self._targets]))

    def weight_by_pattern(self, stumps: IntArray) -> PatternWeights:
        """The weights summed by the outputs of each class's (classes, stumps, 2) stumps."""
        stump_count = stumps.shape[1]
        bit_values = 2 ** np.arange(stump_count)
        others = []
        own = []
        for class_stumps, targets, weights in zip(stumps, self._targets, self._weights, strict=True):
            patterns = bit_values @ self._is_above(class_stumps)
            others.append(np.bincount(patterns, weights * (targets < 0), 2**stump_count))
            own.append(np.bincount(patterns, weights * (targets > 0), 2**stump_count))
        return PatternWeights(np.array(others), np.array(own))

    def _sum_by_bin(self, values: FloatArray) -> FloatArray:
        columns = zip(self._columns, self._column_bins, strict=True)
        return np.concatenate([np.bincount(bin_ids, values, bins) for bin_ids, bins in columns], dtype=float)

    def _is_above(self, stumps: IntArray) -> BoolArray:
        """(stumps, rows): where each of these (stumps, 2) stumps outputs 1."""
        columns, thresholds = stumps.T
        return np.asarray(self._columns[columns] >= thresholds[:, None])


@HANDLERS.register(WeighBins)
def weigh_bins(site: SiteState, query: WeighBins) -> BinWeights:
    """Take in the last turn's learners, and sum the new weights by bin."""
    if query.turn == 0:
        site.keep(LocalAdaBoost(site.require_rows()))
    booster = site.require(LocalAdaBoost)
    booster.add_stumps(query)
    return booster.weight_by_bin()


@HANDLERS.register(WeighPatterns)
def weigh_patterns(site: SiteState, query: WeighPatterns) -> PatternWeights:
    """Sum the weights of the last `WeighBins` by pattern."""
    if query.stumps.shape[1] > MAX_STUMPS:
        raise ProtocolError("too many stumps are to be weighed together")
    return site.require(LocalAdaBoost).weight_by_pattern(query.stumps)
