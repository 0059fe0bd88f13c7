"""TCP's flags and Zeek's connection states, each worked out from whatever a sensor does give.

Every array here has the shape (rows,).
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from fedids.parsing import cells
from fedids.types import BoolArray, Float64Array, UInt8Array

FIN = 0x01
SYN = 0x02
RST = 0x04
ACK = 0x10
ORDERLY = SYN | ACK | FIN  # What each side sends in a connection that is opened and closed in order.

_FLAGS_MASK = 0xFF
_FLAGS_OF_LETTER = {"f": FIN, "s": SYN, "r": RST, "a": ACK, "h": SYN | ACK}
_MAX_RESET_BYTES = 46  # With Ethernet's padding.
_MAX_UNANSWERED_SYNS = 3

# The flags that Zeek's and Argus's names for a state imply, in Argus's notation: sent, an underscore, and back.
_STATES_WITH_FLAGS = {
    "s_": ("s0", "req", "int"),
    "s_r": ("rej",),
    "s_sa": ("acc",),
    "sa_sa": ("s1", "con", "est", "tim"),
    "saf_saf": ("sf", "fin", "clo"),
    "saf_sa": ("s2",),
    "sa_saf": ("s3",),
    "sar_sa": ("rsto",),
    "sa_sar": ("rstr",),
    "sr_": ("rstos0",),
    "_sar": ("rstrh",),
    "sf_": ("sh",),
    "_saf": ("shr",),
}
_LETTERS_OF_STATE = {state: letters for letters, states in _STATES_WITH_FLAGS.items() for state in states}


class Flags(NamedTuple):
    """For each flow, the union of the flags of its packets in each direction."""

    sent: UInt8Array
    back: UInt8Array

    def only_where(self, is_tcp: BoolArray) -> Self:
        """With no flags for the other rows."""
        return type(self)(np.where(is_tcp, self.sent, 0), np.where(is_tcp, self.back, 0))


def has(flags: UInt8Array, flag: int) -> BoolArray:
    """Which rows have this flag."""
    return flags & flag > 0


def parse_history(column: pa.ChunkedArray) -> Flags:
    """From Zeek's history, which has the originator's letters in upper case and the responder's in lower case."""
    history = cells.spellings(column)
    sent = [letters.swapcase() for letters in history.values]
    return Flags(_flags_by_row(sent, history), _flags_by_row(history.values, history))


def parse_state(
    column: pa.ChunkedArray, packets_sent: Float64Array, packets_back: Float64Array, bytes_back: Float64Array
) -> Flags:
    """From a state's name, such as `SF` or `CON`, or from Argus's letters for both directions, as in `S_RA`."""
    states = cells.categories(column)
    sent_letters = []
    back_letters = []
    for state in states.values:
        both = state if "_" in state else _LETTERS_OF_STATE.get(state, "_")
        sent, back, *_ = both.split("_")
        sent_letters.append(sent)
        back_letters.append(back)
    is_reset = states.isin(["rst"])
    after_reset = _guess_after_reset(packets_sent, packets_back, bytes_back)
    return Flags(
        np.where(is_reset, after_reset.sent, _flags_by_row(sent_letters, states)),
        np.where(is_reset, after_reset.back, _flags_by_row(back_letters, states)),
    )


def parse_flags(column: pa.ChunkedArray, base: int) -> UInt8Array:
    """From a number in this base, or from nfdump's letters, as in `...A..S.`."""

    def parse(text: str) -> int:
        try:
            return int(text.removesuffix(".0"), 16 if text.startswith("0x") else base) & _FLAGS_MASK
        except ValueError:
            return _flags_of_letters(text)

    written = cells.spellings(column)
    return np.array([parse(value.strip().lower()) for value in written.values], np.uint8)[written.index]


def split_directions(flags: UInt8Array, packets_sent: Float64Array, packets_back: Float64Array) -> Flags:
    """From one field for a flow that may have been answered. With -b, nfdump gives only the first side's flags."""
    is_answered = packets_back > 0
    is_unacknowledged = is_answered & has(flags, SYN) & ~has(flags, ACK)
    # A port that is open repeats its answer, or is sent a reset. One that is closed resets each attempt.
    is_half_open = is_unacknowledged & (has(flags, RST) | (packets_back > packets_sent))
    is_reset_at_once = has(flags, RST) & (packets_sent == 1) & (packets_back == 1)
    is_refused = (is_unacknowledged & ~is_half_open) | is_reset_at_once
    sent = np.where(is_refused, SYN, flags)
    back = np.select([is_refused, is_half_open, is_answered], [RST, SYN | ACK, flags.astype(int)], 0)
    return Flags(sent.astype(np.uint8), back.astype(np.uint8))


def guess_flags(packets_sent: Float64Array, packets_back: Float64Array) -> Flags:
    """For a sensor without flags. A flow that went beyond a refusal or a few SYNs is taken to have closed in order."""
    is_orderly = (packets_back > 1) | (packets_sent > _MAX_UNANSWERED_SYNS)
    sent = np.where(is_orderly, ORDERLY, SYN)
    back = np.select([packets_back == 0, is_orderly], [0, ORDERLY], RST)
    return Flags(sent.astype(np.uint8), back.astype(np.uint8))


def without_ack_of_refusal(flags: Flags) -> Flags:
    """Zeek does not count the ACK that comes with a refusal's RST, so no other sensor's is counted either."""
    return Flags(flags.sent, np.where(flags.back == RST | ACK, RST, flags.back))


def connection_states(flags: Flags, *, is_tcp: BoolArray, is_udp: BoolArray, is_answered: BoolArray) -> pa.Array:
    """Each flow's state as Zeek's `conn_state` would name it. `is_answered` says whether any packet came back."""
    sent, back = flags
    # A one-way record that holds an ACK was answered in another record.
    is_unopened = ~has(back, SYN) & ~has(sent, ACK)
    # The first rule that holds gives the state.
    rules = [
        ("SF", is_udp & is_answered),
        ("S0", is_udp),
        ("OTH", ~is_tcp | ~has(sent, SYN)),
        ("REJ", is_unopened & has(back, RST)),
        ("RSTOS0", is_unopened & has(sent, RST)),
        ("SH", is_unopened & has(sent, FIN)),
        ("S0", is_unopened),
        ("SF", has(sent, FIN) & (has(back, FIN) | ~is_answered)),
        ("RSTO", has(sent, RST)),
        ("RSTR", has(back, RST)),
        ("S2", has(sent, FIN)),
        ("S3", has(back, FIN)),
        ("S1", is_tcp),
    ]
    states, conditions = zip(*rules, strict=True)
    return pa.array(states).take(np.argmax(conditions, axis=0))


def _guess_after_reset(packets_sent: Float64Array, packets_back: Float64Array, bytes_back: Float64Array) -> Flags:
    """Argus's state RST says only that somebody reset the connection. The counters tell how far it had come."""
    is_unanswered = packets_back == 0
    is_half_open = (packets_sent == 2) & (packets_back == 1)  # SYN, SYN-ACK and RST, as in a stealth scan.
    is_refused = (packets_back <= packets_sent) & (bytes_back <= _MAX_RESET_BYTES * packets_back)
    cases = [is_unanswered, is_half_open, is_refused]
    sent = np.select(cases, [SYN | RST, SYN | RST, SYN], SYN | ACK)
    back = np.select(cases, [0, SYN | ACK, RST], SYN | ACK | RST)
    return Flags(sent.astype(np.uint8), back.astype(np.uint8))


def _flags_by_row(letters: Sequence[str], column: cells.DictionaryColumn) -> UInt8Array:
    """`letters` has an entry for each of the column's distinct values."""
    return np.array([_flags_of_letters(each) for each in letters], np.uint8)[column.index]


def _flags_of_letters(letters: str) -> int:
    """Only letters in lower case count."""
    flags = 0
    for letter, flag in _FLAGS_OF_LETTER.items():
        if letter in letters:
            flags |= flag
    return flags
