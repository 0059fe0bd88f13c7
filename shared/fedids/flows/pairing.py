"""NetFlow and IPFIX give each direction of a connection a record of its own. This joins them."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fedids.flows import icmp, services, tcp
from fedids.parsing import cells
from fedids.types import Array

_SLACK_S = 10  # A reply may begin so long after the request's last packet.
_ORDERLY = tcp.SYN | tcp.ACK | tcp.FIN
_FIRST_EPHEMERAL_PORT = 32768


def openers(record: pa.Table, *, has_flags: bool) -> Array:
    """For each row, the row that it answers, or else itself."""
    opener = np.arange(len(record))
    is_icmp = cells.spellings(record["protocol"]).isin(["icmp"])
    stands_alone = is_icmp & (icmp.counterparts(record["source_port"].to_numpy()) < 0)
    rows = np.flatnonzero((record["packets_back"].to_numpy() == 0) & ~stands_alone)
    if len(rows):
        one_way = record.take(rows)
        pair, is_upward = _pairs_of_ends(one_way, is_icmp[rows])
        first = _first_in_each(pair, _claims_to_be_client(one_way, is_icmp[rows], has_flags))
        opener[rows] = rows[_requests(one_way, pair, is_upward != is_upward[first][pair])]
    return opener


def with_replies(record: pa.Table, opener: Array, *, has_flags: bool) -> pa.Table:
    """Each row that was answered gains its replies' counters and flags. The replies' own rows stay."""
    replies = np.flatnonzero(opener != np.arange(len(record)))
    answered = opener[replies]
    columns = {name: record[name].to_numpy().copy() for name in record.column_names if record[name].type != pa.string()}
    start_s, end_s = columns["start_s"], columns["start_s"] + columns["duration_s"]
    np.minimum.at(start_s, answered, start_s[replies])
    np.maximum.at(end_s, answered, end_s[replies])
    columns["duration_s"][answered] = (end_s - start_s)[answered].round(6)
    np.add.at(columns["packets_back"], answered, columns["packets_sent"][replies])
    np.add.at(columns["ip_bytes_back"], answered, columns["ip_bytes_sent"][replies])

    protocols = cells.spellings(record["protocol"])
    is_tcp, sent, back = protocols.isin(["tcp"]), columns["flags_sent"], columns["flags_back"]
    service = record["service"]
    if has_flags:
        np.bitwise_or.at(back, answered, sent[replies])
        is_half_seen = lacks_its_reply(sent, columns["packets_back"])
        back[is_half_seen] = _ORDERLY  # Its peer must have sent these, although the exporter did not see them.
    else:
        sent, back = (way * is_tcp for way in tcp.guessed(columns["packets_sent"], columns["packets_back"]))
        guessed = services.by_port(columns["destination_port"], is_tcp, sent)
        service = pc.if_else(pc.equal(service, ""), guessed, service)
    back = tcp.as_zeek_counts(back)
    state = tcp.states(sent, back, is_tcp, protocols.isin(["udp"]), columns["packets_back"] > 0)
    changed = columns | {"flags_sent": sent, "flags_back": back, "service": service, "state": state}
    return pa.table({name: changed.get(name, record[name]) for name in record.column_names}, record.schema)


def lacks_its_reply(flags_sent: Array, packets_back: Array) -> Array:
    """Which connections were opened and closed in order, but have no packet in the other direction."""
    return np.asarray((flags_sent & _ORDERLY == _ORDERLY) & (packets_back == 0))


def _pairs_of_ends(record: pa.Table, is_icmp: Array) -> tuple[Array, Array]:
    """A number that both directions between two ports share, and which direction each row has."""
    hosts = cells.spellings(pa.chunked_array(record["source"].chunks + record["destination"].chunks)).index
    source_port, destination_port = record["source_port"].to_numpy(), record["destination_port"].to_numpy()
    ports = np.concatenate([source_port, np.where(is_icmp, icmp.counterparts(source_port), destination_port)])
    source, destination = (hosts.astype(np.int64) << 16 | ports.astype(np.int64)).reshape(2, -1)
    keys = [cells.spellings(record["protocol"]).index, np.minimum(source, destination), np.maximum(source, destination)]
    return pd.Series(source).groupby(keys).ngroup().to_numpy(), source < destination


def _claims_to_be_client(record: pa.Table, is_icmp: Array, has_flags: bool) -> list[Array]:
    """Signs that a row comes from the client, the strongest first. Lower is likelier."""
    start_s, port = record["start_s"].to_numpy(), record["source_port"].to_numpy()
    flags = record["flags_sent"].to_numpy() * has_flags
    has_syn = flags & tcp.SYN > 0
    asks = np.where(is_icmp, icmp.is_request(port), has_syn & (flags & tcp.ACK == 0))
    is_service = (port < 1024) | np.isin(port, services.PORTS)
    # Without a handshake, the record that starts first may well be the server's.
    return [~asks, ~has_syn, start_s * has_syn, is_service, port < _FIRST_EPHEMERAL_PORT, start_s]


def _first_in_each(group: Array, keys: list[Array]) -> Array:
    order = np.lexsort([*reversed(keys), group])
    return order[np.diff(group[order], prepend=-1) > 0]


def _requests(record: pa.Table, pair: Array, is_reply: Array) -> Array:
    """For each reply, the request that starts nearest to it, if they overlap in time. Other rows get themselves."""
    start_s = record["start_s"].to_numpy()
    # Where times are whole seconds, the first reply of a second answers its first request, and so on.
    turn = pd.Series(pair).groupby([pair, start_s, is_reply]).cumcount().to_numpy()
    order = np.lexsort([is_reply, turn, start_s, pair])
    pair, is_reply, start_s = pair[order], is_reply[order], start_s[order]
    end_s, own = start_s + record["duration_s"].to_numpy()[order], np.arange(len(order))
    earlier = np.maximum.accumulate(np.where(is_reply, 0, own))
    later = np.minimum.accumulate(np.where(is_reply, own[-1], own)[::-1])[::-1]

    def distances_s(request: Array) -> Array:
        overlaps = (start_s <= end_s[request] + _SLACK_S) & (start_s[request] <= end_s + _SLACK_S)
        fits = is_reply & ~is_reply[request] & (pair[request] == pair) & overlaps
        return np.where(fits, np.abs(start_s - start_s[request]), np.inf)

    back_s, ahead_s = distances_s(earlier), distances_s(later)
    chosen = np.select([ahead_s < back_s, np.isfinite(back_s)], [later, earlier], own)
    requests = np.empty_like(order)
    requests[order] = order[chosen]
    return requests
