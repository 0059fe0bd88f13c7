"""NetFlow and IPFIX records, as nfdump prints them in CSV."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from fedids.flows import icmp
from fedids.flows.sensors.base import Field, Output, Ports, Sensor
from fedids.parsing import cells

_TABLE_FOR_PEOPLE = r"(Date (first seen|flow start)|Event time)[^,;\t]* Proto +Src IP Addr"
_JSON_LIST = r"\s*\[\s*(\{|$)"


def _decode_icmp(ports: Ports, written: Mapping[Field, pa.ChunkedArray]) -> Ports:
    """The destination port holds both: as `type.code`, or with the type in its high byte and the code in its low."""
    if Field.DESTINATION_PORT not in written:
        return ports
    high_byte, low_byte = np.divmod(ports.destination, icmp.BYTE_VALUES)

    spelt = cells.spellings(written[Field.DESTINATION_PORT])
    is_dotted = spelt.isin(value for value in spelt.values if "." in value)
    after_dot = pa.chunked_array([spelt.map_values(_after_dot)])
    dotted_type = np.floor(ports.destination)
    dotted_code = np.fmin(cells.numbers_and_text(after_dot).values, icmp.BYTE_VALUES - 1)

    return Ports(np.where(is_dotted, dotted_type, high_byte), np.where(is_dotted, dotted_code, low_byte))


def _after_dot(text: str) -> str:
    _, _, after = text.partition(".")
    return after


NFDUMP = Sensor(
    name="nfdump",
    description="nfdump",
    output=Output.CSV,
    # The short names are those up to release 1.7.4.
    column_names={
        Field.START: ("ts", "firstseen"),
        Field.END: ("te", "lastseen"),
        Field.DURATION: ("td", "duration"),
        Field.PROTOCOL: ("pr", "proto"),
        Field.SOURCE: ("sa", "srcaddr"),
        Field.SOURCE_PORT: ("sp", "srcport"),
        Field.DESTINATION: ("da", "dstaddr"),
        Field.DESTINATION_PORT: ("dp", "dstport"),
        Field.PACKETS_SENT: ("ipkt", "inpackets", "packets"),
        Field.PACKETS_BACK: ("opkt", "outpackets"),
        Field.BYTES_SENT: ("ibyt", "inbytes", "bytes"),
        Field.BYTES_BACK: ("obyt", "outbytes"),
        Field.FLAGS: ("flg", "flags"),
    },
    may_be_one_way=True,
    durations_may_wrap=True,
    decode_icmp=_decode_icmp,
    footer=r"Summary|flows,bytes,packets,.*|(\d+,){5}\d+|No match\w+ flows",
    two_way_advice="If nfdump's -b or -B did that, leave it out: it loses flags.",
    unusable_outputs={
        _TABLE_FOR_PEOPLE: "it is nfdump's table for people to read; use `nfdump -O tstart -o csv`",
        _JSON_LIST: "it is one JSON list; write one object a line, as `jq -c '.[]'` does, or nfdump's `-o csv`",
    },
)
