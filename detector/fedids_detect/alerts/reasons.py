"""A feature's value in words, and in its real unit."""

import math
from typing import Any

from fedids.features.binning import Column, NumberColumn, value_hash
from fedids.flows.flow_record import PORT_RANGES
from fedids.parsing import cells
from fedids.parsing.tokens import tokens

_OF_16 = "of the host's last 16 flows"
_WORDS = {  # Feature: what it is, and its unit.
    "duration_s": ("duration", "s"),
    "packets_sent": ("packets sent", ""),
    "packets_back": ("packets received", ""),
    "ip_bytes_sent": ("data sent", "bytes"),
    "ip_bytes_back": ("data received", "bytes"),
    "bytes_a_packet_sent": ("mean size of a packet sent", "bytes"),
    "bytes_a_packet_back": ("mean size of a packet received", "bytes"),
    "port_range": ("range of the destination port", ""),
    "state": ("connection state", ""),
    "host_gap_s": ("time since the host's last record", "s"),
    "recent_4_span_s": ("time for the host's last 4 records", "s"),
    "recent_16_span_s": ("time for the host's last 16 records", "s"),
    "recent_peer_gap_s": ("time since its last flow to this peer and port", "s"),
    "recent_same_peer": ("flows to the same peer", _OF_16),
    "recent_same_port": ("flows to the same port", _OF_16),
    "recent_same_size": ("flows of the same size", _OF_16),
    "recent_unanswered": ("unanswered flows", _OF_16),
}
_FLAGS = {
    f"{flag}_{way}": f"{flag.upper()} {words}"
    for flag in ("syn", "ack", "fin", "rst")
    for way, words in (("sent", "sent"), ("back", "received"))
}
_LONGEST_TEXT = 80


def described(column: Column, value: Any, *, of_flows: bool) -> str:
    """Such as `data sent: 612,400 bytes (usually about 180)`."""
    is_own = of_flows or column.name.startswith(("host_gap", "recent_"))
    what, unit = _WORDS.get(column.name, (column.source, "")) if is_own else (column.source, "")
    if column.kind == "word":
        word = next((word for word in tokens(str(value)) if value_hash(word) == column.hash), None)
        return f"{what}: has the word {word[:_LONGEST_TEXT]}" if word else f"{what}: lacks a usual word"
    if not isinstance(column, NumberColumn):
        return f"{what}: {str(value or '').strip()[:_LONGEST_TEXT] or 'none'}"
    number = cells.as_number(cells.normalise_text(str(value)))
    if number is None or math.isnan(number):
        return f"{what}: none"
    if of_flows and column.name in _FLAGS:
        return f"{_FLAGS[column.name]}: {'yes' if number else 'no'}"
    if of_flows and column.name == "port_range":
        return f"{what}: {PORT_RANGES[int(number)]}"
    usual = column.middles[column.usual]
    is_count = is_own and unit != "s"
    usually = f"about {_figure(round(usual) if is_count else usual)}" if column.usual else "none"
    return f"{what}: {_figure(number)}{unit and ' '}{unit} (usually {usually})"


def _figure(number: float) -> str:
    return f"{number:,.0f}" if 1000 <= abs(number) < 1e15 else f"{number:.4g}"
