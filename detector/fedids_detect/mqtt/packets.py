"""Encodes and decodes the packets of MQTT 5 and 3.1.1 that QoS 0 and 1 need.

The two versions differ in MQTT 5's properties and reason codes. Where a function takes `properties`, they are already
encoded: `NO_PROPERTIES` or more in MQTT 5, and empty in 3.1.1.
"""

# mypy: allow-untyped-calls

from typing import NamedTuple

from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties, VariableByteIntegers

MAX_PACKET_ID = 65_535
NO_PROPERTIES = b"\0"
NOT_MQTT = "it does not speak MQTT"

# A packet's first byte has its type in the upper half, and flags in the lower.
_TYPE_SHIFT = 4
_FLAG_BITS = 0x0F
_DUPLICATE = 0x08
_QOS_1 = 0x02
_RETAINED = 0x01
# The flags in the body of a CONNECT, and of a CONNACK.
_HAS_USER = 0x80
_HAS_PASSWORD = 0x40
_CLEAN_START = 0x02
_SESSION_PRESENT = 0x01
# A variable byte integer has seven bits in each of up to four bytes, and the eighth says that more follow.
_VARINT_SHIFTS = (0, 7, 14, 21)
_VARINT_BITS = 0x7F
_VARINT_MORE = 0x80


class Packet(NamedTuple):
    """A control packet, split after its fixed header. `kind` is one of paho's `PacketTypes`."""

    kind: int
    flags: int
    body: bytes


class Message(NamedTuple):
    """A PUBLISH packet from the broker.

    Attributes:
        topic: As it was sent, which need not be valid UTF-8.
        payload: Its content.
        packet_id: By which it is acknowledged. It is 0 at QoS 0.
        is_resent: Whether the broker says that it has tried to deliver it before.
        is_retained: Whether it was published before the subscription was made.
    """

    topic: bytes
    payload: bytes
    packet_id: int
    is_resent: bool
    is_retained: bool


class Acknowledgement(NamedTuple):
    """A PUBACK or a SUBACK. The reason code is 0 for plain success."""

    packet_id: int
    reason_code: int


class ConnAck(NamedTuple):
    """The broker's answer to a CONNECT. The reason code is 0 for success."""

    has_session: bool
    reason_code: int


def take_packets(buffer: bytearray) -> list[Packet]:
    """Remove the whole packets from the front of `buffer`. It raises ConnectionError if a length is malformed."""
    packets = []
    start = 0
    while True:
        try:
            length, body_start = _read_varint(buffer, start + 1)
        except IndexError:  # The length itself has not all arrived.
            break
        end = body_start + length
        if end > len(buffer):
            break
        first_byte = buffer[start]
        packets.append(Packet(first_byte >> _TYPE_SHIFT, first_byte & _FLAG_BITS, bytes(buffer[body_start:end])))
        start = end
    del buffer[:start]
    return packets


def as_message(packet: Packet, *, has_properties: bool) -> Message:
    """Decode a PUBLISH: the topic with its length, a packet id at QoS 1, any properties, and the payload."""
    body = packet.body
    offset = 2 + int.from_bytes(body[:2])
    topic = body[2:offset]
    packet_id = 0
    if packet.flags & _QOS_1:
        packet_id = int.from_bytes(body[offset : offset + 2])
        offset += 2
    if has_properties:
        length, offset = _read_varint(body, offset)
        offset += length
    return Message(topic, body[offset:], packet_id, bool(packet.flags & _DUPLICATE), bool(packet.flags & _RETAINED))


def as_acknowledgement(packet: Packet) -> Acknowledgement:
    """Decode a PUBACK, or the SUBACK for one topic."""
    # A SUBACK has its code after the properties. A PUBACK has it before them, and may leave it out on success.
    code = packet.body[-1:] if packet.kind == PacketTypes.SUBACK else packet.body[2:3]
    return Acknowledgement(int.from_bytes(packet.body[:2]), int.from_bytes(code))


def as_connack(packet: Packet) -> ConnAck:
    """Decode the part of a CONNACK that both versions have."""
    flags, reason_code = packet.body[:2]
    return ConnAck(bool(flags & _SESSION_PRESENT), reason_code)


def connack_properties(packet: Packet) -> Properties:
    """Decode the broker's limits from a CONNACK of MQTT 5."""
    properties = Properties(PacketTypes.CONNACK)
    properties.unpack(packet.body[2:])
    return properties


def connect_properties(receive_maximum: int, session_expiry_s: int) -> bytes:
    """Encode how many unacknowledged messages the client takes, and for how long its session outlives a connection."""
    properties = Properties(PacketTypes.CONNECT)
    properties.ReceiveMaximum = receive_maximum
    properties.SessionExpiryInterval = session_expiry_s
    return bytes(properties.pack())


def connect(level: int, properties: bytes, session: str, user: str, password: str | None, keep_alive_s: int) -> bytes:
    """Encode a CONNECT.

    Args:
        level: The protocol level: 5 for MQTT 5, and 4 for 3.1.1.
        properties: From `connect_properties`, or empty.
        session: The client id of a session to resume. If empty, the broker starts one that ends with the connection.
        user: Empty for none.
        password: None for none.
        keep_alive_s: For how long the broker lets the client be silent.
    """
    flags = 0 if session else _CLEAN_START
    payload = _string(session)
    if user:
        flags |= _HAS_USER
        payload += _string(user)
    if password is not None:
        flags |= _HAS_PASSWORD
        payload += _string(password)
    header = _string("MQTT") + bytes([level, flags]) + keep_alive_s.to_bytes(2)
    return _packet(PacketTypes.CONNECT, 0, header + properties + payload)


def subscribe(packet_id: int, properties: bytes, topic: str, options: int) -> bytes:
    """Encode a SUBSCRIBE to one topic. The lowest two bits of `options` are the QoS."""
    body = packet_id.to_bytes(2) + properties + _string(topic) + bytes([options])
    return _packet(PacketTypes.SUBSCRIBE, _QOS_1, body)


def unsubscribe(packet_id: int, properties: bytes, topic: str) -> bytes:
    """Encode an UNSUBSCRIBE from one topic."""
    return _packet(PacketTypes.UNSUBSCRIBE, _QOS_1, packet_id.to_bytes(2) + properties + _string(topic))


def publish(packet_id: int, properties: bytes, topic: str, payload: bytes) -> bytes:
    """Encode a PUBLISH at QoS 1."""
    return _packet(PacketTypes.PUBLISH, _QOS_1, _string(topic) + packet_id.to_bytes(2) + properties + payload)


def acknowledgements(packet_ids: list[int]) -> bytes:
    """Encode a PUBACK for each of these messages."""
    fixed_header = bytes([PacketTypes.PUBACK << _TYPE_SHIFT, 2])  # The body is just the two bytes of the id.
    return b"".join(fixed_header + packet_id.to_bytes(2) for packet_id in packet_ids)


def ping() -> bytes:
    """Encode a PINGREQ."""
    return _packet(PacketTypes.PINGREQ, 0, b"")


def _packet(kind: int, flags: int, body: bytes) -> bytes:
    length: bytes = VariableByteIntegers.encode(len(body))
    return bytes([kind << _TYPE_SHIFT | flags]) + length + body


def _string(text: str) -> bytes:
    content = text.encode(errors="surrogateescape")
    return len(content).to_bytes(2) + content


def _read_varint(content: bytes | bytearray, offset: int) -> tuple[int, int]:
    """The variable byte integer at `offset`, and the offset after it."""
    value = 0
    for shift in _VARINT_SHIFTS:
        byte = content[offset]
        offset += 1
        value |= (byte & _VARINT_BITS) << shift
        if not byte & _VARINT_MORE:
            return value, offset
    raise ConnectionError(NOT_MQTT)
