"""One connection to an MQTT broker, in MQTT 5 or else in 3.1.1."""

import time
from collections.abc import Callable
from contextlib import suppress

from paho.mqtt.client import connack_string
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.reasoncodes import ReasonCode

from fedids_detect.mqtt import packets
from fedids_detect.mqtt.broker import Broker
from fedids_detect.mqtt.connection import TIMEOUT_S, Connection
from fedids_detect.mqtt.packets import MAX_PACKET_ID, NOT_MQTT, Message, Packet

# Protocol levels.
_MQTT_5 = 5
_MQTT_3_1_1 = 4
# Messages that the broker may send ahead of their acknowledgements. Mosquitto queues 1,000 more, and all of them need
# packet ids of their own.
_RECEIVE_MAXIMUM = 64_000
# Messages that may be published ahead of theirs. A broker of MQTT 5 states its own limit.
_MAX_IN_FLIGHT = 500
_MAX_IN_FLIGHT_3_1_1 = 10
_SESSION_NEVER_EXPIRES = 2**32 - 1
_KEEP_ALIVE_S = 600  # Long, since a broker holds far more for a busy client than for one that it has disconnected.
_PING_S = 15
_POLL_S = 0.1
# Reason codes.
_UNSUPPORTED_VERSION = (0x01, 0x84)  # In 3.1.1, and in 5.
_NO_SUBSCRIBER = 0x10
_FIRST_FAILURE = 0x80
# Subscription options.
_QOS_1 = 0x01
_RETAINED_ONLY_IF_NEW = 0x10


class RefusedError(ConnectionError):
    """The broker was reached, and refused the connection, a subscription or a message."""


class _UnsupportedVersionError(ConnectionError):
    pass


class Client:
    """Any failure is an OSError, after which the owner must make a new client.

    Attributes:
        is_version_5: False if the broker speaks only MQTT 3.1.1.
        has_session: Whether the broker still knew the session.
        has_no_subscriber: Whether nobody was subscribed to the last message that it published.
    """

    def __init__(self, broker: Broker, session: str = "") -> None:
        """Connect. With a session's name, the broker keeps its messages while the client is away."""
        self._broker = broker
        self._last_packet_id = 0
        self._received: list[Message] = []
        self._unanswered: set[int] = set()  # The ids of packets whose refusal is an error.
        self._max_in_flight = _MAX_IN_FLIGHT_3_1_1
        self._ping_every_s = _PING_S
        self.has_session = False
        self.has_no_subscriber = False
        try:
            self._connect(_MQTT_5, session)
        except _UnsupportedVersionError:
            self._connect(_MQTT_3_1_1, session)

    def subscribe(self, topic: str) -> None:
        """Subscribe at QoS 1. A refusal raises RefusedError, here or in a later call."""
        options = _QOS_1 | _RETAINED_ONLY_IF_NEW if self.is_version_5 else _QOS_1
        packet_id = self._next_packet_id()
        self._unanswered.add(packet_id)
        self._connection.send(packets.subscribe(packet_id, self._no_properties, topic, options))
        self._read_until(lambda: not self._unanswered or bool(self._received))  # The answer may be behind a backlog.

    def request_retained(self, topic: str, qos: int) -> None:
        """Subscribe, or subscribe again, so that the topic's retained message comes. A refusal does not matter."""
        self._connection.send(packets.subscribe(self._next_packet_id(), self._no_properties, topic, qos))

    def unsubscribe(self, topic: str) -> None:
        """End a subscription, without waiting for the answer."""
        self._connection.send(packets.unsubscribe(self._next_packet_id(), self._no_properties, topic))

    def publish(self, topic: str, payloads: list[bytes]) -> None:
        """Publish at QoS 1, and return when the broker has accepted all the messages."""
        for start in range(0, len(payloads), self._max_in_flight):
            encoded = []
            for payload in payloads[start : start + self._max_in_flight]:
                packet_id = self._next_packet_id()
                self._unanswered.add(packet_id)
                encoded.append(packets.publish(packet_id, self._no_properties, topic, payload))
            self._connection.send(b"".join(encoded))
            self._read_until(lambda: not self._unanswered)

    def receive(self, wait_s: float) -> list[Message]:
        """The messages that have arrived, or arrive within `wait_s` seconds.

        Call it every few seconds, since it also finds out whether the broker is still there.
        """
        if not self._received:
            self._read(wait_s)
        is_ping_overdue = self._awaits_pong and time.monotonic() - self._pinged_s > _PING_S
        if not self._received and is_ping_overdue:
            raise TimeoutError("the broker does not answer")
        messages = self._received
        self._received = []
        return messages

    def acknowledge(self, packet_ids: list[int]) -> None:
        """Tell the broker that it can forget these messages."""
        if packet_ids:
            self._connection.send(packets.acknowledgements(packet_ids))

    def close(self) -> None:
        """Drop the connection. The broker keeps a named session."""
        self._connection.close()

    @property
    def _no_properties(self) -> bytes:
        return packets.NO_PROPERTIES if self.is_version_5 else b""

    def _connect(self, level: int, session: str) -> None:
        broker = self._broker
        self.is_version_5 = level == _MQTT_5
        self._buffer = bytearray()
        self._is_accepted = False
        self._awaits_pong = False
        self._pinged_s = time.monotonic()

        expiry_s = _SESSION_NEVER_EXPIRES if session else 0
        properties = packets.connect_properties(_RECEIVE_MAXIMUM, expiry_s) if self.is_version_5 else b""
        request = packets.connect(level, properties, session, broker.user, broker.password, _KEEP_ALIVE_S)
        self._connection = Connection(broker.host, broker.port, broker.tls)
        try:
            self._connection.send(request)
            self._read_until(lambda: self._is_accepted)
        except OSError as error:
            self.close()
            if isinstance(error, ConnectionResetError):  # Some brokers hang up on a version that they do not know.
                raise _UnsupportedVersionError(str(error)) from error
            raise

    def _read_until(self, is_done: Callable[[], bool]) -> None:
        """The time-out does not end a backlog that is still arriving."""
        deadline_s = time.monotonic() + TIMEOUT_S
        while not is_done():
            has_arrived = self._read(_POLL_S)
            if not has_arrived and time.monotonic() > deadline_s:
                raise TimeoutError("the broker does not answer")

    def _read(self, wait_s: float) -> bool:
        """Handle the packets that arrive, and return whether any bytes did."""
        if time.monotonic() - self._pinged_s > self._ping_every_s and not self._awaits_pong:
            self._ping()
        arrived = self._connection.receive(wait_s)
        if arrived:  # Anything shows that the broker is there, and the answer to a ping may be behind a backlog.
            self._awaits_pong = False
        self._buffer += arrived
        for packet in packets.take_packets(self._buffer):
            try:
                self._handle(packet)
            except (IndexError, ValueError) as error:
                raise ConnectionError(NOT_MQTT) from error
        return bool(arrived)

    def _ping(self) -> None:
        self._pinged_s = time.monotonic()
        self._awaits_pong = True
        with suppress(OSError):  # What arrived before the connection broke is still to be read.
            self._connection.send(packets.ping())

    def _handle(self, packet: Packet) -> None:
        if not self._is_accepted:
            self._handle_connack(packet)
        elif packet.kind == PacketTypes.PUBLISH:
            self._received.append(packets.as_message(packet, has_properties=self.is_version_5))
        elif packet.kind in (PacketTypes.PUBACK, PacketTypes.SUBACK):
            self._handle_acknowledgement(packet)
        elif packet.kind == PacketTypes.DISCONNECT:
            reason = _describe_reason(PacketTypes.DISCONNECT, int.from_bytes(packet.body[:1]))
            raise ConnectionError(f"the broker has closed the connection: {reason}")

    def _handle_acknowledgement(self, packet: Packet) -> None:
        packet_id, code = packets.as_acknowledgement(packet)
        if packet_id not in self._unanswered:
            return
        self._unanswered.remove(packet_id)
        self.has_no_subscriber = code == _NO_SUBSCRIBER
        if code >= _FIRST_FAILURE:
            what = "subscription" if packet.kind == PacketTypes.SUBACK else "message"
            raise RefusedError(f"the broker refused the {what}: {_describe_reason(packet.kind, code)}")

    def _handle_connack(self, packet: Packet) -> None:
        if packet.kind != PacketTypes.CONNACK:
            raise ConnectionError(NOT_MQTT)
        has_session, code = packets.as_connack(packet)
        if code in _UNSUPPORTED_VERSION:
            raise _UnsupportedVersionError("the broker speaks neither MQTT 5 nor 3.1.1")
        if code:
            # MQTT 3.1.1 has its own few codes, below those of 5.
            reason = _describe_reason(PacketTypes.CONNACK, code) if code >= _FIRST_FAILURE else connack_string(code)
            raise RefusedError(f"the broker refused: {reason}")
        self._is_accepted = True
        self.has_session = has_session
        if self.is_version_5:
            limits = packets.connack_properties(packet)
            self._max_in_flight = min(getattr(limits, "ReceiveMaximum", MAX_PACKET_ID), _MAX_IN_FLIGHT)
            if half_keep_alive_s := getattr(limits, "ServerKeepAlive", 0) // 2:
                self._ping_every_s = min(half_keep_alive_s, _PING_S)

    def _next_packet_id(self) -> int:
        self._last_packet_id = self._last_packet_id % MAX_PACKET_ID + 1
        return self._last_packet_id


def _describe_reason(packet_kind: int, code: int) -> str:
    try:
        return str(ReasonCode(packet_kind, identifier=code))
    except (KeyError, ValueError):
        return f"reason code {code:#x}"
