"""What all questions have in common."""

import numpy as np

from fedids.types import Strict
from fedids_protocol.secagg.fixed_point import AggregateSpec

Tensor = np.ndarray  # pydantic checks this type, but cannot check its subscripted form.
TOTAL_WEIGHT = 1.01  # Rows' shares of the total weight add up to 1, give or take rounding.
MIN_ROWS = 5  # Nothing that a site sends describes fewer rows than this.


class Query(Strict):
    def sums(self) -> list[AggregateSpec]:
        """The arrays of the answer. A question without any only informs the site."""
        return []
