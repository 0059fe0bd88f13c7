"""The Community ID, by which other tools find the same flow."""

from typing import Any

import communityid

from fedids.flows.flow_record import PROTOCOL_NUMBERS
from fedids.parsing.addresses import as_address

_ICMP_V6 = 58
WITH_PORTS = ("tcp", "udp", "sctp")


def community_id(flow: dict[str, Any]) -> str | None:
    """None unless the flow is between two IP addresses, with a known protocol."""
    source, destination = (as_address(flow.get(end, "")) for end in ("source", "destination"))
    protocol = flow.get("protocol", "")
    number = int(protocol) if protocol.isdecimal() and len(protocol) < 4 else PROTOCOL_NUMBERS.get(protocol)
    if not (source and destination and source.version == destination.version) or number is None:
        return None
    if protocol == "icmp" and source.version == 6:
        number = _ICMP_V6
    ports = [int(flow[end]) for end in ("source_port", "destination_port") if protocol in (*WITH_PORTS, "icmp")]
    try:
        return str(communityid.CommunityID().calc(communityid.FlowTuple(number, source, destination, *ports)))
    except communityid.error.Error:
        return None
