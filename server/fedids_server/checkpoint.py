"""How far a training has come. It holds only totals and what was made from them."""

import secrets
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from fedids_server.memory import Memory
from fedids_server.stages.survey import Surveyed


class Checkpoint(BaseModel):
    model_config = ConfigDict(extra="forbid", ser_json_bytes="base64", val_json_bytes="base64")

    format_version: Literal[1] = 1
    run: str = Field(default_factory=lambda: secrets.token_hex(16))  # Never from the seed: it keeps masks fresh.
    attempt: int = 0
    cohort: list[str]
    unlabelled: list[str] = Field(default_factory=list)
    dropped: list[str] = Field(default_factory=list)

    trips: int = 0
    bytes_to_a_site: int = 0
    bytes_from_a_site: int = 0

    surveyed: Surveyed | None = None
    part_rows: list[list[int]] | None = None
    members: bytes | None = None  # A model file without its fusion and alarm.
    losses: dict[str, list[float]] = Field(default_factory=dict)
    memory: Memory | None = None
    notes: list[str] = Field(default_factory=list)

    @property
    def teachers(self) -> list[str]:
        return [site for site in self.cohort if site not in self.unlabelled]

    def start_over(self) -> None:
        """From the survey on. The trips go on being counted, which keeps the masks fresh."""
        self.surveyed = self.part_rows = self.members = self.memory = None
        self.losses, self.notes = {}, []

    def start_attempt(self, gone: list[str]) -> None:
        """Members are learned afresh without a site that has gone, so that no question about them is put twice."""
        self.attempt += 1
        if gone:
            self.cohort = [site for site in self.cohort if site not in gone]
            self.dropped += gone
            self.members = None
