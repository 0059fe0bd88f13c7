"""How a sensor is described: the names of its columns, and the ways in which it differs from the others."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
from functools import lru_cache
from typing import NamedTuple

import pyarrow as pa

from fedids.types import BoolArray, Float64Array

ETHERNET_HEADER_BYTES = 14


class Field(StrEnum):
    """What a sensor's column may say about a flow. "Sent" is from the source, and "back" is to it."""

    START = auto()  # The first packet's time: Unix time in any unit, or a written date.
    END = auto()  # The last packet's time. It is used only if there is no duration.
    DURATION = auto()  # In seconds.
    DURATION_MS = auto()
    PROTOCOL = auto()  # A name or an IANA number.
    PROTOCOL_NUMBER = auto()  # Used where PROTOCOL is Zeek's `unknown_transport`.
    SERVICE = auto()  # Without it, the service is guessed from the port.
    SOURCE = auto()  # The address that opened the connection.
    SOURCE_PORT = auto()
    DESTINATION = auto()
    DESTINATION_PORT = auto()
    ICMP_TYPE = auto()
    ICMP_CODE = auto()

    PACKETS_SENT = auto()
    PACKETS_BACK = auto()
    PACKETS = auto()  # Of both directions together.
    BYTES_SENT = auto()  # With the IP headers.
    BYTES_BACK = auto()
    BYTES = auto()  # Of both directions together.

    # TCP's flags come from the first of these that is there. Without any, they are guessed from the packets.
    HISTORY = auto()  # Zeek's letters, such as `ShADadFf`.
    FLAGS_SENT = auto()  # A number, or letters such as `...AP.SF`. It needs FLAGS_BACK.
    FLAGS_BACK = auto()
    FLAGS = auto()  # As FLAGS_SENT, in one column for the whole record.
    ZEEK_STATE = auto()  # Such as `SF` or `REJ`.
    STATE = auto()  # Argus's, such as `CON` or `S_RA`.


class Output(Enum):
    """The form in which a sensor writes. In that form its rows are read as a log, and never as a spreadsheet."""

    CSV = auto()
    JSON_LINES = auto()  # The keys of nested objects are joined with dots.
    OWN_READER = auto()  # It has code of its own in `fedids.readers.formats`.
    TABLE = auto()  # No sensor's own output. It may lack times, and is read as flows only on request.


class Ports(NamedTuple):
    """The flows' ports, each of shape (rows,). For ICMP, the flow record has the type and the code in their place."""

    source: Float64Array
    destination: Float64Array


@dataclass(frozen=True, eq=False, kw_only=True)
class Sensor:
    """One kind of flow log.

    Attributes:
        name: As `fedids inspect` and docs/input.md give it.
        description: How it is listed to a user whose file fits no sensor.
        output: The form in which it writes.
        column_names: For each field that it gives, the names that its column may have, in lower case. Where a table
            has several of them, the first counts.
        link_header_bytes: What it counts for each packet beyond IP, such as an Ethernet header.
        flag_base: The base in which it writes TCP's flags as a number.
        may_be_one_way: Whether a reply may be a record of its own, as in NetFlow.
        durations_may_wrap: Whether its durations may come from a 32-bit counter of milliseconds.
        decode_icmp: Gives ICMP's type and code from the ports, if it has no columns for them. It also gets each
            field's column as written. Without it, the ports are taken to be the type and the code.
        find_non_flows: Gives which rows of its table are no IP flows, and are passed over.
        footer: A pattern for the lines that it prints below the rows of a CSV, which are ignored.
        command: The command that makes it print a usable log, for messages about one that is not.
        port_advice: What to tell a user whose log has names in place of port numbers.
        two_way_advice: What to tell a user whose log has both directions in one record, if that is a mistake.
        unusable_outputs: For outputs that lack too much to be read: a pattern for the first line, and the message.
    """

    name: str
    description: str
    output: Output
    column_names: Mapping[Field, tuple[str, ...]]
    link_header_bytes: int = 0
    flag_base: int = 10
    may_be_one_way: bool = False
    durations_may_wrap: bool = False
    decode_icmp: Callable[[Ports, Mapping[Field, pa.ChunkedArray]], Ports] | None = None
    find_non_flows: Callable[[pa.Table], BoolArray] | None = None
    footer: str | None = None
    command: str | None = None
    port_advice: str | None = None
    two_way_advice: str | None = None
    unusable_outputs: Mapping[str, str] = field(default_factory=dict)

    @property
    def is_log(self) -> bool:
        return self.output is not Output.TABLE

    def columns(self, table_columns: Collection[str]) -> Mapping[Field, str]:
        """For each field that a table with these columns gives, the name of its column."""
        return _find_columns(self, frozenset(table_columns))


@lru_cache(256)
def _find_columns(sensor: Sensor, table_columns: frozenset[str]) -> Mapping[Field, str]:
    found = {}
    for flow_field, names in sensor.column_names.items():
        if present := [name for name in names if name in table_columns]:
            found[flow_field] = present[0]
    return found
