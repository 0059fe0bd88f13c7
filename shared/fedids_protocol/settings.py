"""A training's settings. docs/simulating.md explains each."""

import re
import tomllib
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import Field, ValidationError, field_validator, model_validator

from fedids.errors import InputError, error_context, problems
from fedids.model.fusion import Rule
from fedids.model.trees.structure import MAX_DEPTH
from fedids.parsing.cells import normalise_text
from fedids.types import Strict

WEIGHT_POWER = 0.5
RECIPES = {file.stem: file for file in sorted(Path(__file__).with_name("recipes").glob("*.toml"))}
CODE_PATH = r"[A-Za-z_][\w.]*:[A-Za-z_]\w*"  # package.module:Class

Name = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,39}$")]
Option = bool | Annotated[int, Field(ge=0, le=1024)] | Annotated[float, Field(ge=0, le=1024)]


class Member(Strict):
    uses: str = Field("", pattern=f"^([a-z_]*|{CODE_PATH})$")  # By default, the member that has its name.
    weight: float = Field(1.0, ge=0)  # Its vote. With none, a network only feeds the encoder head.
    options: dict[Name, Option] = Field(default_factory=dict)


class NetworkSettings(Strict):
    rounds: int = Field(54, ge=0, le=10_000)
    local_steps: int = Field(20, ge=1, le=10_000)
    batch_rows: int = Field(128, ge=1, le=65_536)
    learning_rate: float = Field(0.02, gt=0, le=1)
    proximal: float = Field(0.01, ge=0, le=100)
    weight_decay: float = Field(0.0, ge=0, le=1)
    local_epochs: float = Field(0.0, ge=0, le=100)
    participation: float = Field(1.0, gt=0, le=1)


class GbdtSettings(Strict):
    generations: int = Field(6, ge=1, le=100)
    trees: int = Field(32, ge=1, le=1_000)
    depth: int = Field(8, ge=1, le=MAX_DEPTH)
    steps: int = Field(11, ge=1, le=1_000)
    penalty: float = Field(1.0, gt=0)


class AdaptationSettings(Strict):
    after_training: int = Field(0, ge=0, le=100)
    window: int = Field(4, ge=1, le=100)
    penalty: float = Field(0.8, gt=0, le=1)
    prune_below: float = Field(0.7, ge=0, le=1)
    trees: int = Field(12, ge=1, le=1_000)
    steps: int = Field(12, ge=1, le=1_000)
    most_growth: float = Field(1.2, ge=1)


class Settings(Strict):
    seed: int = Field(0, ge=0, lt=2**32)
    recipe: str = Field("default", max_length=200)
    strategy: str = Field("balanced", max_length=200)
    fusion: Rule = "learned"
    quorum: float = Field(2.0, gt=0)
    scaling: Literal["rank", "standard", "min-max"] = "rank"
    distinct_rows: bool = False
    balancing: Literal["smote", "weights", "inverse", "none"] = "smote"
    alarm_budget: float = Field(0.001, ge=1e-7, le=0.5)
    validation_share: float = Field(0.1, ge=0.01, le=0.5)
    networks: NetworkSettings = NetworkSettings()
    heads: GbdtSettings = GbdtSettings()
    adaptation: AdaptationSettings = AdaptationSettings()
    members: dict[Name, Member] = Field(default_factory=dict, min_length=1, max_length=20)

    @field_validator("strategy", "fusion", "scaling", "balancing", mode="before")
    @classmethod
    def _in_any_letter_case(cls, word: Any) -> Any:
        return normalise_text(word) if isinstance(word, str) and ":" not in word else word

    @field_validator("strategy")
    @classmethod
    def _is_a_strategy(cls, name: str) -> str:
        if not re.fullmatch(f"balanced|fedavg|fedprox|{CODE_PATH}", name):
            raise ValueError("choose balanced, fedavg, fedprox or package.module:Class")
        return name

    @model_validator(mode="before")
    @classmethod
    def _on_top_of_the_recipe(cls, given: Any) -> Any:
        """Settings that list their members are whole, so no message can make a site open a file."""
        if not isinstance(given, dict) or "members" in given:
            return given
        if (name := given.get("recipe", "default")) not in list(RECIPES):
            raise ValueError(f"there is no recipe {name!r}; choose a TOML file, or one of {', '.join(RECIPES)}")
        return overlaid(toml_values(RECIPES[name]), given)

    @classmethod
    def from_recipe(cls, recipe: str | None = None, file: Path | None = None, **flags: Any) -> Self:
        """A recipe's name or its TOML file, then a file of further settings, and then single ones."""
        recipe = (recipe or str(toml_values(file).get("recipe", "default") if file else "default")).strip()
        if not recipe.casefold().endswith(".toml"):
            return validated(cls, {"recipe": recipe.casefold()}).overridden(file, recipe=recipe.casefold(), **flags)
        return read_toml(cls, Path(recipe)).overridden(file, recipe=Path(recipe).stem, **flags)

    def overridden(self, file: Path | None = None, **flags: Any) -> Self:
        """Flags win over the file."""
        values = overlaid(self.model_dump(), toml_values(file) if file else {})
        with error_context(file) if file else nullcontext():
            validated(type(self), values)
        return validated(type(self), overlaid(values, {key: flag for key, flag in flags.items() if flag is not None}))

    @property
    def outside_members(self) -> list[str]:
        return [member.uses for member in self.members.values() if ":" in member.uses]

    @property
    def weight_power(self) -> float:
        """In training, a row of a class with n rows weighs `n ** -weight_power`."""
        return {"none": 0.0, "inverse": 1.0}.get(self.balancing, WEIGHT_POWER)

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


def overlaid(base: dict[str, Any], top: dict[str, Any]) -> dict[str, Any]:
    """Tables are merged key by key, except the members, which are one list."""
    tables = [key for key in top if key != "members" and all(isinstance(each.get(key), dict) for each in (base, top))]
    return base | top | {key: base[key] | top[key] for key in tables}


def toml_values(path: Path) -> dict[str, Any]:
    with error_context(path):
        try:
            return tomllib.loads(path.read_text("utf-8-sig"))
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise InputError(f"it is not TOML in UTF-8: {error}") from error


def read_toml(schema: type[Schema], path: Path) -> Schema:
    values = toml_values(path)
    with error_context(path):
        return validated(schema, values)
