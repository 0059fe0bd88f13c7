"""Labels from a site's list of incidents: host, from, to, class."""

from pathlib import Path

import numpy as np

from fedids.errors import InputError, error_context, listed
from fedids.parsing import cells, times
from fedids.parsing.addresses import Hosts, as_address
from fedids.readers.small_tables import read_list
from fedids.records.labels.class_names import ATTACK, BENIGN, misspelt_benign
from fedids.records.labels.labels import USUAL_BENIGN, label_key
from fedids.records.labels.placeholders import names_no_class
from fedids.types import Array

_COLUMNS = {
    "host": "host, address, ip, ip address, device, entity",
    "from": "from, start, start time, begin",
    "to": "to, end, end time, until",
    "class": "class, label, type, attack, category",
}


class IncidentList:
    def __init__(self, path: Path) -> None:
        self.path = path
        with error_context(path):
            columns = read_list(path, _COLUMNS)
            if missing := [name for name in _COLUMNS if name not in columns]:
                raise InputError(f"a list of incidents needs host, from, to and class, and it lacks {listed(missing)}")
            hosts, classes = (
                cells.spellings(columns[name]).map_values(str.strip).to_pylist() for name in ("host", "class")
            )
            self._from_s, self._to_s = (
                times.parse_user_times(columns["from"], "from"),
                times.parse_user_times(columns["to"], "to", as_end=True),
            )
            for number, (host, is_ordered) in enumerate(zip(hosts, self._from_s <= self._to_s, strict=True), 1):
                if not (host and is_ordered):
                    raise InputError(f"incident {number} needs a host, a start, and an end that is not before it")
            self._hosts, self._classes = [Hosts(host) for host in hosts], [_class(name) for name in classes]
        self._written = hosts
        self.is_matched = np.zeros(len(hosts), bool)

    def label(self, classes: Array, hosts: list[cells.DictionaryColumn], times_s: Array) -> None:
        """Write the class of each row that involves an incident's host during it. Later incidents win."""
        names = [written for written, known in zip(self._written, self._hosts, strict=True) if known.is_name]
        if names and all(as_address(value) for column in hosts for value in column.values):
            raise InputError(f"{self.path} names the host {names[0][:60]!r}, but the rows have only addresses")
        for at in np.flatnonzero((self._from_s <= np.nanmax(times_s)) & (self._to_s >= np.nanmin(times_s))):
            rows = np.flatnonzero((times_s >= self._from_s[at]) & (times_s <= self._to_s[at]))
            rows = rows[np.any([self._hosts[at].match_rows(column, rows) for column in hosts], axis=0)]
            classes[rows] = self._classes[at]
            self.is_matched[at] |= bool(len(rows))


def _class(written: str) -> str:
    """An incident of an unknown kind is an attack all the same."""
    if misspelt_benign(written) or label_key(written) in ("falsealarm", "falsepositive"):
        raise InputError(f"the class {written!r} would count as an attack; write {BENIGN!r} if it was none")
    return ATTACK if names_no_class(written) and label_key(written) not in USUAL_BENIGN else written
