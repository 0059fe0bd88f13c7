"""What crosses the network: one MessagePack blob each way, checked on arrival."""

from typing import Annotated, TypeVar

import msgpack
import numpy as np
from pydantic import Field, ValidationError

from fedids.base import Array, Strict
from fedids.errors import problems
from fedids.limits import MAX_SITES
from fedids_protocol.errors import ProtocolError
from fedids_protocol.questions import AnyQuestion
from fedids_protocol.sums import Sum

_ARRAY_TYPES = ("<f4", "<f8", "<i2", "|u1")


class Request(Strict):
    """One round trip's questions. Every site in the cohort gets the same bytes."""

    run: str = Field(max_length=64)
    attempt: int = Field(ge=0)
    trip: int = Field(ge=0)
    cohort: list[str] = Field(min_length=1, max_length=MAX_SITES)
    questions: list[Annotated[AnyQuestion, Field(discriminator="kind")]]

    def sums(self) -> list[Sum]:
        return [total for question in self.questions for total in question.sums()]


class Reply(Strict):
    masked: list[bytes] = Field(default_factory=list)
    refusal: str | None = Field(None, max_length=500)


Message = TypeVar("Message", bound=Strict)


def pack(message: Strict) -> bytes:
    return bytes(msgpack.packb(message.model_dump(), default=_pack_array))


def unpack(kind: type[Message], packed: bytes) -> Message:
    try:
        return kind.model_validate(msgpack.unpackb(packed, ext_hook=_unpack_array))
    except (ValueError, TypeError, IndexError, msgpack.UnpackException) as error:
        cause = problems(error) if isinstance(error, ValidationError) else type(error).__name__
        raise ProtocolError(f"a message is malformed ({cause[:200]!r})") from error


def _pack_array(array: Array) -> msgpack.ExtType:
    return msgpack.ExtType(_ARRAY_TYPES.index(array.dtype.str), msgpack.packb([array.shape, array.tobytes()]))


def _unpack_array(code: int, packed: bytes) -> Array:
    shape, content = msgpack.unpackb(packed)
    array = np.frombuffer(content, _ARRAY_TYPES[code]).reshape(shape)
    if not np.isfinite(array).all():
        raise ValueError("an array is not finite")
    return array
