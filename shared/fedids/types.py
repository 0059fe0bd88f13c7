"""Types that every package uses."""

from typing import Any

from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

Array = NDArray[Any]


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
