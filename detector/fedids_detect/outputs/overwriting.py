"""What a detector writes must not destroy what it reads."""

from contextlib import suppress
from pathlib import Path

from fedids.errors import InputError
from fedids.model import Model
from fedids.readers.table_files import read_batches


def check_apart(written: list[Path], read: list[Path]) -> None:
    for at, file in enumerate(written):
        if file.is_file() and any(given.exists() and file.samefile(given) for given in read):
            raise InputError(f"{file}: it would be written to, and is an input")
        if any(file.resolve() == other.resolve() for other in written[:at]):
            raise InputError(f"{file}: alerts and scores need a file each")


def check_replaceable(file: Path, model: Model) -> None:
    """Suricata's own log is called eve.json too, and may well lie in the folder that is being read."""
    if file.is_file() and _holds_records(file, model):
        raise InputError(f"{file}: it would be replaced, and holds records; choose another name")


def _holds_records(file: Path, model: Model) -> bool:
    with suppress(InputError, OSError):
        first = next(read_batches(file, may_be_growing=True))
        return not model.columns_problem(first.table.column_names)
    return False
