"""How stages are written and combined.

A stage is a generator. It yields the queries of one round, is sent their totals in the same order, and returns its
result. So it reads as straight-line code, knows nothing of the network, and can share rounds with other stages:

    def count_benign_rows(trees: TreeStructures) -> Stage[int]:
        total = yield from ask(CountLeaves(column=trees.column, threshold=trees.threshold))
        return total.benign_rows.sum() // len(trees)
"""

from collections.abc import Callable, Generator, Mapping
from typing import Any, TypeVar

from fedids_protocol.errors import ProtocolError
from fedids_protocol.query import Answer, ItemsQuery, Query
from fedids_protocol.secagg.iblt import IBLT

Result = TypeVar("Result")
Other = TypeVar("Other")

Queries = list[Query[Any]]
Totals = list[Any]  # For each query, an instance of its answer type.
Stage = Generator[Queries, Totals, Result]

_IBLT_GROWTH = (1, 4, 16, 64)


def ask(query: Query[Answer]) -> Stage[Answer]:
    """Put a query to the cohort in one round, and return the total of the sites' answers."""
    total: Answer
    (total,) = yield [query]
    return total


def by_name(stages: Mapping[str, Stage[Result]]) -> Stage[dict[str, Result]]:
    """Run independent stages side by side, so that they share rounds, and return each one's result.

    No stage may rely on another's queries coming first in a round. `starting_with` is for that.
    """
    results: dict[str, Result] = {}
    totals_due: dict[str, Any] = dict.fromkeys(stages)  # None starts a generator.
    while True:
        asked = {}
        for name, totals in totals_due.items():
            try:
                asked[name] = stages[name].send(totals)
            except StopIteration as stop:
                results[name] = stop.value
        if not asked:
            return {name: results[name] for name in stages}
        all_totals = iter((yield [query for queries in asked.values() for query in queries]))
        totals_due = {name: [next(all_totals) for _ in queries] for name, queries in asked.items()}


def together(one: Stage[Result], other: Stage[Other]) -> Stage[tuple[Result, Other]]:
    """As `by_name`, for two stages whose results differ in type."""
    stages: dict[str, Stage[Any]] = {"one": one, "other": other}
    results = yield from by_name(stages)
    return results["one"], results["other"]


def starting_with(
    setup: Query[Answer], stage: Stage[Result], on_total: Callable[[Answer], None] = lambda total: None
) -> Stage[Result]:
    """Run a stage that needs the sites to have seen another query first, without spending a round on that query.

    Args:
        setup: It goes ahead of the stage's first queries in the same round, and a site answers a round in order.
            If the stage asks nothing, it is not sent.
        stage: The stage.
        on_total: Is given the total for `setup`, as soon as that round has ended.
    """
    try:
        setup_total, *totals = yield [setup, *next(stage)]
        on_total(setup_total)
        while True:
            totals = yield stage.send(totals)
    except StopIteration as stop:
        result: Result = stop.value
        return result


def gather(query_with: Callable[[IBLT], ItemsQuery], capacity: int, item_bytes: int) -> Stage[dict[bytes, int]]:
    """Collect the sites' items, asking again with a larger table while the last was too full to decode.

    Args:
        query_with: Makes the query for a table of given dimensions.
        capacity: How many distinct items are expected.
        item_bytes: The greatest length of an item.

    Returns:
        How often each item was sent, in the items' sorted order.
    """
    for growth in _IBLT_GROWTH:
        iblt = IBLT(capacity=max(1, capacity) * growth, item_bytes=item_bytes)
        total = yield from ask(query_with(iblt))
        items = iblt.decode(total.table)
        if items is not None:
            return items
    raise ProtocolError("the sites' items could not be read from their sum")


def drive(stage: Stage[Result], run_round: Callable[[Queries], Totals]) -> Result:
    """Run a stage to its end, getting each round's totals from `run_round`."""
    try:
        queries = next(stage)
        while True:
            queries = stage.send(run_round(queries))
    except StopIteration as stop:
        result: Result = stop.value
        return result
