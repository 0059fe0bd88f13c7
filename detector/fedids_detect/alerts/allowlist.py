"""Traffic that a site has decided not to hear about, until a date."""

import logging
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from fedids.errors import InputError, NoRowsError, error_context, listed
from fedids.model import Model
from fedids.model.model import UNKNOWN
from fedids.parsing import cells, times
from fedids.parsing.addresses import Hosts
from fedids.readers.small_tables import read_list
from fedids.records.labels.labels import label_key
from fedids.types import Array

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
_MAC_ADDRESS = re.compile(r"[0-9a-f]{2}(:[0-9a-f]{2}){5}", re.IGNORECASE)  # Some flow tables have these as hosts.

log = logging.getLogger("fedids")


@dataclass(frozen=True)
class _Entry:
    hosts: dict[str, Hosts]
    port: float | None
    class_key: str
    until_s: float


class Allowlist:
    """A record is allowed if it fits every filled cell of some row. A row that no record could fit is refused."""

    def __init__(self, path: Path, model: Model, earlier_classes: Sequence[str] = ()) -> None:
        self._entries: list[_Entry] = []
        self._classes = list(dict.fromkeys([*model.classes[1:], *earlier_classes, UNKNOWN]))
        self._has_named_hosts = model.input_spec.entity is not None
        with error_context(path):
            try:
                columns = read_list(path, _COLUMNS, only=True)
            except NoRowsError:
                return
            rows = pa.table({name: cells.spellings(column).map_values(str.strip) for name, column in columns.items()})
            ends_s = np.full(len(rows), np.nan)
            if "until" in columns:
                ends_s = times.parse_user_times(columns["until"], "until", as_end=True)
            for number, (row, until_s) in enumerate(zip(rows.to_pylist(), ends_s.tolist(), strict=True), 1):
                with error_context(f"row {number} below the header"):
                    self._entries.append(self._entry(row, until_s))
        if expired := np.count_nonzero(ends_s < time.time()):
            log.warning("%s: rows that are past their date, and allow nothing: %d.", path, expired)

    def allows(self, parties: pa.Table, classes: pa.ChunkedArray) -> Array:
        is_allowed = np.zeros(len(parties), bool)
        entries = [entry for entry in self._entries if not time.time() > entry.until_s]
        if not entries or not len(parties):
            return is_allowed
        ends = {end: cells.spellings(parties[end]) for end in ("source", "destination")}
        ports = parties["destination_port"].to_numpy()
        named = cells.spellings(classes)
        for entry in entries:
            fits = np.ones(len(parties), bool) if entry.port is None else ports == entry.port
            if entry.class_key:
                fits &= named.isin(name for name in named.values if label_key(name) == entry.class_key)
            rows = np.flatnonzero(fits & ~is_allowed)
            for column, hosts in entry.hosts.items():
                rows = rows[np.any([hosts.match_rows(ends[end], rows) for end in _ENDS[column]], axis=0)]
            is_allowed[rows] = True
        return is_allowed

    def _entry(self, row: dict[str, str], until_s: float) -> _Entry:
        row = {name: cell for name, cell in row.items() if cell not in ("", "*") and cell.casefold() != "any"}
        if not row.keys() - {"until", "note"}:
            raise InputError("it names no host, port or class, and would allow everything")
        class_key = label_key(row.get("class", ""))
        if "class" in row and class_key not in map(label_key, self._classes):
            raise InputError(f"no alert has the class {row['class'][:60]!r}; they have {listed(self._classes, 30)}")
        hosts = {column: self._hosts(row[column]) for column in _ENDS if column in row}
        return _Entry(hosts, _port(row["port"]) if "port" in row else None, class_key, until_s)

    def _hosts(self, cell: str) -> Hosts:
        hosts = Hosts(cell)
        if hosts.is_name and not self._has_named_hosts and not _MAC_ADDRESS.fullmatch(cell):
            raise InputError(f"{cell[:60]!r} is no address or network; records hold addresses, and no name is resolved")
        return hosts


def _port(cell: str) -> float:
    port = cells.as_number(cell)
    if port is None or not (0 <= port <= 65535 and port.is_integer()):
        raise InputError(f"{cell[:60]!r} is no port number; give each port a row of its own")
    return port
