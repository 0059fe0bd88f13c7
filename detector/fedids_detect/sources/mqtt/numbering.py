"""Follows the packet ids of a broker's QoS 1 messages, which show the repeats and how many messages it has dropped.

Mosquitto gives each message for a subscriber the next id, and only then drops it if the subscriber's queue is full. So
skipped ids count the lost messages, modulo 65,535. Other brokers may number differently.
"""

import zlib
from dataclasses import asdict, dataclass
from typing import Any

from fedids_detect.mqtt.packets import MAX_PACKET_ID, Message
from fedids_detect.state.store import StateKey, Store

_RUN_TO_TRUST = 100  # After so many consecutive ids, a broker is taken to count up.
_MAX_FORWARD_SKIP = MAX_PACKET_ID // 2  # Ids wrap round, so a longer skip is really a step back.
_CHECKSUM_BITS = 32
_SEQUENCE = StateKey[dict[str, Any]]("numbering")


@dataclass
class _Sequence:
    """What is known of one session's ids. It is stored under these names."""

    last: int = 0  # The latest id, or 0 before the first.
    run: int = 0  # How many have come in a row.
    skipped: int = 0  # Ids that were skipped, and have not been reported yet.
    is_counting: bool = False  # The broker is known to count up.
    is_reusing: bool = False  # It goes back to the lowest free id, so skips mean nothing.

    @property
    def shows_losses(self) -> bool:
        return self.is_counting and not self.is_reusing


class Numbering:
    """The ids of one subscription, across connections and restarts."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._sequence = _Sequence(**store.get(_SEQUENCE, {}))
        stored = [row["message"] for row in store.execute("SELECT message FROM delivered ORDER BY id")]
        # Of the latest message under each packet id.
        self._fingerprints = {fingerprint >> _CHECKSUM_BITS: fingerprint for fingerprint in stored}
        self._unsaved: list[int] = []
        self._expects_repeats = False

    @property
    def last_id(self) -> int:
        """The latest packet id, or 0 before the first."""
        return self._sequence.last

    def begin_connection(self, *, has_session: bool) -> None:
        """Expect repeats if the broker has kept the session, and otherwise a new sequence."""
        self._expects_repeats = has_session
        if not has_session:
            self._sequence = _Sequence()

    def trust(self) -> None:
        """Take the broker to count up, without waiting for a long run to show it."""
        self._sequence.is_counting = True

    def follows_skipped_ids(self, message: Message) -> bool:
        """Whether a broker that counts up has left out messages before this one. It changes nothing."""
        skipped = self._skipped_before(message)
        if not skipped or not self._sequence.shows_losses:
            return False
        if not message.is_resent:
            return True
        was_delivered = self._fingerprints.get(message.packet_id) == _fingerprint(message)
        return skipped <= _MAX_FORWARD_SKIP and not was_delivered

    def accept(self, message: Message) -> bool:
        """Count the next message, unless it repeats one that was accepted before. Returns whether it is new.

        After a reconnection, a broker first resends what it has no acknowledgement for, under the same ids.
        """
        fingerprint = _fingerprint(message)
        skipped = self._skipped_before(message)
        is_next = bool(self.last_id) and not skipped
        if self._expects_repeats and message.is_resent:
            was_delivered = self._fingerprints.get(message.packet_id) == fingerprint
            # The next id may well have held the same payload when it was last used.
            if was_delivered and (self._sequence.is_reusing or not is_next):
                return False
        if is_next or not message.is_resent:
            self._expects_repeats = False

        self._fingerprints[message.packet_id] = fingerprint
        self._unsaved.append(fingerprint)
        is_late = message.is_resent and skipped > _MAX_FORWARD_SKIP  # It was once skipped, and is no step forward.
        if not is_late:
            self._advance(message.packet_id, skipped)
        return True

    def take_dropped(self) -> int:
        """How many messages the broker is newly known to have dropped."""
        if not self._sequence.shows_losses:
            return 0
        dropped = self._sequence.skipped
        self._sequence.skipped = 0
        return dropped

    def save(self) -> None:
        """Write the accepted messages' fingerprints, and the sequence."""
        self._store.execute_each("INSERT INTO delivered VALUES (NULL, ?)", [(each,) for each in self._unsaved])
        self._store.put(_SEQUENCE, asdict(self._sequence))

    def confirm(self) -> None:
        """Note that they are committed."""
        self._unsaved = []

    def _skipped_before(self, message: Message) -> int:
        """How many ids lie between the latest one and this message's. There are none before the first message."""
        last_id = self._sequence.last
        return (message.packet_id - last_id - 1) % MAX_PACKET_ID if last_id else 0

    def _advance(self, packet_id: int, skipped: int) -> None:
        sequence = self._sequence
        sequence.last = packet_id
        if skipped:
            sequence.is_reusing |= packet_id == 1
            sequence.skipped += skipped
            sequence.run = 0
        sequence.run += 1
        sequence.is_counting |= sequence.run >= _RUN_TO_TRUST


def _fingerprint(message: Message) -> int:
    """The packet id in the upper bits, and the payload's checksum in the lower."""
    return message.packet_id << _CHECKSUM_BITS | zlib.crc32(message.payload)
