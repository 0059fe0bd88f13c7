"""What all queries have in common: a typed answer, and the encoding of that answer for secure aggregation."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import GetPydanticSchema

from fedids.types import FloatArray, IntArray, Strict, UInt8Array
from fedids_protocol.secagg.fixed_point import AggregateSpec, NumberArray
from fedids_protocol.secagg.iblt import IBLT

MIN_ROWS = 5  # A category value, a tail of numbers or a proposed leaf with fewer of a site's rows is suppressed.
MAX_TOTAL_WEIGHT = 1.01  # The sample weights of all the federation's rows add up to 1, give or take rounding.
COUNT = AggregateSpec((), bits=64)

# The types of a query's array fields. pydantic cannot check a dtype, so it checks only that the value is an array.
_AS_ANY_ARRAY = GetPydanticSchema(lambda _, schema_of: schema_of(np.ndarray))
FloatField = Annotated[FloatArray, _AS_ANY_ARRAY]
Int16Field = Annotated[NDArray[np.int16], _AS_ANY_ARRAY]
UInt8Field = Annotated[UInt8Array, _AS_ANY_ARRAY]

Answer = TypeVar("Answer")


@dataclass(frozen=True)
class NoAnswer:
    """The answer to a query that only tells a site something."""


class Query(Strict, Generic[Answer]):
    """Something that the coordinator asks of every site in the cohort.

    `Answer` is a dataclass of numbers and arrays. A site's handler returns one, and the coordinator's stage receives
    another, in which each field is summed over the sites. A subclass gives:

    - `kind`, a `Literal` field that names it on the wire and in a site's audit log;
    - `sums`, which says how each field of the answer is encoded;
    - `suppression`, which says what a site leaves out of the answer, for whoever reviews what it can reveal.

    The last two are not needed where the answer is `NoAnswer`. The query then needs a place in `AnyQuery`, a handler,
    and an entry in the site's `ANSWERED`. tests/unit/protocol/test_query_contract.py names whichever is missing.
    """

    suppression: ClassVar[str]

    @classmethod
    def answer_type(cls) -> type[Answer]:
        """The dataclass in `Query[...]` that this class derives from."""
        for base in cls.__mro__:
            if issubclass(base, Query) and base.__pydantic_generic_metadata__["origin"] is Query:
                answer_type: type[Answer] = base.__pydantic_generic_metadata__["args"][0]
                return answer_type
        raise TypeError(f"{cls.__name__} must derive from Query[...], with the type of its answer")

    def sums(self) -> dict[str, AggregateSpec]:
        """The encoding of each field of the answer, by the field's name. A field that is left out here is None."""
        return {}

    def to_arrays(self, answer: Answer) -> list[NumberArray]:
        """The answer's fields, in the order of `sums`."""
        return [np.asarray(getattr(answer, name)) for name in self.sums()]

    def from_arrays(self, arrays: Iterable[NumberArray]) -> Answer:
        """The inverse of `to_arrays`."""
        values = (array if array.ndim else array.item() for array in arrays)
        return self.answer_type()(**dict(zip(self.sums(), values, strict=True)))

    def add_up(self, answers: Sequence[Answer]) -> Answer:
        """The total of some answers that are at hand in the clear, as in a process that holds all the rows."""
        by_field = zip(*map(self.to_arrays, answers), strict=True)
        return self.from_arrays(np.sum(arrays, axis=0) for arrays in by_field)


@dataclass(frozen=True)
class EncodedItems:
    """A set of byte strings.

    Attributes:
        table: The items as `IBLT.encode` gives them.
    """

    table: IntArray


class ItemsQuery(Query[EncodedItems]):
    """A query whose total is the union of the sites' sets."""

    iblt: IBLT

    def sums(self) -> dict[str, AggregateSpec]:
        """The table, as counts."""
        return {"table": self.iblt.spec}
