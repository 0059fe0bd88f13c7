"""Checks that what a detector writes will not destroy what it reads."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from fedids.errors import InputError
from fedids.model import Model
from fedids.readers.table_files import read_batches


def check_apart(written: Iterable[Path | None], read: Iterable[Path | None]) -> None:
    """Raise InputError if an output is an input too, or two outputs are one file. None is an option not given."""
    inputs = [path for path in read if path and path.exists()]
    earlier_outputs = set()
    for output in filter(None, written):
        if output.is_file() and any(map(output.samefile, inputs)):
            raise InputError(f"{output}: it would be written to, and is an input")
        if output.resolve() in earlier_outputs:
            raise InputError(f"{output}: alerts and scores need a file each")
        earlier_outputs.add(output.resolve())


def check_replaceable(file: Path, model: Model) -> None:
    """Raise InputError if a file that is about to be replaced holds records that the model could score.

    Suricata's own log is called eve.json too, and may well lie in the folder that is being read.
    """
    if file.is_file() and _holds_records(file, model):
        raise InputError(f"{file}: it would be replaced, and holds records; choose another name")


def _holds_records(file: Path, model: Model) -> bool:
    with suppress(InputError, OSError):
        first = next(read_batches(file, may_be_growing=True))
        return not model.columns_problem(first.table.column_names)
    return False
