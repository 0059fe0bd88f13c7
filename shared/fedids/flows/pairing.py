"""Joining one-way flow records, as NetFlow and IPFIX give them, into connections with both directions.

A request is a record from the client, and a reply is one from the server. Every array has the shape (rows,).
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fedids.flows import icmp, services, tcp
from fedids.flows.normalise import DURATION_DECIMALS
from fedids.parsing import cells
from fedids.types import BoolArray, Float64Array, IntArray, UInt8Array

_SLACK_S = 10  # A reply may begin so long after the request's last packet.
_FIRST_REGISTERED_PORT = 1024
_FIRST_EPHEMERAL_PORT = 32768
_PORT_BITS = 16


class _Conversations(NamedTuple):
    """Records grouped by their protocol and their two endpoints, whichever of those is the source.

    Attributes:
        ids: A number that the records of one conversation share, counted from 0.
        is_ascending: Whether the source is the lower endpoint. It differs between the two directions.
    """

    ids: IntArray
    is_ascending: BoolArray


def find_requests(record: pa.Table, *, has_flags: bool) -> IntArray:
    """For each reply, the row of the request that it answers. Every other row gets its own number.

    Args:
        record: Flow records. Those that have both directions already are left alone.
        has_flags: Whether their TCP flags are the sensor's, and not guessed.
    """
    request_of = np.arange(len(record))
    is_icmp = cells.spellings(record["protocol"]).isin(["icmp"])
    expects_no_reply = is_icmp & (icmp.counterparts(record["source_port"].to_numpy()) == icmp.NO_COUNTERPART)
    rows = np.flatnonzero((record["packets_back"].to_numpy() == 0) & ~expects_no_reply)
    if not len(rows):
        return request_of

    one_way = record.take(rows)
    conversations = _group_by_endpoints(one_way, is_icmp[rows])
    client_rows = _likeliest_client_rows(one_way, conversations.ids, is_icmp[rows], has_flags)
    client_is_ascending = conversations.is_ascending[client_rows]
    is_reply = conversations.is_ascending != client_is_ascending[conversations.ids]
    request_of[rows] = rows[_nearest_requests(one_way, conversations.ids, is_reply)]
    return request_of


def merge_replies(record: pa.Table, request_of: IntArray, *, has_flags: bool) -> pa.Table:
    """Add each reply's times, counters and flags to its request's row. The replies' own rows stay.

    Args:
        record: Flow records.
        request_of: What `find_requests` gave for them.
        has_flags: Whether their TCP flags are the sensor's. If not, they are guessed again from both directions.
    """
    replies = np.flatnonzero(request_of != np.arange(len(record)))
    requests = request_of[replies]
    merged = _merge_times_and_counters(record, requests, replies)
    packets_back = merged["packets_back"]

    protocols = cells.spellings(record["protocol"])
    is_tcp = protocols.isin(["tcp"])
    service = record["service"]
    if has_flags:
        flags = _merge_flags(record, requests, replies, packets_back)
    else:
        flags = tcp.guess_flags(record["packets_sent"].to_numpy(), packets_back).only_where(is_tcp)
        guessed_service = services.from_ports(record["destination_port"].to_numpy(), is_tcp, flags.sent)
        service = pc.if_else(pc.equal(service, ""), guessed_service, service)
    flags = tcp.without_ack_of_refusal(flags)
    state = tcp.connection_states(flags, is_tcp=is_tcp, is_udp=protocols.isin(["udp"]), is_answered=packets_back > 0)

    columns = dict(zip(record.column_names, record.columns, strict=True))
    columns.update(merged, flags_sent=flags.sent, flags_back=flags.back, service=service, state=state)
    return pa.table(columns, record.schema)


def lacks_its_reply(flags_sent: UInt8Array, packets_back: Float64Array) -> BoolArray:
    """Which connections were opened and closed in order, but have no packet in the other direction."""
    return np.asarray((flags_sent & tcp.ORDERLY == tcp.ORDERLY) & (packets_back == 0))


def _merge_times_and_counters(record: pa.Table, requests: IntArray, replies: IntArray) -> dict[str, Float64Array]:
    """The columns that change when each row of `replies` is added to the row at its position in `requests`."""
    start_s = record["start_s"].to_numpy().copy()
    duration_s = record["duration_s"].to_numpy().copy()
    end_s = start_s + duration_s
    np.minimum.at(start_s, requests, start_s[replies])
    np.maximum.at(end_s, requests, end_s[replies])
    duration_s[requests] = (end_s - start_s)[requests].round(DURATION_DECIMALS)

    packets_back = record["packets_back"].to_numpy().copy()
    bytes_back = record["ip_bytes_back"].to_numpy().copy()
    np.add.at(packets_back, requests, record["packets_sent"].to_numpy()[replies])
    np.add.at(bytes_back, requests, record["ip_bytes_sent"].to_numpy()[replies])
    return {"start_s": start_s, "duration_s": duration_s, "packets_back": packets_back, "ip_bytes_back": bytes_back}


def _merge_flags(record: pa.Table, requests: IntArray, replies: IntArray, packets_back: Float64Array) -> tcp.Flags:
    sent = record["flags_sent"].to_numpy()
    back = record["flags_back"].to_numpy().copy()
    np.bitwise_or.at(back, requests, sent[replies])
    # The peer must have sent these, although the exporter did not see them.
    back[lacks_its_reply(sent, packets_back)] = tcp.ORDERLY
    return tcp.Flags(sent, back)


def _group_by_endpoints(record: pa.Table, is_icmp: BoolArray) -> _Conversations:
    # Both columns are encoded together, so that a host has one number in either.
    addresses = pa.chunked_array(record["source"].chunks + record["destination"].chunks)
    source_host, destination_host = np.split(cells.spellings(addresses).index.astype(np.int64), 2)

    # An ICMP record gets its counterpart's type as its destination port, so that a reply mirrors its request.
    source_port = record["source_port"].to_numpy()
    destination_port = np.where(is_icmp, icmp.counterparts(source_port), record["destination_port"].to_numpy())

    source = (source_host << _PORT_BITS) | source_port.astype(np.int64)
    destination = (destination_host << _PORT_BITS) | destination_port.astype(np.int64)
    protocol = cells.spellings(record["protocol"]).index
    keys = [protocol, np.minimum(source, destination), np.maximum(source, destination)]
    ids = pd.Series(source).groupby(keys).ngroup().to_numpy()
    return _Conversations(ids, source < destination)


def _likeliest_client_rows(record: pa.Table, conversation: IntArray, is_icmp: BoolArray, has_flags: bool) -> IntArray:
    """For each conversation, the row that most likely comes from the client. The shape is (conversations,)."""
    start_s = record["start_s"].to_numpy()
    port = record["source_port"].to_numpy()
    flags = record["flags_sent"].to_numpy() if has_flags else np.zeros(len(record), np.uint8)
    has_syn = tcp.has(flags, tcp.SYN)
    is_opening = np.where(is_icmp, icmp.is_request(port), has_syn & ~tcp.has(flags, tcp.ACK))
    is_service_port = (port < _FIRST_REGISTERED_PORT) | np.isin(port, services.PORTS)
    # The strongest sign comes first, and lower is likelier. Without a handshake, the record that starts first may
    # well be the server's, so the ports count before the start.
    signs = [
        ~is_opening,
        ~has_syn,
        np.where(has_syn, start_s, 0),
        is_service_port,
        port < _FIRST_EPHEMERAL_PORT,
        start_s,
    ]
    order = np.lexsort([*reversed(signs), conversation])
    is_first_of_conversation = np.diff(conversation[order], prepend=-1) > 0
    return order[is_first_of_conversation]


def _nearest_requests(record: pa.Table, conversation: IntArray, is_reply: BoolArray) -> IntArray:
    """For each reply, the request that starts nearest to it, if they overlap in time. Other rows get themselves."""
    start_s = record["start_s"].to_numpy()
    # Where times are whole seconds, the first reply of a second answers its first request, and so on.
    turn = pd.Series(conversation).groupby([conversation, start_s, is_reply]).cumcount().to_numpy()
    order = np.lexsort([is_reply, turn, start_s, conversation])

    # From here on, the rows are in that order: by conversation, and within each by time.
    conversation = conversation[order]
    is_reply = is_reply[order]
    start_s = start_s[order]
    end_s = start_s + record["duration_s"].to_numpy()[order]
    position = np.arange(len(order))
    previous_request = np.maximum.accumulate(np.where(is_reply, 0, position))
    next_request = np.minimum.accumulate(np.where(is_reply, position[-1], position)[::-1])[::-1]

    def distance_s(request: IntArray) -> Float64Array:
        """Infinite where the row cannot be a reply to that request."""
        overlaps = (start_s <= end_s[request] + _SLACK_S) & (start_s[request] <= end_s + _SLACK_S)
        may_answer = is_reply & ~is_reply[request] & (conversation[request] == conversation) & overlaps
        return np.where(may_answer, np.abs(start_s - start_s[request]), np.inf)

    to_previous_s = distance_s(previous_request)
    to_next_s = distance_s(next_request)
    cases = [to_next_s < to_previous_s, np.isfinite(to_previous_s)]
    chosen = np.select(cases, [next_request, previous_request], position)

    request_of = np.empty_like(order)
    request_of[order] = order[chosen]
    return request_of
