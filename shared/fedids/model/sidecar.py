"""JSON files that a site keeps beside its model file, such as its own thresholds."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar, Generic, Self, TypeVar

from filelock import FileLock
from pydantic import Field

from fedids.errors import error_context
from fedids.storage.versioned_json import Stored
from fedids.types import Strict

Entry = TypeVar("Entry", bound=Strict)


class Sidecar(Stored, Generic[Entry]):
    """A file with one entry for each model, so that a new model, or one that is rolled back to, finds its own.

    An entry stays until whoever deletes its model calls `forget`: nobody else knows that it is not needed.

    Attributes:
        suffix: What replaces the model file's suffix in the sidecar's name.
        by_model: The entries by their model's `sha256`, with the one saved last at the end.
    """

    suffix: ClassVar[str]
    by_model: dict[str, Entry] = Field(default_factory=dict)

    @classmethod
    def path(cls, model_path: Path) -> Path:
        """Where the sidecar of this model file is."""
        return model_path.with_suffix(cls.suffix)

    @classmethod
    def load(cls, model_path: Path) -> Self:
        """The sidecar of this model file. It is empty if there is none."""
        return cls.read(cls.path(model_path)) or cls()

    @classmethod
    def save(cls, model_path: Path, sha256: str, entry: Entry) -> None:
        """Add or replace one model's entry."""
        with cls._editing(model_path) as entries:
            entries.pop(sha256, None)
            entries[sha256] = entry

    @classmethod
    def forget(cls, model_path: Path, sha256s: Collection[str]) -> None:
        """Delete these models' entries, where they have any."""
        if not sha256s or not cls.path(model_path).exists():
            return
        with cls._editing(model_path) as entries:
            for sha256 in sha256s:
                entries.pop(sha256, None)

    @classmethod
    @contextmanager
    def _editing(cls, model_path: Path) -> Iterator[dict[str, Entry]]:
        """A site and `fedids calibrate` may write at the same time, and neither may undo the other."""
        path = cls.path(model_path)
        lock = FileLock(path.with_name(f".{path.name}.lock"))
        with error_context(path):
            lock.acquire()
        try:
            entries = dict(cls.load(model_path).by_model)
            yield entries
            cls(by_model=entries).write(path)
        finally:
            lock.release()
