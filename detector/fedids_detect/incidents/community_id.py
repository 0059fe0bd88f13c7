"""The Community ID: a hash of a flow's endpoints, by which Zeek, Suricata and other tools find the same flow."""

from collections.abc import Mapping
from typing import Any

import communityid

from fedids.flows.flow_record import PROTOCOL_NUMBERS
from fedids.parsing.addresses import as_address

PORT_PROTOCOLS = ("tcp", "udp", "sctp")
MAX_PORT = 65_535
_ICMP_V6 = 58
_MAX_PROTOCOL_DIGITS = 3


def community_id(flow: Mapping[str, Any]) -> str | None:
    """The ID, with seed 0, of a flow record. None unless it is between two IP addresses, with a known protocol."""
    source = as_address(flow.get("source", ""))
    destination = as_address(flow.get("destination", ""))
    if not source or not destination or source.version != destination.version:
        return None
    protocol = flow.get("protocol", "")
    number = _protocol_number(protocol, source.version)
    if number is None:
        return None

    ports = []
    if protocol in (*PORT_PROTOCOLS, "icmp"):  # An ICMP flow has its type and code in place of ports.
        ports = [int(flow["source_port"]), int(flow["destination_port"])]
    try:
        flow_tuple = communityid.FlowTuple(number, source, destination, *ports)
        return str(communityid.CommunityID().calc(flow_tuple))
    except communityid.error.Error:
        return None


def _protocol_number(protocol: str, ip_version: int) -> int | None:
    if protocol == "icmp" and ip_version == 6:
        return _ICMP_V6
    if protocol.isdecimal() and len(protocol) <= _MAX_PROTOCOL_DIGITS:
        return int(protocol)
    return PROTOCOL_NUMBERS.get(protocol)
