"""Round trips over a Flower Grid."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from fedids.types import Array
from fedids_protocol import messages, transport
from fedids_protocol.clock import SYSTEM_CLOCK, Clock
from fedids_protocol.errors import ProtocolError
from fedids_protocol.messages import MaskedAnswers, Refusal, RefusalCause, Reply, RoundRequest
from fedids_protocol.query import Query
from fedids_protocol.secagg import masking
from fedids_server.checkpoint import Checkpoint


class RoundInterruptedError(Exception):
    """A trip cannot end, but the training can go on: without the sites that have gone, or with one that restarted."""

    def __init__(self, cause: str, gone: Sequence[str] = ()) -> None:
        super().__init__(cause)
        self.gone = list(gone)


@dataclass(frozen=True)
class Sites:
    nodes: Mapping[str, int]
    is_gone: Callable[[str, float], bool] = lambda site, waited_s: False
    max_bytes: dict[str, int] = field(default_factory=dict)
    poll_s: float = 0.005
    clock: Clock = SYSTEM_CLOCK

    def replies(
        self, grid: transport.Grid, names: Sequence[str], kind: str, packed: bytes
    ) -> Iterator[tuple[str, Reply | None]]:
        """Each site's reply as it arrives, or None once the site has gone."""
        for site in names:
            if len(packed) > self.max_bytes.get(site, len(packed)):
                raise ProtocolError(f"a message of {len(packed) / 1e6:.1f} MB is above the max_message_mb of {site}")
        sent = [transport.Message(transport.carrying(packed), self.nodes[site], kind) for site in names]
        waiting, start = dict(zip(grid.push_messages(sent), names, strict=True)), self.clock.monotonic()
        while waiting:
            for message in grid.pull_messages(list(waiting)):
                site = waiting.pop(message.metadata.reply_to_message_id)
                try:
                    reply = messages.unpack_reply(transport.blob_of(message))
                except ProtocolError as error:
                    raise ProtocolError(f"{site}: {error}") from error
                yield site, reply
            waited_s = self.clock.monotonic() - start
            for message_id in [key for key, site in waiting.items() if self.is_gone(site, waited_s)]:
                yield waiting.pop(message_id), None
            if waiting:
                self.clock.sleep(self.poll_s)


class RoundRunner:
    """Puts the same questions to the whole cohort, and returns only their totals."""

    def __init__(self, grid: transport.Grid, sites: Sites, checkpoint: Checkpoint) -> None:
        self._grid, self._sites, self._at = grid, sites, checkpoint

    def run_round(self, queries: list[Query]) -> list[list[Array]]:
        at = self._at
        request = RoundRequest.model_validate(
            at.model_dump(include={"protocol", "run", "attempt", "cohort", "unlabelled"})
            | {"round": at.rounds, "queries": queries}
        )
        packed, masked = messages.pack(request), []
        for site, reply in self._sites.replies(self._grid, at.cohort, messages.TRAIN, packed):
            match reply:
                case None:
                    raise RoundInterruptedError(f"{site} has gone, so the others go on without it.", [site])
                case Refusal(cause=RefusalCause.OUT_OF_STEP):
                    raise RoundInterruptedError(f"{site} has restarted, so the stage starts again.")
                case Refusal(cause=RefusalCause.BAD_DATA):
                    raise RoundInterruptedError(f"{site} refused: {reply.reason}. The others go on without it.", [site])
                case Refusal():
                    raise ProtocolError(f"{site} refused: {reply.reason}")
                case MaskedAnswers() if list(map(len, reply.masked)) == masking.reply_sizes(request.sums()):
                    masked.append(reply.masked)
                case _:
                    cause = "it does not have the size that was asked for"
                    raise ProtocolError(f"{site}: a message is malformed ({cause})")
        at.rounds += 1
        at.bytes_to_a_site += len(packed)
        at.bytes_from_a_site += sum(map(len, masked[0]))
        totals = iter(masking.unmask(request.sums(), masked))
        return [[next(totals) for _ in query.sums()] for query in queries]
