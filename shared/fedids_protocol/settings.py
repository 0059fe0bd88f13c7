"""A training's settings. The field names are the keys of a settings file, which docs/simulating.md lists."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from fedids.errors import error_context
from fedids.model.fusion import Rule
from fedids.model.trees.structure import MAX_DEPTH
from fedids.parsing.cells import normalise_text
from fedids.types import Strict
from fedids_protocol.toml_files import read_toml, toml_values, validated

RECIPES = {file.stem: file for file in sorted(Path(__file__).with_name("recipes").glob("*.toml"))}
CODE_PATH = r"[A-Za-z_][\w.]*:[A-Za-z_]\w*"  # package.module:Class
SEED_LIMIT = 2**32
MAX_LOCAL_STEPS = 10_000
WEIGHT_POWER = 0.5
_WEIGHT_POWERS = {"smote": WEIGHT_POWER, "weights": WEIGHT_POWER, "inverse": 1.0, "none": 0.0}
_FUSION_POWER_FACTOR = 0.7

Name = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,39}$")]
Option = bool | Annotated[int, Field(ge=0, le=1024)] | Annotated[float, Field(ge=0, le=1024)]
Scaling = Literal["rank", "standard", "min-max"]


class Member(Strict):
    """One model of the ensemble, as an entry under `[members]`.

    Attributes:
        uses: A built-in network's name, or `package.module:Class`. By default, the member's own name.
        weight: Its vote under `fusion = "vote"`. With 0, a network only feeds `encoder_head`.
        options: Its own options, which docs/research.md lists.
    """

    uses: str = Field("", pattern=f"^([a-z_]*|{CODE_PATH})$")
    weight: float = Field(1.0, ge=0)
    options: dict[Name, Option] = Field(default_factory=dict)

    @property
    def is_users_code(self) -> bool:
        return ":" in self.uses


class NetworkSettings(Strict):
    """`[networks]`: how every neural network is trained.

    Attributes:
        rounds: The network rounds of federated averaging.
        local_steps: A site's optimiser steps in each round.
        batch_rows: The rows of each step.
        learning_rate: Adam's, at the peak of its warm-up and cosine decay.
        proximal: The strength of FedProx's pull towards the global parameters. Other strategies ignore it.
        weight_decay: 0 chooses it by the number of rows.
        local_epochs: If above 0, a site passes over its rows this many times in place of `local_steps`.
        participation: The fraction of the sites that train in each round.
    """

    rounds: int = Field(54, ge=0, le=10_000)
    local_steps: int = Field(20, ge=1, le=MAX_LOCAL_STEPS)
    batch_rows: int = Field(128, ge=1, le=65_536)
    learning_rate: float = Field(0.02, gt=0, le=1)
    proximal: float = Field(0.01, ge=0, le=100)
    weight_decay: float = Field(0.0, ge=0, le=1)
    local_epochs: float = Field(0.0, ge=0, le=100)
    participation: float = Field(1.0, gt=0, le=1)


class GbdtSettings(Strict):
    """`[heads]`: how every GBDT is trained.

    Attributes:
        generations: How often the sites propose trees, after which all leaves are refitted.
        trees: How many all sites together propose in a generation.
        depth: Their greatest depth.
        steps: The rounds of each refit.
        penalty: Where the L2 penalty on the leaves starts, in rows. The validation rows then steer it.
    """

    generations: int = Field(6, ge=1, le=100)
    trees: int = Field(32, ge=1, le=1_000)
    depth: int = Field(8, ge=1, le=MAX_DEPTH)
    steps: int = Field(11, ge=1, le=1_000)
    penalty: float = Field(1.0, gt=0)


class AdaptationSettings(Strict):
    """`[adaptation]`: how an update changes `plain_head`.

    Attributes:
        after_training: Steps of adaptation at the end of a full training.
        window: The number of steps over which a tree's merit is averaged to give its weight.
        penalty: The factor on the merit of a tree that misses every attack.
        prune_below: Trees with a lower weight are pruned. The mean weight is 1.
        trees: How many the sites propose in a step.
        steps: The rounds of the refit.
        most_growth: The GBDT may have this many times the leaves that it had when it was grown.
    """

    after_training: int = Field(0, ge=0, le=100)
    window: int = Field(4, ge=1, le=100)
    penalty: float = Field(0.8, gt=0, le=1)
    prune_below: float = Field(0.7, ge=0, le=1)
    trees: int = Field(12, ge=1, le=1_000)
    steps: int = Field(12, ge=1, le=1_000)
    most_growth: float = Field(1.2, ge=1)


class Settings(Strict):
    """How a model is trained. It is immutable, and refuses unknown keys.

    Values are laid over those of the recipe, and a table may be given as a dict of only the keys to change. If
    `members` is given, the recipe is not read, and the rest have the defaults below.

    Attributes:
        seed: The same seed gives the same model on the same machine. It never feeds a key.
        recipe: The name of a built-in recipe, which chooses the members and may change other defaults.
        strategy: How the networks are averaged: "balanced", "fedavg", "fedprox", or `package.module:Class` for a
            subclass of `fedids_server.strategies.Strategy`.
        fusion: How the members are combined: "learned", "soft-vote" or "vote".
        quorum: Under "vote", the members' total weight from which a row is an attack.
        scaling: How numbers are scaled for the networks: "rank", "standard" or "min-max".
        distinct_rows: Whether a site trains on each distinct row only once.
        balancing: "weights" weighs a row by its class's rows to the power -0.5, and "smote" adds synthetic rows to
            that. "inverse" uses the power -1, and "none" weighs all rows alike.
        alarm_budget: The fraction of benign rows that may raise an alarm.
        validation_share: The fraction of each class's rows that a site holds back for fusion and thresholds.
        networks: See `NetworkSettings`.
        heads: See `GbdtSettings`.
        adaptation: See `AdaptationSettings`.
        members: The ensemble by name; see `Member`. The first classifier sees every row.

    Raises:
        ValueError: A key is unknown, or a value is out of range.

    Examples:
        >>> from fedids_protocol.settings import Settings
        >>> settings = Settings(recipe="madaboost-ndt", seed=1, networks={"rounds": 20})
        >>> list(settings.members)
        ['adaboost', 'neural_tree']
        >>> settings.networks.rounds, settings.networks.learning_rate  # The second is the recipe's.
        (20, 0.01)
        >>> list(Settings(members={"plain_head": {"options": {"depth": 4}}}).members)
        ['plain_head']
    """

    seed: int = Field(0, ge=0, lt=SEED_LIMIT)
    recipe: str = Field("default", max_length=200)
    strategy: str = Field("balanced", max_length=200)
    fusion: Rule = "learned"
    quorum: float = Field(2.0, gt=0)
    scaling: Scaling = "rank"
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
        name = given.get("recipe", "default")
        if not isinstance(name, str) or name not in RECIPES:
            raise ValueError(f"there is no recipe {name!r}; choose a TOML file, or one of {', '.join(RECIPES)}")
        return overlaid(toml_values(RECIPES[name]), given)

    @classmethod
    def from_recipe(cls, recipe: str | None = None, file: Path | None = None, **flags: Any) -> Self:
        """Build settings as the commands do: a flag wins over the file, and the file over the recipe.

        Args:
            recipe: A built-in recipe's name, or the path of a `.toml` file. By default, the one that `file` names.
            file: A TOML file of further settings.
            **flags: Single settings. None stands for a flag that was not given.

        Raises:
            InputError: A file cannot be read, or a key or value is wrong.

        Examples:
            >>> from pathlib import Path
            >>> from fedids_protocol.settings import Settings
            >>> _ = Path("mine.toml").write_text("seed = 1")
            >>> settings = Settings.from_recipe("hybrid-vote", Path("mine.toml"), seed=2)
            >>> settings.fusion, settings.seed
            ('vote', 2)
        """
        if not recipe:
            recipe = str(toml_values(file).get("recipe", "default")) if file else "default"
        recipe = recipe.strip()
        if recipe.casefold().endswith(".toml"):
            name = Path(recipe).stem
            base = read_toml(cls, Path(recipe))
        else:
            name = recipe.casefold()
            base = validated(cls, {"recipe": name})
        return base.overridden(file, recipe=name, **flags)

    def overridden(self, file: Path | None = None, **flags: Any) -> Self:
        """A copy with a file and flags laid over it, as in `from_recipe`."""
        values = self.model_dump()
        if file:
            values = overlaid(values, toml_values(file))
            with error_context(file):  # Checked without the flags first, so that only the file's own faults name it.
                validated(type(self), values)
        given_flags = {key: value for key, value in flags.items() if value is not None}
        return validated(type(self), overlaid(values, given_flags))

    @property
    def outside_members(self) -> list[str]:
        """The `package.module:Class` of each member that is a user's code."""
        return [member.uses for member in self.members.values() if member.is_users_code]

    @property
    def weight_power(self) -> float:
        """In training, a row of a class with n rows weighs in proportion to `n ** -weight_power`."""
        return _WEIGHT_POWERS[self.balancing]

    @property
    def fusion_power(self) -> float:
        """The same for the fusion. Weights that help a member to learn small classes would over-predict them there."""
        return _FUSION_POWER_FACTOR * self.weight_power


def overlaid(base: dict[str, Any], top: dict[str, Any]) -> dict[str, Any]:
    """Lay one set of settings over another. Tables are merged key by key, except `members`, which is replaced whole."""
    merged = base | top
    for key, value in top.items():
        if key != "members" and isinstance(value, dict) and isinstance(base.get(key), dict):
            merged[key] = base[key] | value
    return merged
