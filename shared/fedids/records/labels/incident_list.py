"""Labels from a site's list of incidents, a CSV with the columns host, from, to and class."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedids.errors import InputError, error_context, listed, quoted
from fedids.parsing import cells, times
from fedids.parsing.addresses import Hosts, as_address
from fedids.readers.small_tables import read_list
from fedids.records.labels.benign_words import is_false_alarm, is_usual_benign, misspelt_benign
from fedids.records.labels.class_names import ATTACK, BENIGN
from fedids.records.labels.placeholders import is_placeholder
from fedids.types import Float64Array

_COLUMNS = {
    "host": "host, address, ip, ip address, device, entity",
    "from": "from, start, start time, begin",
    "to": "to, end, end time, until",
    "class": "class, label, type, attack, category",
}


class _Incident(NamedTuple):
    written_host: str
    hosts: Hosts
    from_s: float
    to_s: float
    class_name: str


class IncidentList:
    """The incidents in one file, which is read and checked at once.

    Attributes:
        path: The file.
        is_matched: For each incident, whether it has labelled any row so far.

    Raises:
        InputError: The file lacks a column, or an incident is faulty.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        with error_context(path):
            self._incidents = _read_incidents(path)
        self.is_matched = np.zeros(len(self._incidents), bool)

    def label(self, classes: NDArray[np.object_], hosts: list[cells.DictionaryColumn], times_s: Float64Array) -> None:
        """Give an incident's class to each row that involves its host while it lasts. Later incidents in the list win.

        Args:
            classes: Each row's class name, of shape (rows,). It is changed in place.
            hosts: The columns in which a host may be, such as source and destination.
            times_s: Each row's Unix time, of shape (rows,).

        Raises:
            InputError: An incident has a host's name, which no row could match.
        """
        self._check_names_can_match(hosts)
        first_s = np.nanmin(times_s)
        last_s = np.nanmax(times_s)
        for position, incident in enumerate(self._incidents):
            if incident.to_s < first_s or incident.from_s > last_s:
                continue
            during = np.flatnonzero((times_s >= incident.from_s) & (times_s <= incident.to_s))
            is_involved = np.any([incident.hosts.match_rows(column, during) for column in hosts], axis=0)
            classes[during[is_involved]] = incident.class_name
            self.is_matched[position] |= is_involved.any()

    def _check_names_can_match(self, hosts: list[cells.DictionaryColumn]) -> None:
        names = [incident.written_host for incident in self._incidents if incident.hosts.is_name]
        if names and all(as_address(value) for column in hosts for value in column.values):
            raise InputError(f"{self.path} names the host {quoted(names[0])}, but the rows have only addresses")


def _read_incidents(path: Path) -> list[_Incident]:
    columns = read_list(path, _COLUMNS)
    if missing := [name for name in _COLUMNS if name not in columns]:
        raise InputError(f"a list of incidents needs host, from, to and class, and it lacks {listed(missing)}")
    rows = zip(
        cells.spellings(columns["host"]).map_values(str.strip).to_pylist(),
        times.parse_user_times(columns["from"], "from").tolist(),
        times.parse_user_times(columns["to"], "to", as_end=True).tolist(),
        cells.spellings(columns["class"]).map_values(str.strip).to_pylist(),
        strict=True,
    )
    incidents = []
    for number, (host, from_s, to_s, written_class) in enumerate(rows, 1):
        is_ordered = from_s <= to_s  # It is false for a missing time, which is NaN.
        if not host or not is_ordered:
            raise InputError(f"incident {number} needs a host, a start, and an end that is not before it")
        incidents.append(_Incident(host, Hosts(host), from_s, to_s, _class_name(written_class)))
    return incidents


def _class_name(written: str) -> str:
    if misspelt_benign(written) or is_false_alarm(written):
        raise InputError(f"the class {written!r} would count as an attack; write {BENIGN!r} if it was none")
    if is_placeholder(written) and not is_usual_benign(written):
        return ATTACK  # An incident of an unknown kind is an attack all the same.
    return written
