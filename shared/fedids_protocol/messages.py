"""What crosses the network: one MessagePack blob each way, checked on arrival."""

from typing import Annotated, Literal, TypeVar

import msgpack
import numpy as np
from pydantic import Field, ValidationError, field_validator

from fedids.base import Array, Strict
from fedids.errors import problems
from fedids.limits import MAX_SITES
from fedids.results import Results
from fedids.view import View
from fedids_protocol.errors import ProtocolError
from fedids_protocol.questions import AnyQuestion
from fedids_protocol.questions.learning import Begin
from fedids_protocol.sums import Sum

HELLO, TRAIN, OFFER = "train.hello", "train.sums", "train.offer"  # Flower's types of message.
_ARRAY_TYPES = ("<f4", "<f8", "<i2", "|u1")


class Request(Strict):
    """One round trip's questions. Every site in the cohort gets the same bytes."""

    run: str = Field(max_length=64)
    attempt: int = Field(ge=0, lt=2**31)
    trip: int = Field(ge=0, lt=2**31)
    cohort: list[str] = Field(min_length=1, max_length=MAX_SITES)
    questions: list[Annotated[AnyQuestion, Field(discriminator="kind")]] = Field(max_length=64)

    @field_validator("cohort")
    @classmethod
    def _distinct(cls, cohort: list[str]) -> list[str]:
        if len(set(cohort)) < len(cohort):
            raise ValueError("it names a site twice")
        return cohort

    def sums(self) -> list[Sum]:
        return [total for question in self.questions for total in question.sums()]


class Hello(Strict):
    run: str = Field(max_length=64)
    roster: str  # Signed JSON.


class Offer(Strict):
    run: str = Field(max_length=64)
    model: bytes  # Signed.
    begin: Begin  # Tells a site which of its rows were held back.
    results: Results


class Introduction(Strict):
    version: str = Field(max_length=40)
    view: View
    columns: list[str]
    most_bytes: int  # In one message. It stops reading a larger one, and so could not even refuse it.


class Reply(Strict):
    """One of: masked sums, an introduction, a verdict on a model, or a refusal."""

    masked: list[bytes] = Field(default_factory=list)
    introduction: Introduction | None = None
    verdict: Literal["taken", "held"] | None = None
    refusal: str | None = Field(None, max_length=500)
    may_retry: bool = False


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
