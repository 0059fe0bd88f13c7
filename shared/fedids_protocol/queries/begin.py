"""The query that begins a training."""

from enum import IntEnum
from typing import Annotated, Literal

from pydantic import Field

from fedids_protocol.queries.schema import GlobalSchema
from fedids_protocol.query import MIN_ROWS, Query
from fedids_protocol.secagg.fixed_point import AggregateSpec
from fedids_protocol.settings import Settings


class Split(IntEnum):
    TRAINING = 0
    VALIDATION = 1
    TEST = 2


class Begin(Query):
    """Code, split and balance the rows. Counts each part's rows by class, if asked."""

    kind: Literal["begin"] = "begin"
    global_schema: Annotated[GlobalSchema, Field(alias="plan")]
    settings: Settings
    with_counts: bool = True
    max_class_rows: Annotated[int | None, Field(alias="most_class_rows", ge=MIN_ROWS)] = None

    def sums(self) -> list[AggregateSpec]:
        return [AggregateSpec((len(Split), len(self.global_schema.classes)), bits=64)] * self.with_counts
