"""Which rows' hosts are a given address, lie in a given network, or have a given name."""

import ipaddress
import re
from functools import lru_cache

import numpy as np

from fedids.errors import InputError
from fedids.parsing import cells
from fedids.types import Array

Address = ipaddress.IPv4Address | ipaddress.IPv6Address
# Such as 10.0.0.*, 10.0.0.1-9, 10.0.0.1:80, or two addresses in one cell.
_MEANT_AS_ADDRESS = re.compile(r"\d+\.[\d*]+\.[\dx*]*(\.|$|[ /,;-])|\[?[\da-f:]*::")


@lru_cache(1 << 16)
def as_address(word: str) -> Address | None:
    try:
        return ipaddress.ip_address(word)
    except ValueError:
        return None


def _as_network(written: str) -> ipaddress.IPv4Network | ipaddress.IPv6Network | None:
    try:
        return ipaddress.ip_network(cells.normalise_text(written), strict=False)
    except ValueError:
        return None


class Hosts:
    """An address, a network such as `10.0.0.0/8`, or the name of a table's entity."""

    def __init__(self, written: str) -> None:
        self._name = cells.canonical(written)
        self._network = _as_network(written)
        self.is_name = self._network is None
        if self.is_name and (not self._name or _MEANT_AS_ADDRESS.match(self._name)):
            raise InputError(f"{written[:60]!r} is no address, and no network such as 10.0.0.0/8")

    def __contains__(self, word: str) -> bool:
        if self._network is None:
            return cells.canonical(word) == self._name
        return (address := as_address(word)) is not None and address in self._network

    def match_rows(self, column: cells.DictionaryColumn, rows: Array) -> Array:
        """For each of these rows, whether its value is one of the hosts."""
        held, index = np.unique(column.index[rows], return_inverse=True)
        return np.array([column.values[at] in self for at in held.tolist()], bool)[index]
