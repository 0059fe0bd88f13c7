"""Questions that train M-AdaBoost. A cut is a column and a threshold, and says 1 from there up and -1 below."""

from typing import Literal

from pydantic import Field

from fedids_protocol.query import Query, Tensor
from fedids_protocol.secagg.fixed_point import AggregateSpec

MAX_CUTS = 10
_ALL_WEIGHT = 2.0  # Each class's weights add up to 1, give or take rounding.


class WeighBins(Query):
    """Add the last cuts with their votes. Then, for each class, sums its rows' weight less the others' by code."""

    kind: Literal["weigh_codes"] = "weigh_codes"
    turn: int = Field(ge=0)
    cuts: Tensor  # (classes, cuts, 2)
    votes: Tensor  # (classes, cuts + 1), the last for a learner that always says 1.
    log_totals: Tensor  # (classes,) of the rows' weights.
    bins: int  # Of all columns together.

    def sums(self) -> list[AggregateSpec]:
        return [AggregateSpec((len(self.votes), self.bins), _ALL_WEIGHT)]


class WeighPatterns(Query):
    """For each class, sums the weight of the others' rows and of its own, by what all its cuts say of them."""

    kind: Literal["weigh_patterns"] = "weigh_patterns"
    cuts: Tensor

    def sums(self) -> list[AggregateSpec]:
        return [AggregateSpec((len(self.cuts), 2, 1 << min(self.cuts.shape[1], MAX_CUTS)), _ALL_WEIGHT)]
