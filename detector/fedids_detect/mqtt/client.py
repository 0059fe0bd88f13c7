"""One connection to a broker. Any failure is an OSError, after which the owner makes a new client."""

import time
from collections.abc import Callable
from contextlib import suppress

from paho.mqtt.client import connack_string
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.reasoncodes import ReasonCode

from fedids_detect.mqtt import packets
from fedids_detect.mqtt.broker import Broker
from fedids_detect.mqtt.connection import PATIENCE_S, Connection
from fedids_detect.mqtt.packets import Message, Packet

MAX_PACKET_ID = 65_535
# Messages that the broker may send ahead of their acknowledgements. Mosquitto queues 1,000 more, and all of them need
# numbers of their own.
_RECEIVE_MAXIMUM = 64_000
_NEVER = 2**32 - 1
_KEEP_ALIVE_S = 600  # Long, since a broker holds far more for a busy client than for one that it has disconnected.
_PING_S = 15
_MQTT_5, _MQTT_3_1_1 = 5, 4
_UNSUPPORTED_VERSION = (0x01, 0x84)
_NO_SUBSCRIBER = 0x10
_FAILURE = 0x80  # And all reason codes above it.
_RETAINED_ONLY_IF_NEW = 0x10


class RefusedError(ConnectionError):
    """The broker is there, and says no."""


class _OldBrokerError(ConnectionError):
    pass


class Client:
    def __init__(self, broker: Broker, session: str = "") -> None:
        """With a session's name, the broker keeps its messages while the client is away."""
        self._broker = broker
        self._number = 0
        self._messages: list[Message] = []
        self._unanswered: set[int] = set()  # The numbers of packets whose refusal is an error.
        self._window = 10  # Messages that may be published ahead of their acknowledgements.
        self._ping_every_s = _PING_S
        self.has_no_subscriber = False  # Whether nobody was subscribed to the last message that it published.
        self.has_session = False  # Whether the broker still knew the session.
        try:
            self._connect(_MQTT_5, session)
        except _OldBrokerError:
            self._connect(_MQTT_3_1_1, session)

    def subscribe(self, topic: str) -> None:
        options = 1 | (_RETAINED_ONLY_IF_NEW if self.is_version_5 else 0)
        number = self._next_number()
        self._unanswered.add(number)
        self._connection.send(packets.subscribe(number, self._no_properties, topic, options))
        self._await(lambda: not self._unanswered or bool(self._messages))  # The answer may come behind a backlog.

    def request_retained(self, topic: str, qos: int) -> None:
        """Subscribe, or subscribe again, so that the topic's retained message comes. A refusal does not matter."""
        self._connection.send(packets.subscribe(self._next_number(), self._no_properties, topic, qos))

    def unsubscribe(self, topic: str) -> None:
        self._connection.send(packets.unsubscribe(self._next_number(), self._no_properties, topic))

    def publish(self, topic: str, payloads: list[bytes]) -> None:
        """At QoS 1. It returns when the broker has accepted them all."""
        for start in range(0, len(payloads), self._window):
            numbered = {self._next_number(): payload for payload in payloads[start : start + self._window]}
            self._unanswered.update(numbered)
            self._connection.send(
                b"".join(packets.publish(n, self._no_properties, topic, payload) for n, payload in numbered.items())
            )
            self._await(lambda: not self._unanswered)

    def receive(self, wait_s: float) -> list[Message]:
        """What has arrived. Call it every few seconds, which also finds out whether the broker is still there."""
        if not self._messages:
            self._read(wait_s)
        if not self._messages:
            self._check_silence()
        messages, self._messages = self._messages, []
        return messages

    def acknowledge(self, numbers: list[int]) -> None:
        if numbers:
            self._connection.send(packets.acknowledgements(numbers))

    def close(self) -> None:
        self._connection.close()

    def _connect(self, level: int, session: str) -> None:
        broker = self._broker
        self.is_version_5 = level == _MQTT_5
        self._no_properties = b"\0" if self.is_version_5 else b""
        self._buffer = bytearray()
        self._is_accepted = self._is_ping_open = False
        self._pinged_s = time.monotonic()
        expiry_s = _NEVER if session else 0
        properties = packets.connect_properties(_RECEIVE_MAXIMUM, expiry_s) if self.is_version_5 else b""
        self._connection = Connection(broker.host, broker.port, broker.tls)
        try:
            hello = packets.connect(level, properties, session, broker.user, broker.password, _KEEP_ALIVE_S)
            self._connection.send(hello)
            self._await(lambda: self._is_accepted)
        except OSError as error:
            self.close()
            if isinstance(error, ConnectionResetError):  # Some brokers hang up on a version that they do not know.
                raise _OldBrokerError(str(error)) from error
            raise

    def _await(self, is_done: Callable[[], bool]) -> None:
        deadline_s = time.monotonic() + PATIENCE_S
        while not is_done():
            if not self._read(0.1) and time.monotonic() > deadline_s:
                raise TimeoutError("the broker does not answer")

    def _read(self, wait_s: float) -> bool:
        """Whether anything arrived."""
        if time.monotonic() - self._pinged_s > self._ping_every_s and not self._is_ping_open:
            self._ping()
        arrived = self._connection.receive(wait_s)
        if arrived:
            self._is_ping_open = False
        self._buffer += arrived
        for packet in packets.take_packets(self._buffer):
            try:
                self._handle(packet)
            except (IndexError, ValueError) as error:
                raise ConnectionError("it does not speak MQTT") from error
        return bool(arrived)

    def _ping(self) -> None:
        self._pinged_s, self._is_ping_open = time.monotonic(), True
        with suppress(OSError):  # What arrived before the connection broke is still to be read.
            self._connection.send(packets.ping())

    def _check_silence(self) -> None:
        if self._is_ping_open and time.monotonic() - self._pinged_s > _PING_S:
            raise TimeoutError("the broker does not answer")

    def _handle(self, packet: Packet) -> None:
        if not self._is_accepted:
            self._accept(packet)
        elif packet.kind == PacketTypes.PUBLISH:
            self._messages.append(packets.as_message(packet, has_properties=self.is_version_5))
        elif packet.kind in (PacketTypes.PUBACK, PacketTypes.SUBACK):
            self._take_answer(packet)
        elif packet.kind == PacketTypes.DISCONNECT:
            reason = _reason(PacketTypes.DISCONNECT, int.from_bytes(packet.body[:1]))
            raise ConnectionError(f"the broker has closed the connection: {reason}")

    def _take_answer(self, packet: Packet) -> None:
        number = int.from_bytes(packet.body[:2])
        if number not in self._unanswered:
            return
        self._unanswered.remove(number)
        is_subscription = packet.kind == PacketTypes.SUBACK
        code = int.from_bytes(packet.body[-1:] if is_subscription else packet.body[2:3])  # Success may be left out.
        self.has_no_subscriber = code == _NO_SUBSCRIBER
        if code >= _FAILURE:
            what = "subscription" if is_subscription else "message"
            raise RefusedError(f"the broker refused the {what}: {_reason(packet.kind, code)}")

    def _accept(self, packet: Packet) -> None:
        if packet.kind != PacketTypes.CONNACK:
            raise ConnectionError("it does not speak MQTT")
        flags, code = packet.body[:2]
        if code in _UNSUPPORTED_VERSION:
            raise _OldBrokerError("the broker speaks neither MQTT 5 nor 3.1.1")
        if code:
            reason = _reason(PacketTypes.CONNACK, code) if code >= _FAILURE else connack_string(code)
            raise RefusedError(f"the broker refused: {reason}")
        self._is_accepted, self.has_session = True, bool(flags & 1)
        if self.is_version_5:
            limits = packets.connack_properties(packet)
            self._window = min(getattr(limits, "ReceiveMaximum", MAX_PACKET_ID), 500)
            self._ping_every_s = min(getattr(limits, "ServerKeepAlive", 0) // 2 or _PING_S, _PING_S)

    def _next_number(self) -> int:
        self._number = self._number % MAX_PACKET_ID + 1
        return self._number


def _reason(kind: int, code: int) -> str:
    try:
        return str(ReasonCode(kind, identifier=code))
    except (KeyError, ValueError):
        return f"reason code {code:#x}"
