"""The beginning of a training: each site bins its rows by the global schema, and splits them."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Annotated, Literal

from pydantic import Field

from fedids.types import IntArray
from fedids_protocol.queries.schema import GlobalSchema
from fedids_protocol.query import MIN_ROWS, Query
from fedids_protocol.secagg.fixed_point import AggregateSpec
from fedids_protocol.settings import Settings


class Split(IntEnum):
    """What a row is used for. Only a simulation has test rows."""

    TRAINING = 0
    VALIDATION = 1
    TEST = 2


@dataclass(frozen=True)
class SplitCounts:
    """How the rows were split.

    Attributes:
        rows: (splits, classes), indexed by `Split`. None unless `Begin.with_counts`.
    """

    rows: IntArray | None = None


class Begin(Query[SplitCounts]):
    """Bin and split the rows, and discard whatever earlier stages left. Every later stage works on these rows.

    It is stored with each model's offer, so its fields keep their stored keys.

    Attributes:
        global_schema: The features and classes.
        settings: The training's settings.
        with_counts: False when a training begins again, since two counts of different cohorts would differ by exactly
            the missing site's.
        max_class_rows: If given, a site trains on a sample of at most this many rows of each class.
    """

    kind: Literal["begin"] = "begin"
    suppression = "Nothing of the counts. From here on, a value that is not approved is binned as `other`."

    global_schema: Annotated[GlobalSchema, Field(alias="plan")]
    settings: Settings
    with_counts: bool = True
    max_class_rows: Annotated[int | None, Field(alias="most_class_rows", ge=MIN_ROWS)] = None

    def sums(self) -> dict[str, AggregateSpec]:
        """Counts, if they are asked for."""
        if not self.with_counts:
            return {}
        return {"rows": AggregateSpec((len(Split), len(self.global_schema.classes)), bits=64)}
