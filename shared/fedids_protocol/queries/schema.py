"""Questions that lead to one feature space for all sites."""

from collections.abc import Sequence
from enum import IntEnum, StrEnum
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from fedids.features.binning import BINS, Column
from fedids.features.schema import FeatureSchema
from fedids.features.versions import FIRST_VERSION
from fedids.limits import MAX_NAME_BYTES
from fedids.types import Array, Strict
from fedids_protocol.query import TOTAL_WEIGHT, Query, Tensor
from fedids_protocol.secagg.fixed_point import AggregateSpec
from fedids_protocol.secagg.iblt import IBLT

NAME_BYTES = 1 + MAX_NAME_BYTES
VALUE_BYTES = 2 + 6  # The column's position, and the value's hash.
NOT_APPROVED = "not approved for sharing"  # A reason for leaving a column out.
NUMERIC_SHARE = 0.95  # Of a column's cells. From here up it holds numbers, and the rest are stray words.


def row_weights(class_rows: list[int], power: float, emphasis: Sequence[float] = ()) -> Array:
    """A row's weight in each class, in proportion to `rows ** -power`.

    All the federation's rows add up to 1, which bounds every sum.
    """
    rows = np.maximum(class_rows, 1)
    weights = rows**-power * (emphasis or 1)
    return np.asarray(weights / (weights @ rows))


class GlobalSchema(Strict):
    """What the survey settled."""

    feature_schema: Annotated[FeatureSchema, Field(alias="space")]
    classes: list[str]  # The first is benign.
    class_of: dict[str, int]  # By label, as in the bag of names.
    class_rows: list[int]
    has_history: bool
    history_summaries: list[str] = Field(default_factory=list)  # The features that the LSTM is not shown.
    unlabelled_rows: int = 0
    is_supervised: bool = True  # Otherwise unlabelled rows count as benign, and only anomaly members are trained.
    emphasis: list[float] = Field(default_factory=list)  # On each class's weight, if they are not all 1.

    def row_weights(self, power: float) -> Array:
        return row_weights(self.class_rows, power, self.emphasis)


class NameKind(StrEnum):
    """The first letter of an item in the bag of names."""

    COLUMN = "c"
    BENIGN = "b"
    ATTACK = "a"
    INPUT = "i"
    TIME = "t"
    ENTITY = "e"
    WITHDRAWN = "w"  # A class of the current model that a site has taken back.


class ColumnStat(IntEnum):
    """What is counted of a column: cells, except where it says otherwise."""

    PRESENT = 0
    NUMBER = 1
    TIME = 2  # Numbers in the range of today's Unix times, or of another such clock.
    SERIAL = 3  # Whole numbers, in a column where none repeats.
    ASCENDING = 4  # The same, and each is above the last.
    ADDRESS = 5
    DATE = 6
    TEXT = 7
    RARE = 8
    COMMON_VALUES = 9  # Distinct values that the site would list.
    NOT_KEPT = 10  # Sites that did not ask to keep it.
    NOT_VETTED = 11  # Sites that do not know whether it is leaky.
    NOT_TEXT = 12  # Sites that do not allow its words.
    UNAPPROVED = 13  # Common values that count as `other`, because the site has not approved them.
    ZERO = 14
    ONE = 15  # Or minus one.
    WHOLE = 16
    IN_ROW_ORDER = 17  # Numbers at sites where the column follows the order of the rows,
    OUT_OF_ROW_ORDER = 18  # and at those where it does not.
    PROTOCOL = 19  # Public names of protocols, services and states of connections.
    ADDRESS_NUMBER = 20  # Whole numbers that, as IPv4 addresses, are private ones.


class SchemaQuery(Query):
    pass


class ListNames(SchemaQuery):
    kind: Literal["list_names"] = "list_names"
    iblt: IBLT
    feature_version: int = Field(FIRST_VERSION, ge=FIRST_VERSION)  # Sites list only the features of this version.

    def sums(self) -> list[AggregateSpec]:
        return [self.iblt.sum]


class ProfileColumns(SchemaQuery):
    """Each column's traits, and how many sites know their rows' hosts."""

    kind: Literal["profile_columns"] = "profile_columns"
    columns: list[str]

    def sums(self) -> list[AggregateSpec]:
        return [AggregateSpec((len(self.columns), len(ColumnStat)), bits=64), AggregateSpec((1,))]


class CountClasses(SchemaQuery):
    """For each label, its rows, and its rows that are distinct in these columns. Then the rows without a label."""

    kind: Literal["count_classes"] = "count_classes"
    labels: list[str]  # As in the bag of names.
    max_rows: int | None = None  # Of each label, among which distinct ones are counted.
    columns: list[str]

    def sums(self) -> list[AggregateSpec]:
        return [AggregateSpec((len(self.labels), 2), bits=64), AggregateSpec((1,), bits=64)]


class ListValues(SchemaQuery):
    kind: Literal["list_values"] = "list_values"
    columns: list[str]
    as_words: bool = False
    iblt: IBLT

    def sums(self) -> list[AggregateSpec]:
        return [self.iblt.sum]


class CountValues(SchemaQuery):
    kind: Literal["count_values"] = "count_values"
    hashes: dict[str, list[int]]
    as_words: bool = False

    def sums(self) -> list[AggregateSpec]:
        return [AggregateSpec((len(hashes),), bits=64) for hashes in self.hashes.values()]


class Histograms(SchemaQuery):
    """For each column, the rows between its edges, and then those rows' share of the total class weight."""

    kind: Literal["histograms"] = "histograms"
    edges: dict[str, Tensor]
    row_weights: dict[str, float]  # By label.

    def sums(self) -> list[AggregateSpec]:
        cells = sum(len(edges) + 1 for edges in self.edges.values())
        return [AggregateSpec((cells,)), AggregateSpec((cells,), TOTAL_WEIGHT)]


class CountBins(SchemaQuery):
    """How often each column has each code, among benign rows, attacks and unlabelled rows."""

    kind: Literal["count_codes"] = "count_codes"
    feature_schema: FeatureSchema

    def sums(self) -> list[AggregateSpec]:
        return [AggregateSpec((len(self.feature_schema.columns), 3, BINS))]


class CountFlagged(SchemaQuery):
    """The attacks in which any of these columns has another code than its usual one, and all attacks."""

    kind: Literal["count_flagged"] = "count_flagged"
    columns: list[Column]

    def sums(self) -> list[AggregateSpec]:
        return [AggregateSpec((2,), bits=64)]
