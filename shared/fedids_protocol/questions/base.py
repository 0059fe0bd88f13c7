"""What all questions have in common."""

import numpy as np

from fedids.base import Strict
from fedids_protocol.sums import Sum

Tensor = np.ndarray  # pydantic checks this type, but cannot check its subscripted form.
ALL_SHARES = 1.01  # Rows' shares of the total weight add up to 1, give or take rounding.
MIN_ROWS = 5  # Nothing that a site sends describes fewer rows than this.


class Question(Strict):
    def sums(self) -> list[Sum]:
        """The arrays of the answer. A question without any only informs the site."""
        return []
