"""Reading and validating what users write in TOML, with errors that name the file and the key."""

import tomllib
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from fedids.errors import InputError, error_context, problems
from fedids.types import Strict

Schema = TypeVar("Schema", bound=Strict)


def toml_values(path: Path) -> dict[str, Any]:
    """A file's tables and keys, or `InputError` if it cannot be read as TOML."""
    with error_context(path):
        try:
            return tomllib.loads(path.read_text("utf-8-sig"))
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise InputError(f"it is not TOML in UTF-8: {error}") from error


def validated(schema: type[Schema], values: dict[str, Any]) -> Schema:
    """An instance of the schema, or `InputError` with everything that is wrong with the values."""
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        raise InputError(problems(error)) from error


def read_toml(schema: type[Schema], path: Path) -> Schema:
    """A file as an instance of the schema, or `InputError`."""
    values = toml_values(path)
    with error_context(path):
        return validated(schema, values)
