"""What a site keeps beside its model file: one entry for each model, so that a switch or a rollback finds its own."""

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
    """An entry stays until whoever deletes its model calls `forget`: nobody else knows that it is not needed."""

    suffix: ClassVar[str]
    by_model: dict[str, Entry] = Field(default_factory=dict)  # By digest, the latest last.

    @classmethod
    def path(cls, model_path: Path) -> Path:
        return model_path.with_suffix(cls.suffix)

    @classmethod
    def load(cls, model_path: Path) -> Self:
        return cls.read(cls.path(model_path)) or cls()

    @classmethod
    def save(cls, model_path: Path, sha256: str, entry: Entry) -> None:
        with cls._editing(model_path) as entries:
            entries.pop(sha256, None)
            entries[sha256] = entry

    @classmethod
    def forget(cls, model_path: Path, sha256s: Collection[str]) -> None:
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
