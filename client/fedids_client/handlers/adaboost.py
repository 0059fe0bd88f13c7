"""A site's part in M-AdaBoost: for each class against the rest, it keeps its rows' weights and sums them."""

import numpy as np

from fedids.types import Array
from fedids_client.data.splits import SiteRows
from fedids_client.handlers.gbdt.leaves import Leaves
from fedids_protocol.errors import ProtocolError
from fedids_protocol.queries.adaboost import MAX_CUTS, WeighBins, WeighPatterns


class AdaBoostHandler:
    def __init__(self, site: SiteRows) -> None:
        rows = Leaves(site.training.rows.bin_ids, site.training)
        self._columns, self._sample_weight = np.ascontiguousarray(rows.bin_ids.T), rows.sample_weight
        self._bins = [column.bins for column in site.global_schema.feature_schema.columns]
        self._signs = np.where(rows.classes == np.arange(len(site.global_schema.classes))[:, None], 1.0, -1.0)
        self._margins, self._weights = np.zeros_like(self._signs), np.zeros_like(self._signs)

    def weigh_bins(self, query: WeighBins) -> list[Array]:
        for margins, cuts, votes in zip(self._margins, query.cuts, query.votes, strict=True):
            margins += votes[:-1] @ (2.0 * self._says(cuts) - 1) + votes[-1]
        self._weights = self._sample_weight * np.exp(-self._signs * self._margins - query.log_totals[:, None])
        columns = list(zip(self._columns, self._bins, strict=True))
        sums = [
            [np.bincount(bin_ids, signed, bins) for bin_ids, bins in columns] for signed in self._weights * self._signs
        ]
        return [np.array([np.concatenate(of_class) for of_class in sums])]

    def weigh_patterns(self, query: WeighPatterns) -> list[Array]:
        if (count := query.cuts.shape[1]) > MAX_CUTS:
            raise ProtocolError("too many cuts are to be weighed together")
        sums = [
            np.bincount((1 << np.arange(count)) @ self._says(cuts) + ((signs > 0) << count), weights, 2 << count)
            for cuts, signs, weights in zip(query.cuts, self._signs, self._weights, strict=True)
        ]
        return [np.reshape(sums, (len(sums), 2, -1))]

    def _says(self, cuts: Array) -> Array:
        return np.asarray(self._columns[cuts[:, 0]] >= cuts[:, 1:])
