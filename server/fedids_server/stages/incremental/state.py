"""What the coordinator keeps of a training, so that an update can go on from it. It holds only totals."""

import zlib
from typing import Annotated

import numpy as np
from pydantic import ConfigDict, Field

from fedids.storage.versioned_json import Stored, with_new_defaults
from fedids.types import FloatArray
from fedids_protocol.queries.schema import GlobalSchema
from fedids_protocol.settings import Settings

_ROW_COUNT = np.dtype("<f4")


class IncrementalState(Stored):
    """The contents of a training's memory.json. It describes the model's `plain_head`.

    Attributes:
        global_schema: The features and classes of the last training or update.
        settings: Those of the last full training.
        labelled_sites: Every site whose labels the GBDT has learned from.
        steps: The steps of adaptation since the GBDT was grown.
        penalty_rows: The GBDT's last lambda, times the labelled rows that it had then.
        first_leaves: Its number of leaves when it was grown, which limits how far it may grow.
        tree_weights: (trees, `[adaptation] window`): each tree's merit in the last few steps, the latest last.
        leaf_rows: `rows_in_leaves`, as `compress_rows` gives it.
    """

    migrations = (with_new_defaults,)  # 2: the global schema has `history_summaries`.
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    global_schema: Annotated[GlobalSchema, Field(alias="plan")]
    settings: Settings
    labelled_sites: Annotated[list[str], Field(alias="teachers")]
    steps: int = 0
    penalty_rows: float
    first_leaves: int
    tree_weights: list[list[float]]
    leaf_rows: bytes

    def rows_in_leaves(self) -> FloatArray:
        """(leaves, classes): the training rows that each leaf has held, including those that are now absent."""
        return np.frombuffer(zlib.decompress(self.leaf_rows), _ROW_COUNT).reshape(-1, len(self.global_schema.classes))


def compress_rows(rows_in_leaves: FloatArray) -> bytes:
    """The stored form of (leaves, classes) row counts. Rounding removes the fixed-point noise, which compresses ill."""
    return zlib.compress(rows_in_leaves.round(1).astype(_ROW_COUNT).tobytes(), level=1)
