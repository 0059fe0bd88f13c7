"""The errors that users are meant to read, and helpers for their messages."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from pydantic import ValidationError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_MAX_QUOTED_CHARS = 60
_MAX_LISTED = 8
# Plainer messages than pydantic's own, by its type of error.
_VALIDATION_MESSAGES = {"extra_forbidden": "no such key"}


class FedidsError(Exception):
    """Any failure whose message is meant for the user, who is shown it without a traceback."""


class InputError(FedidsError, ValueError):
    """A file, table or setting cannot be used. The message is one line that names the cause.

    It is also a `ValueError`. Where a file is at fault, the message begins with the file's name.

    Example:
        >>> import fedids
        >>> model = fedids.load("run/model.fedids")
        >>> try:
        ...     model.score({"Hertz": 50.0, "Packets": 20, "Load": 0.5, "Proto": "tcp"})
        ... except fedids.InputError as error:
        ...     print(error)
        it lacks the column 'volts'
    """


class NoRowsError(InputError):
    """A file has its header and nothing else."""


class CutOffError(InputError):
    """A compressed file ends early, as it does while it is being written."""


class BadRowsError(InputError):
    """Only some rows of a table are at fault, so a live stream can set those aside and go on.

    Attributes:
        is_bad: Which rows are at fault, of shape (rows,).
    """

    def __init__(self, cause: str, is_bad: "NDArray[np.bool_]") -> None:
        super().__init__(cause)
        self.is_bad = is_bad


@contextmanager
def error_context(source: object) -> Iterator[None]:
    """Put the name of a file in front of the message of any InputError or OSError in the block.

    Raises:
        InputError: In place of either. A CutOffError keeps its class.
    """
    try:
        yield
    except CutOffError as error:
        raise CutOffError(f"{source}: {error}") from error
    except InputError as error:
        raise InputError(f"{source}: {error}") from error
    except OSError as error:
        raise InputError(f"{source}: {error.strerror or error}") from error


def quoted(text: str) -> str:
    """The beginning of a text from the input, in quotes, for a message."""
    return repr(text[:_MAX_QUOTED_CHARS])


def listed(names: Iterable[str], max_names: int = _MAX_LISTED) -> str:
    """Quote the first few names for a message, and count the rest."""
    all_quoted = [quoted(name) for name in names]
    shown = ", ".join(all_quoted[:max_names])
    if len(all_quoted) <= max_names:
        return shown
    return f"{shown} and {len(all_quoted) - max_names} more"


def printable(text: str) -> str:
    """Escape control characters, so that text from a file or the network cannot steer a terminal."""
    return "".join(char if char.isprintable() else repr(char).strip("'") for char in text)


def problems(error: ValidationError) -> str:
    """The first few findings of a pydantic validation on one line, each after the key that it concerns."""
    findings = []
    for details in error.errors()[:_MAX_LISTED]:
        key = ".".join(map(str, details["loc"]))
        message = _VALIDATION_MESSAGES.get(details["type"], details["msg"]).replace("Value error, ", "")
        findings.append(f"{key}: {message}" if key else message)
    return "; ".join(findings)
