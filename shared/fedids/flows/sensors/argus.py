"""Argus's records, as its `ra` prints them in CSV."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedids.flows import icmp
from fedids.flows.sensors.base import ETHERNET_HEADER_BYTES, Field, Output, Ports, Sensor
from fedids.parsing import cells
from fedids.types import BoolArray

_COMMAND = "ra -n -u -Z b -c , -s stime dur proto saddr sport daddr dport spkts dpkts sbytes dbytes state"
_DEFAULT_HEADER = (
    r" *StartTime +[ \w]*SrcAddr "  # In columns of fixed width.
    r"|StartTime.Flgs.Proto.SrcAddr.Sport.Dir.DstAddr.Dport.TotPkts.TotBytes.State\s*$"  # With a separator.
)
_NOT_IP = ("man", "evt", "arp", "rarp", "2054", "32821")  # With -nn, ra prints the last two by their numbers.
_MAC_ADDRESS = r"^\s*([[:xdigit:]]{1,2}:){5}[[:xdigit:]]{1,2}\s*$"
_MAX_ICMP_CODE = 15


def _decode_icmp(ports: Ports, written: Mapping[Field, pa.ChunkedArray]) -> Ports:
    """The source port has the type in its low byte, and in newer releases the code in its high byte.

    The destination port is the code in older releases, and an identifier in newer ones.
    """
    high_byte, icmp_type = np.divmod(ports.source, icmp.BYTE_VALUES)
    older_code = np.where(ports.destination <= _MAX_ICMP_CODE, ports.destination, 0)
    return Ports(icmp_type, np.where(high_byte > 0, high_byte, older_code))


def _find_non_flows(table: pa.Table) -> BoolArray:
    """Argus also writes records of its own state, and of traffic without IP, such as ARP and spanning tree."""
    is_other_protocol = cells.categories(table["proto"]).isin(_NOT_IP)
    has_mac = pc.fill_null(pc.match_substring_regex(table["srcaddr"], _MAC_ADDRESS), False)
    return np.asarray(is_other_protocol | has_mac.to_numpy())


ARGUS = Sensor(
    name="Argus",
    description="Argus",
    output=Output.CSV,
    column_names={
        Field.START: ("starttime",),
        Field.END: ("lasttime",),
        Field.DURATION: ("dur",),
        Field.PROTOCOL: ("proto",),
        Field.SOURCE: ("srcaddr",),
        Field.SOURCE_PORT: ("sport",),
        Field.DESTINATION: ("dstaddr",),
        Field.DESTINATION_PORT: ("dport",),
        Field.PACKETS_SENT: ("srcpkts",),
        Field.PACKETS_BACK: ("dstpkts",),
        Field.PACKETS: ("totpkts",),
        Field.BYTES_SENT: ("srcbytes",),
        Field.BYTES_BACK: ("dstbytes",),
        Field.BYTES: ("totbytes",),
        Field.STATE: ("state",),
    },
    link_header_bytes=ETHERNET_HEADER_BYTES,
    decode_icmp=_decode_icmp,
    find_non_flows=_find_non_flows,
    command=_COMMAND,
    port_advice="run ra with -n",
    unusable_outputs={
        _DEFAULT_HEADER: (
            f"it is what Argus's ra prints by default, without dates, durations or each side's bytes; use `{_COMMAND}`"
        ),
    },
)
