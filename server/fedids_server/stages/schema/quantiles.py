"""From summed histograms to a column's grid.

A fixed scale cannot serve both byte counts and 50 ± 0.1 Hz, so the heavy cells of a coarse one are split, repeatedly.
"""

from dataclasses import dataclass

import numpy as np

from fedids.features.binning import BINS
from fedids.types import Array
from fedids_protocol.query import MIN_ROWS

_SIZES = 2.0 ** np.concatenate([np.arange(-200, -24, 4), np.arange(-24, 44, 0.5), np.arange(44, 201, 4)])
COARSE_EDGES = np.concatenate([-_SIZES[::-1], _SIZES])
_NEW_CELLS = 1_500
_BINS = BINS - 1


@dataclass(frozen=True)
class Histogram:
    """Cell i lies from edge i - 1 up to edge i. The first and the last have no outer edge."""

    edges: Array
    rows: Array
    weight: Array

    def refined(self) -> Array:
        """Finer edges where the weight is, but never so fine that a cell would be expected to hold single rows."""
        share = self._shares()[1:-1]
        pieces = np.minimum(np.ceil(share * _NEW_CELLS), self.rows[1:-1] // MIN_ROWS).astype(int)
        pieces[(share < 0.5 / _BINS) | (pieces < 1)] = 1
        held = np.flatnonzero(self.rows[1:-1])
        kept = [self.edges[[0, -1]], self.edges[held], self.edges[held + 1]]
        split = [np.linspace(self.edges[at], self.edges[at + 1], pieces[at] + 1) for at in held[pieces[held] > 1]]
        return np.unique(np.concatenate([*kept, *split]))

    def span(self) -> float:
        held = np.flatnonzero(self.rows[1:-1])
        return float(self.edges[held[-1] + 1] - self.edges[held[0]]) if len(held) else np.inf

    def grid(self) -> list[float]:
        """Edges of bins of about equal weight, where a value that many rows share counts as just one bin."""
        held = np.flatnonzero(self.rows)
        if len(held) < 2:
            return []
        share = self._shares()[held]
        bin_share = 1 / _BINS
        for _ in range(50):
            bin_share = np.minimum(share, bin_share).sum() / _BINS
        filled = np.floor(np.cumsum(np.minimum(share, bin_share)) / bin_share + 1e-6)
        rows_below = np.cumsum(self.rows[held])
        edges, last_cut = [], 0
        for cell in np.flatnonzero((np.diff(filled, prepend=0)[:-1] > 0) | (share[1:] >= bin_share)):
            if min(rows_below[cell] - last_cut, rows_below[-1] - rows_below[cell]) >= MIN_ROWS:
                edges.append(float(self.edges[held[cell]] + self.edges[held[cell + 1] - 1]) / 2)
                last_cut = rows_below[cell]
        return [edges[at] for at in np.linspace(0, len(edges) - 1, min(len(edges), _BINS - 1)).round().astype(int)]

    def _shares(self) -> Array:
        """Half by rows and half by class weight, so that small classes get edges too."""
        weight = np.maximum(self.weight, 0)
        return np.asarray((self.rows / max(self.rows.sum(), 1) + weight / max(weight.sum(), 1e-12)) / 2)
