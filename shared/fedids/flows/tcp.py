"""TCP flags and Zeek's connection states, each worked out from what a sensor does give."""

import numpy as np
import pyarrow as pa

from fedids.parsing import cells
from fedids.types import Array

FIN, SYN, RST, ACK = 1, 2, 4, 16
_LARGEST_RESET_BYTES = 46  # With Ethernet's padding.
_BITS = {"f": FIN, "s": SYN, "r": RST, "a": ACK, "h": SYN | ACK}
# The flags sent and back that Zeek's and Argus's words for a state imply.
_FLAGS_IN_STATE = {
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
_LETTERS_OF_STATE = {state: letters for letters, states in _FLAGS_IN_STATE.items() for state in states}


def from_history(column: pa.ChunkedArray) -> tuple[Array, Array]:
    """Zeek writes the originator's letters in upper case."""
    history = cells.spellings(column)
    ways = [(_bits("".join(filter(str.isupper, seen)).lower()), _bits(seen)) for seen in history.values]
    return _by_row(ways, history)


def from_state(column: pa.ChunkedArray) -> tuple[Array, Array]:
    """A word such as `SF` or `CON`, or Argus's letters for both ways, as in `S_RA`."""
    states = cells.categories(column)
    letters = [state if "_" in state else _LETTERS_OF_STATE.get(state, "_") for state in states.values]
    return _by_row([(_bits(both.split("_")[0]), _bits(both.split("_")[1])) for both in letters], states)


def from_field(column: pa.ChunkedArray, base: int) -> Array:
    """A number in this base, or nfdump's letters, as in `...A..S.`."""

    def bits(word: str) -> int:
        try:
            return int(word.removesuffix(".0"), 16 if word.startswith("0x") else base) & 0xFF
        except ValueError:
            return _bits(word)

    written = cells.spellings(column)
    return np.array([bits(word.strip().lower()) for word in written.values], np.uint8)[written.index]


def from_both_ways(flags: Array, packets_sent: Array, packets_back: Array) -> tuple[Array, Array]:
    """From one field for a flow that may have been answered. With -b, nfdump gives only the first side's flags."""
    is_answered = packets_back > 0
    is_unacknowledged = is_answered & (flags & (SYN | ACK) == SYN)
    # A port that is open repeats its answer, or is sent a reset. One that is closed resets each attempt.
    is_half_open = is_unacknowledged & ((flags & RST > 0) | (packets_back > packets_sent))
    is_refused = (is_unacknowledged & ~is_half_open) | ((flags & RST > 0) & (packets_sent == 1) & (packets_back == 1))
    back = np.select([is_refused, is_half_open, is_answered], [RST, SYN | ACK, flags.astype(int)], 0)
    return np.where(is_refused, SYN, flags), back


def from_reset(packets_sent: Array, packets_back: Array, bytes_back: Array) -> tuple[Array, Array]:
    """Argus's word RST says only that somebody reset the connection. The counters tell how far it had come."""
    only_resets = (packets_back <= packets_sent) & (bytes_back <= _LARGEST_RESET_BYTES * packets_back)
    is_half_open = (packets_sent == 2) & (packets_back == 1)
    cases = [packets_back == 0, is_half_open, only_resets]
    sent = np.select(cases, [SYN | RST, SYN | RST, SYN], SYN | ACK)
    back = np.select(cases, [0, SYN | ACK, RST], SYN | ACK | RST)
    return sent, back


def as_zeek_counts(back: Array) -> Array:
    """Zeek does not count the ACK that comes with a refusal."""
    return np.where(back == RST | ACK, RST, back).astype(np.uint8)


def guessed(packets_sent: Array, packets_back: Array) -> tuple[Array, Array]:
    """Without any flags, a flow that was answered or went on is taken to have closed in order."""
    whole = SYN | ACK | FIN
    is_whole = (packets_back > 1) | (packets_sent > 3)
    back = np.where(packets_back > 0, np.where(is_whole, whole, RST), 0)
    return np.where(is_whole, whole, SYN).astype(np.uint8), back.astype(np.uint8)


def states(sent: Array, back: Array, is_tcp: Array, is_udp: Array, is_answered: Array) -> pa.Array:
    syn, ack, fin, rst = (sent & bit > 0 for bit in (SYN, ACK, FIN, RST))
    syn_back, fin_back, rst_back = (back & bit > 0 for bit in (SYN, FIN, RST))
    is_unopened = ~syn_back & ~ack  # A one-way record that holds an ACK was answered in another record.
    rules = [
        ("SF", is_udp & is_answered),
        ("S0", is_udp),
        ("OTH", ~is_tcp | ~syn),
        ("REJ", is_unopened & rst_back),
        ("RSTOS0", is_unopened & rst),
        ("SH", is_unopened & fin),
        ("S0", is_unopened),
        ("SF", fin & (fin_back | ~is_answered)),
        ("RSTO", rst),
        ("RSTR", rst_back),
        ("S2", fin),
        ("S3", fin_back),
        ("S1", is_tcp),
    ]
    return pa.array([name for name, _ in rules]).take(np.argmax([holds for _, holds in rules], axis=0))


def _bits(letters: str) -> int:
    return int(np.bitwise_or.reduce([0, *(bit for letter, bit in _BITS.items() if letter in letters)]))


def _by_row(ways: list[tuple[int, int]], words: cells.DictionaryColumn) -> tuple[Array, Array]:
    sent, back = np.array(ways, np.uint8).reshape(-1, 2).T
    return sent[words.index], back[words.index]
