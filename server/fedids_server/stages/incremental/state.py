"""What the coordinator keeps of a training, so that an update can go on from it. It holds only totals."""

import zlib
from typing import Annotated

import numpy as np
from pydantic import ConfigDict, Field

from fedids.storage.versioned_json import Stored
from fedids.types import Array
from fedids_protocol.queries.schema import GlobalSchema
from fedids_protocol.settings import Settings


class IncrementalState(Stored):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    global_schema: Annotated[GlobalSchema, Field(alias="plan")]
    settings: Settings
    labelled_sites: Annotated[list[str], Field(alias="teachers")]  # Every site whose labels are in the head.
    steps: int = 0
    penalty_rows: float
    first_leaves: int
    tree_weights: list[list[float]]  # Each tree's, in the last few steps.
    leaf_rows: bytes

    @staticmethod
    def packed(rows: Array) -> bytes:
        return zlib.compress(rows.round(1).astype("<f4").tobytes(), 1)

    def rows_in_leaves(self) -> Array:
        """(leaves, classes)."""
        return np.frombuffer(zlib.decompress(self.leaf_rows), "<f4").reshape(-1, len(self.global_schema.classes))
