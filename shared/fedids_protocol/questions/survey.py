"""Questions that lead to one feature space for all sites."""

from collections.abc import Sequence
from enum import IntEnum, StrEnum
from typing import Literal

import numpy as np

from fedids.base import Array
from fedids.columns import CODES, Column
from fedids.limits import MAX_NAME_BYTES
from fedids.space import FeatureSpace
from fedids_protocol.bag import Bag
from fedids_protocol.questions.base import ALL_SHARES, Question, Tensor
from fedids_protocol.sums import Sum

NAME_BYTES = 1 + MAX_NAME_BYTES
VALUE_BYTES = 2 + 6  # The column's position, and the value's hash.
NOT_APPROVED = "not approved for sharing"  # A reason for leaving a column out.
NUMERIC_SHARE = 0.95  # Of a column's cells. From here up it holds numbers, and the rest are stray words.


def row_shares(class_rows: list[int], power: float, emphasis: Sequence[float] = ()) -> Array:
    """A row's weight in each class, in proportion to `rows ** -power`.

    All the federation's rows add up to 1, which bounds every sum.
    """
    rows = np.maximum(class_rows, 1)
    weights = rows**-power * (emphasis or 1)
    return np.asarray(weights / (weights @ rows))


class NameKind(StrEnum):
    """The first letter of an item in the bag of names."""

    COLUMN = "c"
    BENIGN = "b"
    ATTACK = "a"
    INPUT = "i"
    TIME = "t"
    ENTITY = "e"
    WITHDRAWN = "w"  # A class of the current model that a site has taken back.


class Trait(IntEnum):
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


class Surveying(Question):
    pass


class ListNames(Surveying):
    kind: Literal["list_names"] = "list_names"
    bag: Bag

    def sums(self) -> list[Sum]:
        return [self.bag.sum]


class ProfileColumns(Surveying):
    """Each column's traits, and how many sites know their rows' hosts."""

    kind: Literal["profile_columns"] = "profile_columns"
    columns: list[str]

    def sums(self) -> list[Sum]:
        return [Sum((len(self.columns), len(Trait)), bits=64), Sum((1,))]


class CountClasses(Surveying):
    """For each label, its rows, and its rows that are distinct in these columns. Then the rows without a label."""

    kind: Literal["count_classes"] = "count_classes"
    labels: list[str]  # As in the bag of names.
    most_rows: int | None = None  # Of each label, among which distinct ones are counted.
    columns: list[str]

    def sums(self) -> list[Sum]:
        return [Sum((len(self.labels), 2), bits=64), Sum((1,), bits=64)]


class ListValues(Surveying):
    kind: Literal["list_values"] = "list_values"
    columns: list[str]
    as_words: bool = False
    bag: Bag

    def sums(self) -> list[Sum]:
        return [self.bag.sum]


class CountValues(Surveying):
    kind: Literal["count_values"] = "count_values"
    hashes: dict[str, list[int]]
    as_words: bool = False

    def sums(self) -> list[Sum]:
        return [Sum((len(hashes),), bits=64) for hashes in self.hashes.values()]


class Histograms(Surveying):
    """For each column, the rows between its edges, and then those rows' share of the total class weight."""

    kind: Literal["histograms"] = "histograms"
    edges: dict[str, Tensor]
    row_shares: dict[str, float]  # By label.

    def sums(self) -> list[Sum]:
        cells = sum(len(edges) + 1 for edges in self.edges.values())
        return [Sum((cells,)), Sum((cells,), ALL_SHARES)]


class CountCodes(Surveying):
    """How often each column has each code, among benign rows, attacks and unlabelled rows."""

    kind: Literal["count_codes"] = "count_codes"
    space: FeatureSpace

    def sums(self) -> list[Sum]:
        return [Sum((len(self.space.columns), 3, CODES))]


class CountFlagged(Surveying):
    """The attacks in which any of these columns has another code than its usual one, and all attacks."""

    kind: Literal["count_flagged"] = "count_flagged"
    columns: list[Column]

    def sums(self) -> list[Sum]:
        return [Sum((2,), bits=64)]
