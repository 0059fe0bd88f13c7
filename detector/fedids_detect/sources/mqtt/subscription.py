"""A subscription that outlasts connections and restarts. It gives each message once, and counts those that are lost."""

import logging
import math
import secrets
import time
from contextlib import closing, suppress
from functools import lru_cache

from paho.mqtt.client import topic_matches_sub

from fedids.errors import InputError, error_context
from fedids_detect.mqtt.broker import Broker
from fedids_detect.mqtt.client import Client
from fedids_detect.mqtt.packets import Message
from fedids_detect.sources.mqtt.numbering import Numbering
from fedids_detect.state.losses import Losses
from fedids_detect.state.store import Store

_VERSION_TOPIC = b"$SYS/broker/version"
_DROPPED_TOPIC = b"$SYS/broker/publish/messages/dropped"
_RETRY_S = 1
_QUIET_S = 1
_RESEND_DELAY_S = 0.5  # For the broker to read the acknowledgements of what came before a gap.
_BURST = 500  # Messages. A broker drops only behind a backlog, and that arrives all at once.
_BURST_BYTES = 1 << 19  # Large messages fill the socket with fewer.
_REPORT_DELAY_S = 30  # Mosquitto publishes its count of dropped messages every 10 seconds.

_DROPPED = "messages that the broker dropped, at least"
_DROPPED_AT_QOS_0 = "messages that the broker dropped, for any of its subscribers, during a burst at QoS 0"
_AWAY_AT_QOS_0 = "the broker kept nothing that was published with QoS 0 while the detector was away; publish with QoS 1"
_SESSION_LOST = "the broker did not keep the detector's session, nor any message for it, while they were not connected"

log = logging.getLogger("fedids")


class Subscription:
    def __init__(self, broker: Broker, store: Store, losses: Losses) -> None:
        """The first connection must succeed, so that a wrong address shows at once. Later ones are tried for ever."""
        _check_wildcards(broker)
        self._broker, self._store, self._losses = broker, store, losses
        self._numbering = Numbering(store)
        self._address = [broker.host, broker.port]
        self._session: str = store.fact("session", "")
        stored = store.fact("subscription", {})
        self._had_session = stored.get("address") == self._address
        self._is_at_qos_0: bool = self._had_session and stored["is_at_qos_0"]
        # The topic whose retained messages have been scored. Format version 1 did not store it.
        self._earlier_topic: str = stored.get("topic", broker.topic if self._session else "")
        if store.is_persistent and not self._session:
            self._session = f"fedids{secrets.token_hex(8)}"
            store.set_fact("session", self._session)

        self._client: Client | None = None
        self._unacknowledged: list[int] = []
        self._strays: set[bytes] = set()
        self._dropped_by_broker: int | None = None
        self._since_probe = 0
        self._retry_s = self._heard_s = 0.0
        self._burst_s = -math.inf
        self._resend_s: float | None = None  # When to reconnect, so that the broker fills a gap.
        self._retried_after = 0  # The number before the last such gap.
        self.problem: str | None = None
        self.has_unsaved = False
        with error_context(broker.name):
            self._connect()

    def payloads(self, wait_s: float) -> list[bytes]:
        """Those that have newly arrived. Save and confirm before calling it again."""
        try:
            if not self._client and time.monotonic() >= self._retry_s:
                self._earlier_topic = self._broker.topic
                self._connect()
            if self._client and self._resend_s is not None and time.monotonic() >= self._resend_s:
                self._earlier_topic = self._broker.topic
                # The old connection is closed last, since a broker keeps far less for a client that is away.
                with closing(self._client):
                    self._connect()
            if not self._client:
                time.sleep(wait_s)
                return []
            messages = self._client.receive(wait_s)
            if not messages:
                self._probe(self._client)
        except OSError as error:
            self._disconnect(error)
            return []
        return self._fresh_payloads(messages) if messages else []

    def save(self) -> None:
        self._numbering.save()
        fact = {"address": self._address, "topic": self._broker.topic, "is_at_qos_0": self._is_at_qos_0}
        self._store.set_fact("subscription", fact)

    def confirm(self) -> None:
        """Messages are acknowledged only once they, or their results, are stored."""
        self._numbering.confirm()
        if self._client:
            with suppress(OSError):  # The broker then sends them again.
                self._client.acknowledge(self._unacknowledged)
        self._unacknowledged, self.has_unsaved = [], False

    def _connect(self) -> None:
        self._client = client = Client(self._broker, self._session)
        self._resend_s = None
        self._numbering.begin_connection(has_session=client.has_session)
        if self._had_session and not client.has_session:
            self._losses.add(_SESSION_LOST, None)
        elif self._is_at_qos_0:
            self._losses.add(_AWAY_AT_QOS_0, None)
        self._had_session, self._is_at_qos_0, self.has_unsaved = True, False, True
        if self._earlier_topic not in ("", self._broker.topic):
            client.unsubscribe(self._earlier_topic)
        client.subscribe(self._broker.topic)
        self._dropped_by_broker = None
        if client.is_version_5:  # Older brokers may hang up when asked for a topic that they do not offer.
            client.request_retained(_DROPPED_TOPIC.decode(), qos=0)
        self._since_probe, self._heard_s = _BURST, time.monotonic()
        self.problem = None

    def _disconnect(self, error: OSError) -> None:
        if self._client:
            self._client.close()
        problem = f"{self._broker.name}: the broker is not connected: {error.strerror or error}"
        if not self.problem:
            log.warning("%s", problem)
        self._client, self._retry_s, self.problem = None, time.monotonic() + _RETRY_S, problem

    def _probe(self, client: Client) -> None:
        """A gap shows only in the number of the message after it, so one is asked for when a burst has ended."""
        if client.is_version_5 and self._since_probe >= _BURST and time.monotonic() - self._heard_s > _QUIET_S:
            self._since_probe = 0
            client.request_retained(_VERSION_TOPIC.decode(), qos=1)
            client.request_retained(_DROPPED_TOPIC.decode(), qos=0)

    def _fresh_payloads(self, messages: list[Message]) -> list[bytes]:
        self._heard_s, self.has_unsaved = time.monotonic(), True
        self._since_probe += len(messages)
        sizes_at_qos_0 = [len(message.payload) for message in messages if not message.number]
        if len(sizes_at_qos_0) >= _BURST or sum(sizes_at_qos_0) >= _BURST_BYTES:
            self._burst_s = self._heard_s
        payloads = []
        for message in messages:
            if message.number:
                if self._awaits_resending(message):
                    continue
                self._unacknowledged.append(message.number)
                if self._numbering.is_repeat(message):
                    continue
            if not _matches(self._broker.topic, message.topic):
                self._take_other(message)
            elif not message.is_retained:
                payloads.append(message.payload)
                self._is_at_qos_0 = not message.number
            elif not _matches(self._earlier_topic, message.topic):
                payloads.append(message.payload)
        if dropped := self._numbering.take_dropped():
            self._losses.add(_DROPPED, dropped)
        return payloads

    def _awaits_resending(self, message: Message) -> bool:
        """What Mosquitto drops behind a full socket, it sends again on the session's next connection.

        So nothing after a gap is taken until then. Only a gap that is still there is a loss.
        """
        numbering = self._numbering
        may_retry = self._resend_s is None and numbering.last != self._retried_after
        if self._session and may_retry and numbering.follows_a_gap(message):
            self._resend_s = time.monotonic() + _RESEND_DELAY_S
            self._retried_after = numbering.last
        return self._resend_s is not None

    def _take_other(self, message: Message) -> None:
        if message.topic == _VERSION_TOPIC:
            if message.payload.startswith(b"mosquitto"):
                self._numbering.trust()
        elif message.topic == _DROPPED_TOPIC:
            if message.payload.isdigit():
                self._count_drops_at_qos_0(int(message.payload))
        elif message.topic not in self._strays and self._client:
            self._strays.add(message.topic)
            topic = message.topic.decode(errors="replace")
            log.warning("Messages on %s come from an earlier subscription, and are not scored.", topic)
            with suppress(OSError):
                self._client.unsubscribe(topic)

    def _count_drops_at_qos_0(self, total: int) -> None:
        """Such messages have no numbers, so only the broker's own count shows them."""
        earlier, self._dropped_by_broker = self._dropped_by_broker, total
        had_burst = self._is_at_qos_0 and time.monotonic() - self._burst_s < _REPORT_DELAY_S
        if had_burst and earlier is not None and total > earlier:
            self._losses.add(_DROPPED_AT_QOS_0, total - earlier)


@lru_cache(1 << 14)
def _matches(pattern: str, topic: bytes) -> bool:
    if pattern.startswith("$share/"):  # A shared subscription names its group first.
        pattern = pattern.split("/", 2)[-1]
    return topic_matches_sub(pattern.removeprefix("$queue/"), topic.decode(errors="replace"))


def _check_wildcards(broker: Broker) -> None:
    is_mixed = any(len(level) > 1 and set(level) & set("#+") for level in broker.topic.split("/"))
    if is_mixed or "#/" in broker.topic:
        raise InputError(f"{broker.name}: a wildcard must be a whole level of the topic, and # the last")
