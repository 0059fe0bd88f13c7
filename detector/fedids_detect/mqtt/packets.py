"""The packets of MQTT 5 and 3.1.1 that QoS 0 and 1 need. The two versions differ in 5's properties and reasons."""

# mypy: allow-untyped-calls

from typing import NamedTuple

from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties, VariableByteIntegers

_DUPLICATE, _QOS_1, _RETAINED = 8, 2, 1
_USER, _PASSWORD, _CLEAN_START = 0x80, 0x40, 0x02


class Packet(NamedTuple):
    kind: int  # One of PacketTypes.
    flags: int
    body: bytes


class Message(NamedTuple):
    topic: bytes
    payload: bytes
    number: int  # The packet identifier. It is 0 at QoS 0.
    is_resent: bool
    is_retained: bool  # Published before the subscription was made.


def take_packets(buffer: bytearray) -> list[Packet]:
    """Remove the whole packets from the front of `buffer`."""
    packets, start = [], 0
    while True:
        try:
            length, body_start = _integer(buffer, start + 1)
        except IndexError:
            break
        if body_start + length > len(buffer):
            break
        packets.append(Packet(buffer[start] >> 4, buffer[start] & 15, bytes(buffer[body_start : body_start + length])))
        start = body_start + length
    del buffer[:start]
    return packets


def as_message(packet: Packet, *, has_properties: bool) -> Message:
    body, number = packet.body, 0
    at = 2 + int.from_bytes(body[:2])
    topic = body[2:at]
    if packet.flags & _QOS_1:
        number = int.from_bytes(body[at : at + 2])
        at += 2
    if has_properties:
        length, at = _integer(body, at)
        at += length
    return Message(topic, body[at:], number, bool(packet.flags & _DUPLICATE), bool(packet.flags & _RETAINED))


def connack_properties(packet: Packet) -> Properties:
    properties = Properties(PacketTypes.CONNACK)
    properties.unpack(packet.body[2:])
    return properties


def connect_properties(receive_maximum: int, session_expiry_s: int) -> bytes:
    properties = Properties(PacketTypes.CONNECT)
    properties.ReceiveMaximum = receive_maximum
    properties.SessionExpiryInterval = session_expiry_s
    return bytes(properties.pack())


def connect(level: int, properties: bytes, session: str, user: str, password: str | None, keep_alive_s: int) -> bytes:
    """`session` names the session to resume. Without one, the broker starts one that ends with the connection."""
    flags, names = (0 if session else _CLEAN_START), _text(session)
    if user:
        flags, names = flags | _USER, names + _text(user)
    if password is not None:
        flags, names = flags | _PASSWORD, names + _text(password)
    header = _text("MQTT") + bytes([level, flags]) + keep_alive_s.to_bytes(2)
    return _packet(PacketTypes.CONNECT, 0, header + properties + names)


def subscribe(number: int, properties: bytes, topic: str, options: int) -> bytes:
    return _packet(PacketTypes.SUBSCRIBE, _QOS_1, number.to_bytes(2) + properties + _text(topic) + bytes([options]))


def unsubscribe(number: int, properties: bytes, topic: str) -> bytes:
    return _packet(PacketTypes.UNSUBSCRIBE, _QOS_1, number.to_bytes(2) + properties + _text(topic))


def publish(number: int, properties: bytes, topic: str, payload: bytes) -> bytes:
    return _packet(PacketTypes.PUBLISH, _QOS_1, _text(topic) + number.to_bytes(2) + properties + payload)


def acknowledgements(numbers: list[int]) -> bytes:
    start = bytes([PacketTypes.PUBACK << 4, 2])
    return b"".join(start + number.to_bytes(2) for number in numbers)


def ping() -> bytes:
    return _packet(PacketTypes.PINGREQ, 0, b"")


def _packet(kind: int, flags: int, body: bytes) -> bytes:
    length: bytes = VariableByteIntegers.encode(len(body))
    return bytes([kind << 4 | flags]) + length + body


def _text(text: str) -> bytes:
    content = text.encode(errors="surrogateescape")
    return len(content).to_bytes(2) + content


def _integer(content: bytes | bytearray, at: int) -> tuple[int, int]:
    """A variable byte integer, and where it ends."""
    value = 0
    for shift in (0, 7, 14, 21):
        value |= (content[at] & 127) << shift
        at += 1
        if content[at - 1] < 128:
            return value, at
    raise ConnectionError("it does not speak MQTT")
