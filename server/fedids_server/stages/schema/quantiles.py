"""From summed histograms to a column's bin edges, which are approximate quantiles.

No fixed scale serves both byte counts and 50 ± 0.1 Hz. So the first histogram is coarse and logarithmic, and each later
one splits the heavy cells of the last.
"""

from dataclasses import dataclass

import numpy as np

from fedids.features.binning import BINS
from fedids.types import FloatArray, IntArray
from fedids_protocol.queries.schema import Histograms
from fedids_protocol.query import MIN_ROWS
from fedids_server.engine.stage import Stage, ask

# Powers of two, in finer steps over the usual range of measurements.
_MAGNITUDES = 2.0 ** np.concatenate([np.arange(-200, -24, 4), np.arange(-24, 44, 0.5), np.arange(44, 201, 4)])
COARSE_EDGES = np.concatenate([-_MAGNITUDES[::-1], _MAGNITUDES])
_NEW_CELLS = 1_500  # In each refinement.
_VALUE_BINS = BINS - 1  # One bin is for missing numbers.
_MIN_MASS_TO_SPLIT = 0.5 / _VALUE_BINS
_BIN_MASS_ITERATIONS = 50
_ROUNDING = 1e-6


@dataclass(frozen=True)
class Histogram:
    """One column's numbers. Cell i lies from edge i - 1 up to edge i, and the first and the last have no outer edge.

    Attributes:
        edges: (cells - 1,), in ascending order.
        rows: (cells,).
        weight: (cells,): the rows' sample weight.
    """

    edges: FloatArray
    rows: IntArray
    weight: FloatArray

    def refined_edges(self) -> FloatArray:
        """Finer edges where the mass is, but never so fine that a cell would be expected to hold single rows."""
        mass = self._mass()[1:-1]
        rows = self.rows[1:-1]
        pieces = np.minimum(np.ceil(mass * _NEW_CELLS), rows // MIN_ROWS).astype(int)
        occupied = np.flatnonzero(rows)
        heavy = np.flatnonzero((mass >= _MIN_MASS_TO_SPLIT) & (pieces > 1))
        kept = [self.edges[[0, -1]], self.edges[occupied], self.edges[occupied + 1]]
        added = [np.linspace(self.edges[cell], self.edges[cell + 1], pieces[cell] + 1) for cell in heavy]
        return np.unique(np.concatenate([*kept, *added]))

    def span(self) -> float:
        """About the highest number less the lowest, or infinity if there are none."""
        occupied = np.flatnonzero(self.rows[1:-1])
        return float(self.edges[occupied[-1] + 1] - self.edges[occupied[0]]) if len(occupied) else np.inf

    def bin_edges(self) -> list[float]:
        """Edges of bins of about equal mass and at least `MIN_ROWS` rows. A value that many rows share is one bin."""
        occupied = np.flatnonzero(self.rows)
        if len(occupied) < 2:
            return []
        rows_up_to = np.cumsum(self.rows[occupied])
        edges = []
        rows_in_earlier_bins = 0
        for position in _ends_of_bins(self._mass()[occupied]):
            rows_in_bin = rows_up_to[position] - rows_in_earlier_bins
            rows_above = rows_up_to[-1] - rows_up_to[position]
            if min(rows_in_bin, rows_above) >= MIN_ROWS:
                # Halfway between this cell's upper edge and the next occupied cell's lower edge.
                edges.append(float(self.edges[occupied[position]] + self.edges[occupied[position + 1] - 1]) / 2)
                rows_in_earlier_bins = rows_up_to[position]
        evenly_spaced = np.linspace(0, len(edges) - 1, min(len(edges), _VALUE_BINS - 1)).round().astype(int)
        return [edges[position] for position in evenly_spaced]

    def _mass(self) -> FloatArray:
        """(cells,), adding up to 1: half by rows and half by sample weight, so that small classes get edges too."""
        weight = np.maximum(self.weight, 0)
        return np.asarray((self.rows / max(self.rows.sum(), 1) + weight / max(weight.sum(), 1e-12)) / 2)


def sum_histograms(edges: dict[str, FloatArray], row_weights: dict[str, float]) -> Stage[dict[str, Histogram]]:
    """Each column's histogram over all sites, in one round. The arguments are as in `Histograms`."""
    query = Histograms(edges=edges, row_weights=row_weights)
    total = yield from ask(query)
    rows = query.by_column(total.rows)
    weight = query.by_column(total.weight)
    return {name: Histogram(edges[name], rows[name], weight[name]) for name in edges}


def _ends_of_bins(mass: FloatArray) -> IntArray:
    """The cells, other than the last, after which a bin should end."""
    # A heavy cell cannot be split, so it counts as one bin, and the others divide the rest of the mass.
    bin_mass = 1 / _VALUE_BINS
    for _ in range(_BIN_MASS_ITERATIONS):
        bin_mass = np.minimum(mass, bin_mass).sum() / _VALUE_BINS
    bins_filled = np.floor(np.cumsum(np.minimum(mass, bin_mass)) / bin_mass + _ROUNDING)
    fills_a_bin = np.diff(bins_filled, prepend=0)[:-1] > 0
    next_is_heavy = mass[1:] >= bin_mass
    return np.flatnonzero(fills_a_bin | next_is_heavy)
