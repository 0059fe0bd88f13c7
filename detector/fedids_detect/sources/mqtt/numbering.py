"""What the numbers of a broker's QoS 1 messages show: which are repeats, and how many it has dropped.

Mosquitto gives each message for a subscriber the next number, and only then drops it if the subscriber's queue is
full. So a gap in the numbers counts the lost messages, modulo 65,535. Other brokers may number differently.
"""

import zlib
from dataclasses import asdict, dataclass

from fedids_detect.mqtt.client import MAX_PACKET_ID
from fedids_detect.mqtt.packets import Message
from fedids_detect.state.store import Store

_RUN_TO_TRUST = 100


@dataclass
class _Sequence:
    last: int = 0  # The latest number, or 0 before the first.
    run: int = 0  # How many have come in a row.
    skipped: int = 0  # And not been reported.
    is_counting: bool = False  # The broker is known to count up.
    is_reusing: bool = False  # It goes back to the lowest free number, so gaps mean nothing.


class Numbering:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._sequence = _Sequence(**store.fact("numbering", {}))
        keys = [row[0] for row in store.execute("SELECT message FROM delivered ORDER BY id")]
        self._keys = {key >> 32: key for key in keys}  # The latest message under each number.
        self._unsaved: list[int] = []
        self._expects_repeats = False

    def begin_connection(self, *, has_session: bool) -> None:
        self._expects_repeats = has_session
        if not has_session:
            self._sequence = _Sequence()

    def trust(self) -> None:
        self._sequence.is_counting = True

    @property
    def last(self) -> int:
        return self._sequence.last

    def follows_a_gap(self, message: Message) -> bool:
        """Whether a broker that counts up has left out messages before this one."""
        sequence = self._sequence
        gap = self._gap_before(message)
        if not gap or not sequence.is_counting or sequence.is_reusing:
            return False
        return not (message.is_resent and (gap > MAX_PACKET_ID // 2 or self._keys.get(message.number) == _key(message)))

    def is_repeat(self, message: Message) -> bool:
        """After a reconnection, a broker first resends what it has no acknowledgement for, under the same numbers."""
        key = _key(message)
        gap = self._gap_before(message)
        is_next = gap == 0
        # The next number may well have held the same payload when it was last used.
        is_known = self._keys.get(message.number) == key and (self._sequence.is_reusing or not is_next)
        if self._expects_repeats and message.is_resent and is_known:
            return True
        self._expects_repeats &= message.is_resent and not is_next
        self._keys[message.number] = key
        self._unsaved.append(key)
        is_late = message.is_resent and (gap or 0) > MAX_PACKET_ID // 2  # It was once skipped, and is no step forward.
        if not is_late:
            self._advance(message.number, gap or 0)
        return False

    def take_dropped(self) -> int:
        """How many messages the broker is newly known to have dropped."""
        sequence = self._sequence
        if not sequence.is_counting or sequence.is_reusing:
            return 0
        dropped, sequence.skipped = sequence.skipped, 0
        return dropped

    def save(self) -> None:
        self._store.execute_each("INSERT INTO delivered VALUES (NULL, ?)", [(key,) for key in self._unsaved])
        self._store.set_fact("numbering", asdict(self._sequence))

    def confirm(self) -> None:
        self._unsaved = []

    def _gap_before(self, message: Message) -> int | None:
        return (message.number - self.last - 1) % MAX_PACKET_ID if self.last else None

    def _advance(self, number: int, gap: int) -> None:
        sequence = self._sequence
        sequence.last = number
        if gap:
            sequence.is_reusing |= number == 1
            sequence.skipped += gap
            sequence.run = 0
        sequence.run += 1
        sequence.is_counting |= sequence.run >= _RUN_TO_TRUST


def _key(message: Message) -> int:
    return message.number << 32 | zlib.crc32(message.payload)
