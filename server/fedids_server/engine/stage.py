"""How stages are written and combined."""

from collections.abc import Callable, Generator
from typing import Any, TypeVar

from fedids.types import Array
from fedids_protocol.errors import ProtocolError
from fedids_protocol.query import Query
from fedids_protocol.secagg.iblt import IBLT

Result = TypeVar("Result")
# Yields one round trip's questions, and is sent each question's totals.
Stage = Generator[list[Query], list[list[Array]], Result]


def ask(query: Query) -> Stage[list[Array]]:
    (totals,) = yield [query]
    return totals


def together(*stages: Stage[Any]) -> Stage[list[Any]]:
    """Run stages side by side, so that they share round trips."""
    results: list[Any] = [None] * len(stages)
    inboxes: dict[int, Any] = dict.fromkeys(range(len(stages)))
    while True:
        asked = {}
        for position, inbox in inboxes.items():
            try:
                asked[position] = stages[position].send(inbox)
            except StopIteration as stop:
                results[position] = stop.value
        if not asked:
            return results
        totals = iter((yield [query for queries in asked.values() for query in queries]))
        inboxes = {position: [next(totals) for _ in queries] for position, queries in asked.items()}


def by_name(stages: dict[str, Stage[Result]]) -> Stage[dict[str, Result]]:
    return dict(zip(stages, (yield from together(*stages.values())), strict=True))


def gather(query: Callable[[IBLT], Query], capacity: int, item_bytes: int) -> Stage[dict[bytes, int]]:
    """Collect the sites' items, asking again with a larger bag if it was too full."""
    for growth in (1, 4, 16, 64):
        iblt = IBLT(capacity=max(1, capacity) * growth, item_bytes=item_bytes)
        (total,) = yield from ask(query(iblt))
        if (items := iblt.decode(total)) is not None:
            return items
    raise ProtocolError("the sites' items could not be read from their sum")


def drive(stage: Stage[Result], run_round: Callable[[list[Query]], list[list[Array]]]) -> Result:
    try:
        queries = next(stage)
        while True:
            queries = stage.send(run_round(queries))
    except StopIteration as stop:
        result: Result = stop.value
        return result
