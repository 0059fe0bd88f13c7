"""A column that may become a feature, with what the sites have summed about it."""

from dataclasses import dataclass

import numpy as np

from fedids.features.binning import Column, NumberColumn
from fedids.types import IntArray
from fedids_protocol.settings import Scaling

_MIN_SPREAD_PER_BIN = 6  # With rank scaling, the spread is at least the number of bins over this.


@dataclass(frozen=True)
class Candidate:
    """A binned column.

    Attributes:
        column: Its bins.
        stats: The summed statistics of the input column that it is made from, indexed by `ColumnStat`.
        benign: (`BINS`,): the benign rows in each bin.
        attacks: The same for attacks.
        unlabelled: The same for rows without a label.
        span: Its highest number less its lowest, or infinity if it holds no numbers.
    """

    column: Column
    stats: IntArray
    benign: IntArray
    attacks: IntArray
    unlabelled: IntArray
    span: float = np.inf

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def rows(self) -> IntArray:
        return self.benign + self.attacks + self.unlabelled

    @property
    def labelled_values(self) -> int:
        """The number of bins that hold labelled rows."""
        return int(np.count_nonzero(self.benign + self.attacks))

    @property
    def commonest_benign_bin(self) -> int:
        return int(self.benign.argmax())

    @property
    def marked_benign(self) -> float:
        """The fraction of benign rows outside the commonest benign bin."""
        return self._fraction_marked(self.benign)

    @property
    def marked_attacks(self) -> float:
        """The fraction of attacks outside the commonest benign bin."""
        return self._fraction_marked(self.attacks)

    def as_feature(self, scaling: Scaling) -> Column:
        """The column with its usual bin and, if it holds numbers, its scale for the networks."""
        normal = self.benign if self.benign.any() else self.unlabelled
        if not isinstance(self.column, NumberColumn):
            return self.column.replace(usual=int(normal.argmax()))

        column = NumberColumn(name=self.name, edges=self.column.edges, by_rank=scaling == "rank")
        values = column.unscaled()
        if scaling == "min-max":
            centre = float(values[self.rows > 0].min())
            spread = float(np.ptp(values[self.rows > 0]))
        else:
            centre = float(np.average(values, weights=self.rows))
            spread = float(np.sqrt(np.average((values - centre) ** 2, weights=self.rows)))
        if scaling == "rank":  # Where nearly all rows share one value, the spread alone would blow the rest up.
            spread = max(spread, (len(column.edges) + 1) / _MIN_SPREAD_PER_BIN)
        median_bin = int(np.searchsorted(np.cumsum(normal), normal.sum() / 2))
        return column.replace(centre=centre, spread=spread or 1.0, usual=median_bin)

    def _fraction_marked(self, rows: IntArray) -> float:
        return float((rows.sum() - rows[self.commonest_benign_bin]) / max(rows.sum(), 1))
