"""The errors that users are meant to read."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from pydantic import ValidationError


class InputError(ValueError):
    """A file, table or setting cannot be used. The message is one line that names the cause."""


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Put the name of a file in front of whatever goes wrong with it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from error
    except OSError as error:
        raise InputError(f"{source}: {error.strerror or error}") from error


def listed(names: Iterable[str], most: int = 8) -> str:
    """Quote the first few names for a message."""
    quoted = [repr(name[:60]) for name in names]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most} more" if len(quoted) > most else "")


def problems(error: ValidationError) -> str:
    """Everything that a validation found, on one line."""
    wording = {"extra_forbidden": "no such key"}
    return "; ".join(
        f"{'.'.join(map(str, found['loc']))}: {wording.get(found['type'], found['msg'])}".removeprefix(": ")
        for found in error.errors()[:8]
    )
