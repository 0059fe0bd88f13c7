"""The interface of a destination for alerts, and the size limit of those on a network."""

import json
from abc import ABC, abstractmethod
from typing import NamedTuple

from fedids_detect.incidents.alarm import Severity

_MAX_LINE_BYTES = 7_500  # With its header, a line then fits into the 8,096 bytes at which rsyslog cuts a message.
_TRUNCATION_LENGTHS = (512, 256, 128, 64, 32, 16)  # Tried in turn.


class AlertLine(NamedTuple):
    """A formatted alert, which is JSON without a line end, and its severity."""

    severity: Severity
    content: bytes


class BusyError(OSError):
    """The receiver takes nothing just now, but it is worth waiting for."""


class Sink(ABC):
    """A destination for alerts."""

    @abstractmethod
    def send(self, lines: list[AlertLine], *, may_be_repeat: bool) -> None:
        """Deliver a page of alerts.

        Args:
            lines: The page, which may be empty.
            may_be_repeat: Whether an earlier attempt, or an earlier process, may have delivered some of it.

        Raises:
            OSError: On any failure. The same page is then given again later.
        """

    def check(self) -> None:  # noqa: B027
        """Raise OSError if the receiver has gone. This is called after sending, and at least once a second."""


def shorten(line: bytes) -> bytes:
    """Make an alert small enough for a receiver on the network. It stays whole JSON, with overlong values cut."""
    for max_length in _TRUNCATION_LENGTHS:
        if len(line) <= _MAX_LINE_BYTES:
            break
        event = _truncate(json.loads(line), max_length)
        line = json.dumps(event, separators=(",", ":")).encode()
    return line


def _truncate(value: object, max_length: int) -> object:
    """Cut every string and list within a JSON value."""
    if isinstance(value, dict):
        return {name: _truncate(each, max_length) for name, each in value.items()}
    if isinstance(value, list):
        return [_truncate(each, max_length) for each in value[:max_length]]
    if isinstance(value, str) and len(value) > max_length:
        return f"{value[:max_length]}..."
    return value
