"""What all sinks have in common."""

import json
from abc import ABC, abstractmethod
from typing import Any

Lines = list[tuple[int, bytes]]  # Each with its severity.

_MAX_BYTES = 7_500  # With its header, a line then fits into the 8,096 bytes at which rsyslog cuts a message.


class BusyError(OSError):
    """The receiver takes nothing just now, but it is worth waiting for."""


class Sink(ABC):
    @abstractmethod
    def send(self, lines: Lines, *, may_be_repeat: bool) -> None:
        """A sink that fails raises OSError, and is later given the same lines again."""

    def check(self) -> None:  # noqa: B027
        """Called after sending, and at least once a second. It raises OSError if the receiver has gone."""


def shortened(line: bytes) -> bytes:
    """An alert that a receiver on the network will take: still whole JSON, with overlong text cut."""
    letters = 512
    while len(line) > _MAX_BYTES and letters >= 16:
        line = json.dumps(_cut(json.loads(line), letters), separators=(",", ":")).encode()
        letters //= 2
    return line


def _cut(value: Any, most: int) -> Any:
    if isinstance(value, dict):
        return {name: _cut(each, most) for name, each in value.items()}
    if isinstance(value, list):
        return [_cut(each, most) for each in value[:most]]
    return f"{value[:most]}..." if isinstance(value, str) and len(value) > most else value
