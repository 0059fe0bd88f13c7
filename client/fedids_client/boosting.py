"""A site's part in M-AdaBoost: for each class against the rest, it keeps its rows' weights and sums them."""

import numpy as np

from fedids.base import Array
from fedids_client.heads import Leaves
from fedids_client.rows import SiteRows
from fedids_protocol.errors import ProtocolError
from fedids_protocol.questions.boosting import MOST_CUTS, WeighCodes, WeighPatterns


class Booster:
    def __init__(self, site: SiteRows) -> None:
        rows = Leaves(site.training.rows.codes, site.training)
        self._columns, self._shares = np.ascontiguousarray(rows.codes.T), rows.shares
        self._bins = [column.bins for column in site.plan.space.columns]
        self._signs = np.where(rows.classes == np.arange(len(site.plan.classes))[:, None], 1.0, -1.0)
        self._margins, self._weights = np.zeros_like(self._signs), np.zeros_like(self._signs)

    def weigh_codes(self, question: WeighCodes) -> list[Array]:
        for margins, cuts, votes in zip(self._margins, question.cuts, question.votes, strict=True):
            margins += votes[:-1] @ (2.0 * self._says(cuts) - 1) + votes[-1]
        self._weights = self._shares * np.exp(-self._signs * self._margins - question.log_totals[:, None])
        columns = list(zip(self._columns, self._bins, strict=True))
        sums = [[np.bincount(codes, signed, bins) for codes, bins in columns] for signed in self._weights * self._signs]
        return [np.array([np.concatenate(of_class) for of_class in sums])]

    def weigh_patterns(self, question: WeighPatterns) -> list[Array]:
        if (count := question.cuts.shape[1]) > MOST_CUTS:
            raise ProtocolError("too many cuts are to be weighed together")
        sums = [
            np.bincount((1 << np.arange(count)) @ self._says(cuts) + ((signs > 0) << count), weights, 2 << count)
            for cuts, signs, weights in zip(question.cuts, self._signs, self._weights, strict=True)
        ]
        return [np.reshape(sums, (len(sums), 2, -1))]

    def _says(self, cuts: Array) -> Array:
        return np.asarray(self._columns[cuts[:, 0]] >= cuts[:, 1:])
