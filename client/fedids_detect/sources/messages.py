"""Records from an MQTT broker. A message is acknowledged only once its results are stored."""

import queue
import secrets
import threading
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import orjson
from paho.mqtt.client import MQTTMessage

from fedids.errors import InputError
from fedids.readers import BLOCK_BYTES
from fedids.readers.decoder import Decoder
from fedids.readers.lines import Batch, Complaint
from fedids_detect.broker import Broker
from fedids_detect.sources.base import IDLE_S, Source
from fedids_detect.store import Store

_MOST_WAITING = 10_000  # Then the socket is left unread, and the broker has to hold the rest.
_REMEMBERED = 20_000  # Well under the 65,535 after which a message's number comes round again.
_ANSWER_S = 10


class Messages(Source):
    def __init__(self, broker: Broker, store: Store, complaint: Complaint) -> None:
        self._broker, self._store, self._decoder = broker, store, Decoder(complaint, rows_are_lines=True)
        if store.is_lasting and not store.fact("session"):
            store.set_fact("session", f"fedids{secrets.token_hex(8)}")
        self._decoder.resume(store.fact("header", "").encode())
        self._stored = dict.fromkeys(row[0] for row in store.execute("SELECT message FROM delivered ORDER BY id"))
        self._waiting: queue.Queue[tuple[int, MQTTMessage]] = queue.Queue(_MOST_WAITING)
        self._taken: list[tuple[int, MQTTMessage]] = []
        self._fresh: list[int] = []
        self._connection, self._is_subscribed, self._answered = 0, False, threading.Event()

        self._client = client = broker.client(store.fact("session", ""))
        client.on_message = lambda _, __, message: self._waiting.put((self._connection, message))
        client.on_subscribe = self._subscribed
        if any(("#" in level or "+" in level) and len(level) > 1 for level in broker.topic.split("/")) or (
            "#/" in broker.topic
        ):
            raise InputError(f"{broker.name}: a wildcard must be a whole level of the topic, and # the last")
        broker.connect(client, self._subscribe)
        if self._answered.wait(_ANSWER_S) and not self._is_subscribed:
            raise InputError(f"{broker.name}: the broker refused the subscription")

    def read(self) -> Iterator[list[Batch] | None]:
        while True:
            self.problem, self._taken, self._fresh, lines, size = self._broker.problem, [], [], list[bytes](), 0
            with suppress(queue.Empty):
                while size < BLOCK_BYTES and len(self._taken) < _MOST_WAITING:
                    self._taken.append(self._waiting.get(block=not self._taken, timeout=IDLE_S))
                    if self._is_fresh(message := self._taken[-1][1]):
                        lines.append(_as_lines(bytes(message.payload)))
                        size += len(lines[-1])
            block = b"".join(lines)
            yield list(self._decoder.feed(block, opens=block.startswith((b"{", b"#")))) if self._taken else None

    def save(self) -> None:
        self._store.execute_each("INSERT INTO delivered VALUES (NULL, ?)", [(key,) for key in self._fresh])
        self._store.set_fact("header", self._decoder.header.decode())

    def confirm(self) -> None:
        for connection, message in self._taken:
            if connection == self._connection:  # Others will come again, under a number that may now mean another.
                self._client.ack(message.mid, message.qos)
        if len(self._stored) > 1.5 * _REMEMBERED:
            self._stored = dict.fromkeys(list(self._stored)[-_REMEMBERED:])
        self._taken, self._fresh = [], []

    def _is_fresh(self, message: MQTTMessage) -> bool:
        """A broker repeats what it has no acknowledgement for, under the same number and marked as a repeat."""
        key = message.mid << 32 | zlib.crc32(message.payload)
        if message.dup and key in self._stored:
            return False
        if message.qos:
            self._stored[key] = None
            self._fresh.append(key)
        return True

    def _subscribe(self) -> None:
        self._connection += 1
        self._client.subscribe(self._broker.topic, qos=1)

    def _subscribed(self, _: Any, __: Any, ___: Any, reasons: list[Any], ____: Any) -> None:
        self._is_subscribed = not any(reason.is_failure for reason in reasons)
        self._answered.set()


def _as_lines(payload: bytes) -> bytes:
    """A message holds whole lines, or else one JSON object or a list of them, which may span lines."""
    if payload.lstrip().startswith((b"{", b"[")) and (b"\n" in payload.strip() or b"[" in payload[:1]):
        with suppress(orjson.JSONDecodeError, orjson.JSONEncodeError):
            rows = orjson.loads(payload)
            return b"".join(orjson.dumps(row) + b"\n" for row in (rows if isinstance(rows, list) else [rows]))
    return payload if payload.endswith(b"\n") else payload + b"\n"
