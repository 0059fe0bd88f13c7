"""A subscription that outlasts connections and restarts. It gives each message once, and counts those that are lost."""

import logging
import secrets
import time
from contextlib import closing, suppress
from functools import lru_cache
from typing import TypedDict

from paho.mqtt.client import topic_matches_sub

from fedids.errors import InputError, error_context
from fedids_detect.mqtt.broker import Broker
from fedids_detect.mqtt.client import Client
from fedids_detect.mqtt.packets import Message
from fedids_detect.sources.mqtt.numbering import Numbering
from fedids_detect.sources.mqtt.qos0_losses import BURST_MESSAGES, Qos0Losses
from fedids_detect.state.losses import Losses
from fedids_detect.state.store import StateKey, Store

_VERSION_TOPIC = b"$SYS/broker/version"
_DROPPED_TOPIC = b"$SYS/broker/publish/messages/dropped"
_RECONNECT_S = 1
_QUIET_S = 1  # After which a burst has ended.
_RESEND_DELAY_S = 0.5  # For the broker to read the acknowledgements of what came before the skipped messages.

_DROPPED = "messages that the broker dropped, at least"
_SESSION_LOST = "the broker did not keep the detector's session, nor any message for it, while they were not connected"

log = logging.getLogger("fedids")


class _StoredSubscription(TypedDict, total=False):
    address: list[str | int]  # The host and the port.
    topic: str
    is_at_qos_0: bool


_SESSION = StateKey[str]("session")  # The client id, under which the broker keeps messages.
_SUBSCRIPTION = StateKey[_StoredSubscription]("subscription")


class Subscription:
    """The detector's subscription to one topic.

    Attributes:
        problem: Why the broker is not connected, if so.
        has_unsaved: Whether anything has happened that must be committed.
    """

    def __init__(self, broker: Broker, store: Store, losses: Losses) -> None:
        """Connect and subscribe.

        Raises:
            InputError: If that fails, so that a wrong address shows at once. Later connections are tried for ever.
        """
        _check_wildcards(broker)
        self._broker = broker
        self._store = store
        self._losses = losses
        self._numbering = Numbering(store)
        self._address: list[str | int] = [broker.host, broker.port]

        stored = store.get(_SUBSCRIPTION, _StoredSubscription())
        self._session = store.get(_SESSION, "")
        self._had_session = stored.get("address") == self._address
        self._qos0_losses = Qos0Losses(losses, is_in_use=self._had_session and stored["is_at_qos_0"])
        # The topic whose retained messages have been scored. Format version 1 did not store it.
        self._earlier_topic = stored.get("topic", broker.topic if self._session else "")
        if store.is_persistent and not self._session:
            self._session = f"fedids{secrets.token_hex(8)}"
            store.put(_SESSION, self._session)

        self._client: Client | None = None
        self._reconnect_s = 0.0
        self._resend_s: float | None = None  # When to reconnect, so that the broker resends what it has skipped.
        self._resent_after_id = 0  # The packet id before the last such skip.
        self._unacknowledged: list[int] = []
        self._stray_topics: set[bytes] = set()
        self._messages_since_probe = 0
        self._last_message_s = 0.0
        self.problem: str | None = None
        self.has_unsaved = False
        with error_context(broker.name):
            self._connect()

    def receive(self, wait_s: float) -> list[bytes]:
        """The new payloads that have arrived, or do within `wait_s` seconds. Save and confirm before the next call."""
        try:
            self._reconnect_if_due()
            if not self._client:
                time.sleep(wait_s)
                return []
            messages = self._client.receive(wait_s)
            if not messages:
                self._probe_after_burst(self._client)
                return []
        except OSError as error:
            self._disconnect(error)
            return []
        return self._new_payloads(messages)

    def save(self) -> None:
        """Write which messages have been received."""
        self._numbering.save()
        is_at_qos_0 = self._qos0_losses.is_in_use
        stored = _StoredSubscription(address=self._address, topic=self._broker.topic, is_at_qos_0=is_at_qos_0)
        self._store.put(_SUBSCRIPTION, stored)

    def confirm(self) -> None:
        """Acknowledge the messages, now that they or their results are committed."""
        self._numbering.confirm()
        if self._client:
            with suppress(OSError):  # The broker then sends them again.
                self._client.acknowledge(self._unacknowledged)
        self._unacknowledged = []
        self.has_unsaved = False

    def _reconnect_if_due(self) -> None:
        due_s = self._resend_s if self._client else self._reconnect_s
        if due_s is None or time.monotonic() < due_s:
            return
        self._earlier_topic = self._broker.topic
        if not self._client:
            self._connect()
            return
        # The old connection is closed last, since a broker keeps far less for a client that is away.
        with closing(self._client):
            self._connect()

    def _connect(self) -> None:
        client = Client(self._broker, self._session)
        self._client = client
        self._resend_s = None
        self._numbering.begin_connection(has_session=client.has_session)
        is_session_lost = self._had_session and not client.has_session
        if is_session_lost:
            self._losses.add(_SESSION_LOST, None)
        self._qos0_losses.begin_connection(is_loss_reported=is_session_lost)
        self._had_session = True
        self.has_unsaved = True

        if self._earlier_topic not in ("", self._broker.topic):
            client.unsubscribe(self._earlier_topic)
        client.subscribe(self._broker.topic)
        if client.is_version_5:  # Older brokers may hang up when asked for a topic that they do not offer.
            client.request_retained(_DROPPED_TOPIC.decode(), qos=0)
        self._messages_since_probe = BURST_MESSAGES  # The end of a backlog may have been dropped, so a probe is due.
        self._last_message_s = time.monotonic()
        self.problem = None

    def _disconnect(self, error: OSError) -> None:
        if self._client:
            self._client.close()
        self._client = None
        self._reconnect_s = time.monotonic() + _RECONNECT_S
        problem = f"{self._broker.name}: the broker is not connected: {error.strerror or error}"
        if not self.problem:
            log.warning("%s", problem)
        self.problem = problem

    def _probe_after_burst(self, client: Client) -> None:
        """Dropped messages show only in the packet id of the next one, so one is asked for when a burst has ended."""
        had_burst = self._messages_since_probe >= BURST_MESSAGES
        is_quiet = time.monotonic() - self._last_message_s > _QUIET_S
        if client.is_version_5 and had_burst and is_quiet:
            self._messages_since_probe = 0
            client.request_retained(_VERSION_TOPIC.decode(), qos=1)
            client.request_retained(_DROPPED_TOPIC.decode(), qos=0)

    def _new_payloads(self, messages: list[Message]) -> list[bytes]:
        self._last_message_s = time.monotonic()
        self._messages_since_probe += len(messages)
        self._qos0_losses.note_read(messages)
        self.has_unsaved = True

        payloads = []
        for message in messages:
            if message.packet_id and not self._accept_at_qos_1(message):
                continue
            if not _matches(self._broker.topic, message.topic):
                self._handle_other_topic(message)
            elif not message.is_retained:
                payloads.append(message.payload)
                self._qos0_losses.is_in_use = not message.packet_id
            elif not _matches(self._earlier_topic, message.topic):
                payloads.append(message.payload)
        if dropped := self._numbering.take_dropped():
            self._losses.add(_DROPPED, dropped)
        return payloads

    def _accept_at_qos_1(self, message: Message) -> bool:
        """Whether to use a message now, which is so unless it is a repeat or comes after skipped ones.

        What Mosquitto drops behind a full socket, it sends again on the session's next connection. So nothing after a
        skip is taken until then, and only the messages that are skipped again are a loss.
        """
        if self._resend_s is not None:
            return False
        numbering = self._numbering
        may_ask_again = bool(self._session) and numbering.last_id != self._resent_after_id
        if may_ask_again and numbering.follows_skipped_ids(message):
            self._resend_s = time.monotonic() + _RESEND_DELAY_S
            self._resent_after_id = numbering.last_id
            return False
        self._unacknowledged.append(message.packet_id)
        return numbering.accept(message)

    def _handle_other_topic(self, message: Message) -> None:
        if message.topic == _VERSION_TOPIC:
            if message.payload.startswith(b"mosquitto"):
                self._numbering.trust()
        elif message.topic == _DROPPED_TOPIC:
            if message.payload.isdigit():
                self._qos0_losses.note_broker_total(int(message.payload))
        elif message.topic not in self._stray_topics and self._client:
            self._stray_topics.add(message.topic)
            topic = message.topic.decode(errors="replace")
            log.warning("Messages on %s come from an earlier subscription, and are not scored.", topic)
            with suppress(OSError):
                self._client.unsubscribe(topic)


@lru_cache(1 << 14)
def _matches(topic_filter: str, topic: bytes) -> bool:
    if topic_filter.startswith("$share/"):  # A shared subscription is $share/GROUP/FILTER.
        *_, topic_filter = topic_filter.split("/", maxsplit=2)
    return topic_matches_sub(topic_filter.removeprefix("$queue/"), topic.decode(errors="replace"))


def _check_wildcards(broker: Broker) -> None:
    levels_with_wildcards = [level for level in broker.topic.split("/") if "#" in level or "+" in level]
    if any(len(level) > 1 for level in levels_with_wildcards) or "#/" in broker.topic:
        raise InputError(f"{broker.name}: a wildcard must be a whole level of the topic, and # the last")
