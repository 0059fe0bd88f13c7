"""How far a training has come. It holds only totals and what was made from them."""

import secrets
from typing import Annotated, Any

from pydantic import ConfigDict, Field

from fedids.features.versions import newest_version
from fedids.storage.versioned_json import Stored
from fedids_protocol import version
from fedids_server.stages.incremental.state import IncrementalState
from fedids_server.stages.schema.discovery import DiscoveredSchema


def _at_first_versions(fields: dict[str, Any]) -> dict[str, Any]:
    return fields | {"protocol": 1, "feature_version": 1}


class Checkpoint(Stored):
    migrations = (_at_first_versions,)
    model_config = ConfigDict(frozen=False, ser_json_bytes="base64", val_json_bytes="base64")

    run: str = Field(default_factory=lambda: secrets.token_hex(16))  # Never from the seed: it keeps masks fresh.
    attempt: int = 0
    protocol: int = Field(default_factory=lambda: version.PROTOCOL)  # The whole cohort speaks it.
    feature_version: int = Field(default_factory=newest_version)  # For a full training. An update keeps its model's.
    cohort: list[str]
    unlabelled: list[str] = Field(default_factory=list)
    dropped: list[str] = Field(default_factory=list)

    rounds: Annotated[int, Field(alias="trips")] = 0
    bytes_to_a_site: int = 0
    bytes_from_a_site: int = 0

    discovered: Annotated[DiscoveredSchema | None, Field(alias="surveyed")] = None
    split_rows: Annotated[list[list[int]] | None, Field(alias="part_rows")] = None
    members: bytes | None = None  # A model file without its fusion and alarm.
    losses: dict[str, list[float]] = Field(default_factory=dict)
    incremental_state: Annotated[IncrementalState | None, Field(alias="memory")] = None
    notes: list[str] = Field(default_factory=list)

    @property
    def labelled_sites(self) -> list[str]:
        return [site for site in self.cohort if site not in self.unlabelled]

    def start_over(self) -> None:
        """From the survey on. The trips go on being counted, which keeps the masks fresh."""
        self.discovered = self.split_rows = self.members = self.incremental_state = None
        self.losses, self.notes = {}, []

    def start_attempt(self, gone: list[str]) -> None:
        """Members are learned afresh without a site that has gone, so that no question about them is put twice."""
        self.attempt += 1
        if gone:
            self.cohort = [site for site in self.cohort if site not in gone]
            self.dropped += gone
            self.members = None
