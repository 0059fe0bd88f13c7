"""Which rows' hosts are a given address, lie in a given network, or have a given name."""

import ipaddress
from functools import lru_cache

import numpy as np

from fedids import cells
from fedids.base import Array
from fedids.errors import InputError

Address = ipaddress.IPv4Address | ipaddress.IPv6Address


@lru_cache(1 << 16)
def as_address(word: str) -> Address | None:
    try:
        return ipaddress.ip_address(word)
    except ValueError:
        return None


class Hosts:
    """An address, a network such as `10.0.0.0/8`, or the name of a table's entity."""

    def __init__(self, written: str) -> None:
        self._name = cells.canonical(written)
        try:
            self._network = ipaddress.ip_network(written.strip(), strict=False)
        except ValueError as error:
            self._network = None  # type: ignore[assignment]
            if written.count(".") > 1 and written.strip().strip("0123456789./*- ,;") == "":
                raise InputError(f"{written[:60]!r} is no address, and no network such as 10.0.0.0/8") from error

    def __contains__(self, word: str) -> bool:
        if self._network is None:
            return cells.canonical(word) == self._name
        return (address := as_address(word)) is not None and address in self._network

    def among(self, column: cells.Words, rows: Array) -> Array:
        """For each of these rows, whether its value is one of the hosts."""
        held, index = np.unique(column.index[rows], return_inverse=True)
        return np.array([column.values[at] in self for at in held.tolist()], bool)[index]
