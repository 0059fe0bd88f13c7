"""How stages are written and combined."""

from collections.abc import Callable, Generator
from typing import Any, TypeVar

from fedids.base import Array
from fedids_protocol.bag import Bag
from fedids_protocol.errors import ProtocolError
from fedids_protocol.questions import Question

Result = TypeVar("Result")
# Yields one round trip's questions, and is sent each question's totals.
Stage = Generator[list[Question], list[list[Array]], Result]


def ask(question: Question) -> Stage[list[Array]]:
    (totals,) = yield [question]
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
        totals = iter((yield [question for questions in asked.values() for question in questions]))
        inboxes = {position: [next(totals) for _ in questions] for position, questions in asked.items()}


def by_name(stages: dict[str, Stage[Result]]) -> Stage[dict[str, Result]]:
    return dict(zip(stages, (yield from together(*stages.values())), strict=True))


def gather(question: Callable[[Bag], Question], capacity: int, item_bytes: int) -> Stage[dict[bytes, int]]:
    """Collect the sites' items, asking again with a larger bag if it was too full."""
    for growth in (1, 4, 16, 64):
        bag = Bag(capacity=max(1, capacity) * growth, item_bytes=item_bytes)
        (total,) = yield from ask(question(bag))
        if (items := bag.empty(total)) is not None:
            return items
    raise ProtocolError("the sites' items could not be read from their sum")


def drive(stage: Stage[Result], trip: Callable[[list[Question]], list[list[Array]]]) -> Result:
    try:
        questions = next(stage)
        while True:
            questions = stage.send(trip(questions))
    except StopIteration as stop:
        result: Result = stop.value
        return result
