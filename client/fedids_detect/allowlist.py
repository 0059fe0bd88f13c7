"""Traffic that a site has decided not to hear about, until a date."""

import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from fedids import cells, times
from fedids.addresses import Hosts
from fedids.base import Array
from fedids.errors import InputError, NoRowsError, naming
from fedids.labels import label_key
from fedids.lists import read_list

_COLUMNS = {
    "host": "host, address, network, ip",
    "source": "source, src, src ip",
    "destination": "destination, dest, dst, dest ip, dst ip",
    "port": "port, dest port, destination port",
    "class": "class",
    "until": "until, expires, expiry",
    "note": "note, notes, comment, comments, remark, remarks, reason, description, owner, ticket",
}
_ENDS = {"host": ("source", "destination"), "source": ("source",), "destination": ("destination",)}


@dataclass(frozen=True)
class _Entry:
    hosts: dict[str, Hosts]
    port: float | None
    class_key: str
    until_s: float


class Allowlist:
    """A record is allowed if it fits every filled cell of some row."""

    def __init__(self, path: Path | None) -> None:
        self._entries: list[_Entry] = []
        if path is None:
            return
        with naming(path):
            try:
                columns = read_list(path, _COLUMNS, only=True)
            except NoRowsError:
                return
            rows = pa.table({name: cells.spellings(column).mapped(str.strip) for name, column in columns.items()})
            ends_s = (
                times.typed(columns["until"], "until", as_end=True)
                if "until" in columns
                else np.full(len(rows), np.nan)
            )
            self._entries = [_entry(*pair) for pair in zip(rows.to_pylist(), ends_s, strict=True)]

    def allows(self, parties: pa.Table, classes: list[str]) -> Array:
        is_allowed = np.zeros(len(parties), bool)
        if not (entries := [entry for entry in self._entries if not time.time() > entry.until_s]):
            return is_allowed
        ends = {end: cells.spellings(parties[end]) for end in ("source", "destination")}
        ports, named = parties["destination_port"].to_numpy(), cells.spellings(pa.chunked_array([classes], pa.string()))
        for entry in entries:
            fits = np.ones(len(parties), bool) if entry.port is None else ports == entry.port
            if entry.class_key:
                fits &= named.among(name for name in named.values if label_key(name) == entry.class_key)
            rows = np.flatnonzero(fits & ~is_allowed)
            for column, hosts in entry.hosts.items():
                rows = rows[np.any([hosts.among(ends[end], rows) for end in _ENDS[column]], axis=0)]
            is_allowed[rows] = True
        return is_allowed


def _entry(row: dict[str, str], until_s: float) -> _Entry:
    row = {name: cell for name, cell in row.items() if cell not in ("", "*") and cell.casefold() != "any"}
    if not row.keys() - {"until", "note"}:
        raise InputError("a row names no host, port or class, and would allow everything")
    port = cells.as_number(row["port"]) if "port" in row else None
    if "port" in row and not (port is not None and 0 <= port <= 65535 and port.is_integer()):
        raise InputError(f"{row['port'][:60]!r} is no port number; give each port a row of its own")
    hosts = {column: Hosts(row[column]) for column in _ENDS if column in row}
    return _Entry(hosts, port, label_key(row.get("class", "")), until_s)
