"""Reads records from an MQTT subscription, by way of an inbox in the store."""

import time
from collections.abc import Iterator
from contextlib import suppress

import orjson

from fedids.readers.decoder import Decoder
from fedids.readers.flow_buffer import FlowBuffer
from fedids.readers.formats.base import SchemaCheck
from fedids_detect.mqtt.broker import Broker
from fedids_detect.sources.base import IDLE_S, Read, Source, SourceStatus
from fedids_detect.sources.mqtt.inbox import Inbox
from fedids_detect.sources.mqtt.qos0_losses import BURST_MESSAGES
from fedids_detect.sources.mqtt.subscription import Subscription
from fedids_detect.state.losses import Losses
from fedids_detect.state.store import StateKey, Store

_MAX_SCORING_DELAY_S = 3  # While a burst is stored.
_HEADER = StateKey[str]("header")


class MqttSource(Source):
    """Each read takes all that has arrived, scores one block, and stores the rest, so that all can be acknowledged."""

    def __init__(self, broker: Broker, store: Store, check_schema: SchemaCheck, losses: Losses) -> None:
        """Subscribe, and raise InputError if the broker cannot be reached or refuses."""
        self._store = store
        self._header = store.get(_HEADER, "").encode()  # The one in force after the last line that was scored.
        self._decoder = Decoder(check_schema, rows_are_lines=True)
        self._decoder.resume(self._header)
        self._buffer = FlowBuffer()
        self._inbox = Inbox(store)
        self._subscription = Subscription(broker, store, losses)

    def read(self) -> Iterator[Read]:
        """Read for ever. A broker that goes away sets `problem`, and is waited for."""
        last_scored_s = time.monotonic()
        yield []  # Commits the subscription.
        while True:
            is_burst = self._fill_inbox() >= BURST_MESSAGES
            if is_burst and time.monotonic() - last_scored_s < _MAX_SCORING_DELAY_S:
                # A burst is first stored and acknowledged, since the broker drops what gets too far ahead of that.
                yield []
            else:
                last_scored_s = time.monotonic()
                yield self._decode_next_block()

    def status(self) -> SourceStatus:
        """The size of the backlog."""
        return {"unscored_bytes": self._inbox.waiting_bytes}

    def save(self) -> None:
        """Write the lines that are not scored yet, and which messages have been received."""
        self._inbox.save()
        self._subscription.save()
        self._store.put(_HEADER, self._header.decode())

    def confirm(self) -> None:
        """Acknowledge the messages, which are now committed."""
        self._inbox.confirm()
        self._subscription.confirm()

    def _fill_inbox(self) -> int:
        """Add what has arrived, and return how many messages that was."""
        if self._inbox.is_full:
            return 0
        payloads = self._subscription.receive(wait_s=0 if self._inbox.waiting_bytes else IDLE_S)
        for payload in payloads:
            self._inbox.add(_as_lines(payload))
        self.problem = self._subscription.problem
        return len(payloads)

    def _decode_next_block(self) -> Read:
        block = self._inbox.take()
        if block:
            may_change_format = block.startswith((b"{", b"#"))  # JSON, or a Zeek header.
            self._buffer.add(self._decoder.feed(block, starts_file=may_change_format))
        batches = []
        if self._buffer.is_ready():
            batches = self._buffer.take()
            self._header = self._decoder.header
            self._inbox.mark_scored()
        has_news = batches or block or self._subscription.has_unsaved
        return batches if has_news else None


def _as_lines(payload: bytes) -> bytes:
    """A message holds whole lines, or else one JSON object or a list of them, which may span lines."""
    may_be_json = payload.lstrip().startswith((b"{", b"["))
    if may_be_json and (payload.startswith(b"[") or b"\n" in payload.strip()):
        with suppress(orjson.JSONDecodeError, orjson.JSONEncodeError):
            parsed = orjson.loads(payload)
            rows = parsed if isinstance(parsed, list) else [parsed]
            return b"".join(orjson.dumps(row) + b"\n" for row in rows)
    return payload if payload.endswith(b"\n") else payload + b"\n"
