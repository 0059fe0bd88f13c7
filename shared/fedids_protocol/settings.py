"""A training's settings. docs/settings.md explains each."""

import tomllib
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import Field, ValidationError

from fedids.base import Strict
from fedids.errors import InputError, naming, problems
from fedids.shapes import MAX_DEPTH

WEIGHT_POWER = 0.5


class NetworkSettings(Strict):
    rounds: int = Field(54, ge=0, le=10_000)
    local_steps: int = Field(20, ge=1, le=10_000)
    batch_rows: int = Field(128, ge=1, le=65_536)
    learning_rate: float = Field(0.02, gt=0, le=1)
    proximal: float = Field(0.01, ge=0, le=100)


class HeadSettings(Strict):
    generations: int = Field(6, ge=1, le=100)
    trees: int = Field(32, ge=1, le=1_000)
    depth: int = Field(8, ge=1, le=MAX_DEPTH)
    steps: int = Field(11, ge=1, le=1_000)
    penalty: float = Field(1.0, gt=0)


class Settings(Strict):
    seed: int = Field(0, ge=0, lt=2**32)
    recipe: Literal["default"] = "default"
    strategy: Literal["balanced", "fedavg", "fedprox"] = "balanced"
    balancing: Literal["smote", "weights", "none"] = "smote"
    alarm_budget: float = Field(0.001, ge=1e-7, le=0.5)
    validation_share: float = Field(0.1, ge=0.01, le=0.5)
    networks: NetworkSettings = NetworkSettings()
    heads: HeadSettings = HeadSettings()

    @property
    def weight_power(self) -> float:
        """In training, a row of a class with n rows weighs `n ** -weight_power`."""
        return 0.0 if self.balancing == "none" else WEIGHT_POWER

    @property
    def fusion_power(self) -> float:
        """Weights that help a member to learn small classes would make the final verdict name them too readily."""
        return 0.7 * self.weight_power


Schema = TypeVar("Schema", bound=Strict)


def validated(schema: type[Schema], values: dict[str, Any]) -> Schema:
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        raise InputError(problems(error)) from error


def read_toml(schema: type[Schema], path: Path) -> Schema:
    with naming(path):
        try:
            return validated(schema, tomllib.loads(path.read_text("utf-8-sig")))
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise InputError(f"it is not TOML in UTF-8: {error}") from error
