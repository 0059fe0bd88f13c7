"""The errors that users are meant to read."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from pydantic import ValidationError


class FedidsError(Exception):
    """Any failure whose message is meant for the user, who is shown it without a traceback."""


class InputError(FedidsError, ValueError):
    """A file, table or setting cannot be used. The message is one line that names the cause."""


class NoRowsError(InputError):
    """A file has its header and nothing else."""


class CutOffError(InputError):
    """A packed file ends early, as it does while it is being written."""


class BadRowsError(InputError):
    """Only some rows are at fault, so a live stream can set those aside and go on."""

    def __init__(self, cause: str, is_bad: Any) -> None:
        super().__init__(cause)
        self.is_bad = is_bad


@contextmanager
def error_context(source: object) -> Iterator[None]:
    """Put the name of a file in front of whatever goes wrong with it."""
    try:
        yield
    except CutOffError as error:
        raise CutOffError(f"{source}: {error}") from error
    except InputError as error:
        raise InputError(f"{source}: {error}") from error
    except OSError as error:
        raise InputError(f"{source}: {error.strerror or error}") from error


def listed(names: Iterable[str], most: int = 8) -> str:
    """Quote the first few names for a message."""
    quoted = [repr(name[:60]) for name in names]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most} more" if len(quoted) > most else "")


def printable(text: str) -> str:
    """Control characters are spelt out, so that text from a file or the network cannot steer a terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def problems(error: ValidationError) -> str:
    """Everything that a validation found, on one line."""
    wording = {"extra_forbidden": "no such key"}
    return "; ".join(
        f"{'.'.join(map(str, found['loc']))}: {wording.get(found['type'], found['msg'])}".removeprefix(": ")
        for found in error.errors()[:8]
    ).replace("Value error, ", "")
