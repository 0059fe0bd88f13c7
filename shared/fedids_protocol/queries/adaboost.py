"""M-AdaBoost: one AdaBoost model of decision stumps for each class against the rest.

A stump is a column and a threshold. Its output is 1 for a row whose bin is at least the threshold, and otherwise -1.
"""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from fedids.types import FloatArray
from fedids_protocol.query import FloatField, Int16Field, Query
from fedids_protocol.secagg.fixed_point import AggregateSpec

MAX_STUMPS = 10  # In one `WeighPatterns`, whose answer doubles in size with each.
_MAX_WEIGHT = 2.0  # Each class's boosting weights add up to 1, give or take rounding.


@dataclass(frozen=True)
class BinWeights:
    """What the weighted error of every possible stump follows from.

    Attributes:
        signed_weight: (classes, bins of all columns): the boosting weight of the class's own rows in the bin, less
            that of the other rows.
    """

    signed_weight: FloatArray


class WeighBins(Query[BinWeights]):
    """Add the last turn's stumps to the models, reweight the rows, and sum their weights by bin.

    Attributes:
        turn: In turn 0 a site starts the models afresh.
        stumps: (classes, stumps, 2): the last turn's columns and thresholds.
        votes: (classes, stumps): their coefficients.
        bias: (classes,): the last turn's coefficient of the learner whose output is always 1.
        log_normalisers: (classes,): the logarithm of the federation's exponential loss, which scales the weights to
            a total of 1.
        bins: The number of bins of all columns together.
    """

    kind: Literal["weigh_bins"] = "weigh_bins"
    suppression = "Synthetic rows. A bin's sum includes the site's real rows in it, however few."

    turn: int = Field(ge=0)
    stumps: Int16Field
    votes: FloatField
    bias: FloatField
    log_normalisers: FloatField
    bins: int

    def sums(self) -> dict[str, AggregateSpec]:
        """Boosting weights."""
        return {"signed_weight": AggregateSpec((len(self.votes), self.bins), _MAX_WEIGHT)}


@dataclass(frozen=True)
class PatternWeights:
    """The joint table of some stumps' outputs. Bit i of a pattern's number is set where stump i outputs 1.

    Attributes:
        others: (classes, patterns): the boosting weight of the rows that are not of the class.
        own: (classes, patterns): that of the class's own rows.
    """

    others: FloatArray
    own: FloatArray


class WeighPatterns(Query[PatternWeights]):
    """Sum the rows' boosting weights by the outputs of all of a class's candidate stumps.

    Attributes:
        stumps: (classes, stumps, 2): columns and thresholds.
    """

    kind: Literal["weigh_patterns"] = "weigh_patterns"
    suppression = "Synthetic rows. A site refuses more than MAX_STUMPS stumps, which would tell its rows apart."

    stumps: Int16Field

    def sums(self) -> dict[str, AggregateSpec]:
        """Boosting weights."""
        patterns = 2 ** min(self.stumps.shape[1], MAX_STUMPS)
        by_pattern = AggregateSpec((len(self.stumps), patterns), _MAX_WEIGHT)
        return {"others": by_pattern, "own": by_pattern}
