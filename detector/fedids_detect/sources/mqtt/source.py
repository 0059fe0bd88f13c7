"""Records from an MQTT broker."""

import time
from collections.abc import Iterator
from contextlib import suppress

import orjson

from fedids.readers.decoder import Decoder
from fedids.readers.flow_buffer import FlowBuffer
from fedids.readers.formats.base import Batch, SchemaCheck
from fedids_detect.mqtt.broker import Broker
from fedids_detect.sources.base import IDLE_S, Source, SourceStatus
from fedids_detect.sources.mqtt.inbox import Inbox
from fedids_detect.sources.mqtt.subscription import Subscription
from fedids_detect.state.losses import Losses
from fedids_detect.state.store import Store

_BURST = 500  # Messages in one read.
_LONGEST_DELAY_S = 3  # Of scoring, while a burst is stored.


class MqttSource(Source):
    """Each read takes all that has arrived, scores one block, and stores the rest, so that all can be acknowledged."""

    def __init__(self, broker: Broker, store: Store, complaint: SchemaCheck, losses: Losses) -> None:
        self._store = store
        self._decoder = Decoder(complaint, rows_are_lines=True)
        self._header: bytes = store.fact("header", "").encode()  # As it was after the last line that was scored.
        self._decoder.resume(self._header)
        self._inbox = Inbox(store)
        self._subscription = Subscription(broker, store, losses)

    def read(self) -> Iterator[list[Batch] | None]:
        inbox, subscription, gathering = self._inbox, self._subscription, FlowBuffer()
        scored_s = time.monotonic()
        yield []  # Stores the subscription.
        while True:
            payloads = [] if inbox.is_full else subscription.payloads(0 if inbox.waiting_bytes else IDLE_S)
            for payload in payloads:
                inbox.add(_as_lines(payload))
            self.problem = subscription.problem
            # A burst is first stored and acknowledged, since the broker drops what gets too far ahead of that.
            if len(payloads) >= _BURST and time.monotonic() - scored_s < _LONGEST_DELAY_S:
                yield []
                continue
            scored_s = time.monotonic()
            if block := inbox.take():
                gathering.add(self._decoder.feed(block, starts_file=block.startswith((b"{", b"#"))))
            batches = []
            if gathering.is_ready():
                batches, self._header = gathering.take(), self._decoder.header
                inbox.mark_scored()
            yield batches if batches or block or subscription.has_unsaved else None

    def status(self) -> SourceStatus:
        return {"unscored_bytes": self._inbox.waiting_bytes}

    def save(self) -> None:
        self._inbox.save()
        self._subscription.save()
        self._store.set_fact("header", self._header.decode())

    def confirm(self) -> None:
        self._inbox.confirm()
        self._subscription.confirm()


def _as_lines(payload: bytes) -> bytes:
    """A message holds whole lines, or else one JSON object or a list of them, which may span lines."""
    if payload.lstrip().startswith((b"{", b"[")) and (b"\n" in payload.strip() or b"[" in payload[:1]):
        with suppress(orjson.JSONDecodeError, orjson.JSONEncodeError):
            rows = orjson.loads(payload)
            return b"".join(orjson.dumps(row) + b"\n" for row in (rows if isinstance(rows, list) else [rows]))
    return payload if payload.endswith(b"\n") else payload + b"\n"
