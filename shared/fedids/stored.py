"""Small versioned JSON files."""

from pathlib import Path
from typing import Literal, Self

from pydantic import ValidationError

from fedids.base import Strict
from fedids.errors import InputError, naming, problems
from fedids.output import replacing


class Stored(Strict):
    format_version: Literal[1] = 1

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """None if there is no such file."""
        with naming(path):
            try:
                return cls.model_validate_json(path.read_bytes())
            except FileNotFoundError:
                return None
            except ValidationError as error:
                raise InputError(f"it is damaged, or from a newer release of fedids ({problems(error)})") from error

    def write(self, path: Path) -> None:
        with replacing(path) as file:
            file.write(self.model_dump_json(indent=1).encode())
