"""Round trips over a Flower Grid."""

import secrets
import time
from collections.abc import Mapping

from fedids.base import Array
from fedids_protocol import flower, masks, messages
from fedids_protocol.errors import ProtocolError
from fedids_protocol.messages import Reply, Request
from fedids_protocol.questions import Question

_POLL_S = 0.01


class Driver:
    """Puts the same questions to every site, and returns only their totals."""

    def __init__(self, grid: flower.Grid, nodes: Mapping[str, int]) -> None:
        self._grid, self._nodes = grid, nodes
        self._run = secrets.token_hex(16)  # Never from the seed: it makes the mask streams fresh.
        self.cohort = sorted(nodes)
        self.trips = self.bytes_to_a_site = self.bytes_from_a_site = 0

    def trip(self, questions: list[Question]) -> list[list[Array]]:
        request = Request.model_validate(
            {"run": self._run, "attempt": 0, "trip": self.trips, "cohort": self.cohort, "questions": questions}
        )
        packed = messages.pack(request)
        replies = self._exchange(packed)
        self.trips += 1
        self.bytes_to_a_site += len(packed)
        self.bytes_from_a_site += max(map(len, replies.values()))
        totals = iter(masks.unmask(request.sums(), [_masked(site, reply) for site, reply in replies.items()]))
        return [[next(totals) for _ in question.sums()] for question in questions]

    def _exchange(self, packed: bytes) -> dict[str, bytes]:
        sent = [flower.Message(flower.carrying(packed), self._nodes[site], "train") for site in self.cohort]
        waiting = dict(zip(self._grid.push_messages(sent), self.cohort, strict=True))
        replies = {}
        while True:
            for message in self._grid.pull_messages(list(waiting)):
                site = waiting.pop(message.metadata.reply_to_message_id)
                if message.has_error():
                    raise ProtocolError(f"{site} did not answer")
                replies[site] = flower.blob_of(message)
            if not waiting:
                return replies
            time.sleep(_POLL_S)


def _masked(site: str, packed: bytes) -> list[bytes]:
    reply = messages.unpack(Reply, packed)
    if reply.refusal is not None:
        raise ProtocolError(f"{site} refused: {reply.refusal}")
    return reply.masked
