"""Types that every package uses."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

BoolArray = NDArray[np.bool_]
IntArray = NDArray[np.integer[Any]]  # Row numbers, class numbers and counts, of any width.
UInt8Array = NDArray[np.uint8]  # Bin numbers, or bit fields.
UInt64Array = NDArray[np.uint64]  # Hashes.
FloatArray = NDArray[np.floating[Any]]  # Of either precision.
Float32Array = NDArray[np.float32]
Float64Array = NDArray[np.float64]


class Strict(BaseModel):
    """Immutable data that refuses unknown keys and numbers that are not finite."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        arbitrary_types_allowed=True,
        # A field's alias is its key in stored files, which cannot follow a renaming in the code.
        validate_by_name=True,
        serialize_by_alias=True,
    )

    def replace(self, **changes: object) -> Self:
        """A copy with these fields changed. Unlike `model_copy`, it validates their names and values."""
        return self.model_validate({name: getattr(self, name) for name in type(self).model_fields} | changes)
