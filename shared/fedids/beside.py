"""What a site keeps beside its model file: one entry for each model, so that a switch or a rollback finds its own."""

from pathlib import Path
from typing import ClassVar, Generic, Self, TypeVar

from pydantic import Field

from fedids.base import Strict
from fedids.stored import Stored

Entry = TypeVar("Entry", bound=Strict)
KEPT_MODELS = 20


class Beside(Stored, Generic[Entry]):
    suffix: ClassVar[str]
    by_model: dict[str, Entry] = Field(default_factory=dict)  # By digest, the latest last.

    @classmethod
    def path(cls, model_path: Path) -> Path:
        return model_path.with_suffix(cls.suffix)

    @classmethod
    def of(cls, model_path: Path) -> Self:
        return cls.read(cls.path(model_path)) or cls()

    @classmethod
    def keep(cls, model_path: Path, digest: str, entry: Entry) -> None:
        others = [pair for pair in cls.of(model_path).by_model.items() if pair[0] != digest]
        cls(by_model=dict([*others, (digest, entry)][-2 * KEPT_MODELS :])).write(cls.path(model_path))
