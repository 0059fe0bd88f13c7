"""site.toml: what a site uses, what it will do, and which models it takes."""

import glob
import json
from pathlib import Path
from typing import Literal, Self

from pydantic import Field

from fedids.base import Strict
from fedids.errors import InputError
from fedids.limits import MAX_MESSAGE_BYTES
from fedids.pooling import check_alike, pooled
from fedids.records import Choices, Records, read_labelled
from fedids_protocol.errors import ProtocolError
from fedids_protocol.masks import reply_sizes
from fedids_protocol.messages import Request
from fedids_protocol.questions.learning import AddTrees, Begin, ProposeTrees
from fedids_protocol.settings import read_toml


class Data(Strict):
    files: list[str] = Field(min_length=1)
    label: str = ""
    benign: list[str] = Field(default_factory=list)
    drop: list[str] = Field(default_factory=list)
    only: list[str] = Field(default_factory=list)
    keep: list[str] = Field(default_factory=list)
    time: str = ""
    entity: str = ""


class Limits(Strict):
    min_sites: int = Field(3, ge=1)
    max_trips: int = Field(2_000, ge=1)
    max_rows_a_round: int = Field(100_000, ge=1)
    max_trees: int = Field(2_000, ge=1)
    max_message_mb: float = Field(MAX_MESSAGE_BYTES / 1e6, gt=0)


class Acceptance(Strict):
    needs_approval: bool = False
    max_fall_in_caught: float = Field(0.1, ge=0, le=1)
    max_fall_in_named: float = Field(0.02, ge=0, le=1)
    max_rise_in_false_alarms: float = Field(0.002, ge=0, le=1)


class Policy(Strict):
    format_version: Literal[1] = 1
    data: Data
    classes: dict[str, str] = Field(default_factory=dict)
    limits: Limits = Limits()
    models: Acceptance = Acceptance()

    @classmethod
    def read(cls, folder: Path) -> Self:
        return read_toml(cls, folder / "site.toml")

    def records(self, folder: Path) -> Records:
        """Only these files are ever opened: no message can name another."""
        data, files = self.data, []
        for pattern in data.files:
            matches = [pattern] if (folder / pattern).exists() else sorted(glob.glob(pattern, root_dir=folder))  # noqa: PTH207
            if not matches:
                raise InputError(f"{folder / pattern}: no such file")
            files += [folder / match for match in matches]
        choices = Choices(
            data.label, data.benign, data.drop, data.keep, data.time, data.entity, data.only, self.classes
        )
        parts = [read_labelled(file, choices)[0] for file in dict.fromkeys(files)]
        check_alike(parts)
        return pooled(parts)

    def check(self, request: Request, earlier_trips: int) -> None:
        limits = self.limits
        if len(request.cohort) < limits.min_sites:
            raise ProtocolError(
                f"a cohort of {len(request.cohort)} is too small: its policy has min_sites = {limits.min_sites}"
            )
        asked = [("max_trips", earlier_trips + 1), ("max_message_mb", sum(reply_sizes(request.sums())) / 1e6)]
        for question in request.questions:
            match question:
                case Begin(settings=settings):
                    asked.append(("max_rows_a_round", settings.networks.local_steps * settings.networks.batch_rows))
                    asked.append(("max_trees", settings.heads.generations * settings.heads.trees))
                case ProposeTrees():
                    asked.append(("max_trees", max(question.trees.values(), default=0)))
                case AddTrees():
                    asked.append(("max_trees", len(question.column)))
        for limit, amount in asked:
            if amount > getattr(limits, limit):
                raise ProtocolError(
                    f"it was asked for {amount:,}, and its policy has {limit} = {getattr(limits, limit):,}"
                )

    def as_toml(self) -> str:
        values = self.data.model_dump() | self.limits.model_dump() | self.models.model_dump()
        template = (Path(__file__).parent / "site.toml.template").read_text()
        # JSON's strings, numbers, booleans and lists are also TOML's.
        return template.format(**{key: json.dumps(value, ensure_ascii=False) for key, value in values.items()})
