"""The flow record: what is known of one connection, whichever sensor saw it."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from fedids import cells
from fedids.base import Array

ZEEK_REQUIRED = (
    *("ts", "id.orig_h", "id.resp_h", "id.resp_p", "proto", "service", "duration", "conn_state", "history"),
    *("orig_pkts", "resp_pkts", "orig_ip_bytes", "resp_ip_bytes"),
)
_FLAG_LETTERS = {"syn": "sh", "ack": "ah", "fin": "f", "rst": "r"}


@dataclass(frozen=True)
class Flows:
    start_s: Array
    source: Array  # Identities, which stand for the addresses.
    destination: Array
    destination_port: Array
    duration_s: Array
    packets_sent: Array
    packets_back: Array
    ip_bytes_sent: Array
    ip_bytes_back: Array
    protocol: pa.ChunkedArray
    service: pa.ChunkedArray
    state: pa.ChunkedArray
    flags: dict[str, Array]

    def features(self) -> dict[str, Array | pa.ChunkedArray]:
        """What a model may see of one flow. The port gives only its range: the next botnet picks another."""
        with np.errstate(invalid="ignore"):
            return {
                "duration_s": self.duration_s,
                "packets_sent": self.packets_sent,
                "packets_back": self.packets_back,
                "ip_bytes_sent": self.ip_bytes_sent,
                "ip_bytes_back": self.ip_bytes_back,
                "bytes_a_packet_sent": self.ip_bytes_sent / np.maximum(self.packets_sent, 1),
                "bytes_a_packet_back": self.ip_bytes_back / np.maximum(self.packets_back, 1),
                "port_range": np.digitize(np.nan_to_num(self.destination_port), [1024, 49152]),
                "protocol": self.protocol,
                "service": self.service,
                "state": self.state,
                **self.flags,
            }


def is_zeek_conn(columns: Collection[str]) -> bool:
    return set(ZEEK_REQUIRED) <= set(columns)


def from_zeek(table: pa.Table) -> Flows:
    def counter(name: str) -> Array:
        return np.nan_to_num(cells.numbers(table[name], name))  # Zeek leaves what is zero unset.

    history = cells.spellings(table["history"])
    flags = {
        f"{flag}_{direction}": np.array([not set(case(letters)).isdisjoint(seen) for seen in history.values], np.int8)[
            history.index
        ]
        for flag, letters in _FLAG_LETTERS.items()
        for direction, case in (("sent", str.upper), ("back", str.lower))
    }
    return Flows(
        start_s=cells.seconds(table["ts"], "ts"),
        source=cells.words(table["id.orig_h"]).identities(),
        destination=cells.words(table["id.resp_h"]).identities(),
        destination_port=counter("id.resp_p"),
        duration_s=counter("duration"),
        packets_sent=counter("orig_pkts"),
        packets_back=counter("resp_pkts"),
        ip_bytes_sent=counter("orig_ip_bytes"),
        ip_bytes_back=counter("resp_ip_bytes"),
        protocol=table["proto"],
        service=table["service"],
        state=table["conn_state"],
        flags=flags,
    )
