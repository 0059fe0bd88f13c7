"""What crosses the network: one MessagePack blob each way, checked on arrival."""

from typing import Annotated, Literal, TypeVar

import msgpack
import numpy as np
from pydantic import Field, ValidationError, field_validator

from fedids.errors import problems
from fedids.evaluation.results import Results
from fedids.features.input_spec import InputSpec
from fedids.limits import MAX_CLASSES, MAX_COLUMNS, MAX_NAME_BYTES, MAX_SITES
from fedids.types import Array, Strict
from fedids_protocol.errors import ProtocolError
from fedids_protocol.queries import AnyQuery
from fedids_protocol.queries.begin import Begin
from fedids_protocol.queries.evaluation import Evaluate
from fedids_protocol.secagg.fixed_point import AggregateSpec

# Flower's types of message.
HELLO, TRAIN, OFFER, CALL, FORGET = "train.hello", "train.sums", "train.offer", "train.call", "train.forget"
_ARRAY_TYPES = ("<f4", "<f8", "<i2", "|u1")

Name = Annotated[str, Field(max_length=MAX_NAME_BYTES + 20)]
Count = Annotated[int, Field(ge=0, lt=2**62)]
Decision = Literal["taken", "held", "refused"]


class RoundRequest(Strict):
    """One round trip's questions. Every site in the cohort gets the same bytes."""

    run: str = Field(max_length=64)
    attempt: int = Field(ge=0, lt=2**31)
    round: Annotated[int, Field(alias="trip")] = Field(ge=0, lt=2**31)
    cohort: list[str] = Field(min_length=1, max_length=MAX_SITES)
    unlabelled: list[str] = Field(default_factory=list, max_length=MAX_SITES)  # They hide nobody's labels.
    queries: Annotated[list[Annotated[AnyQuery, Field(discriminator="kind")]], Field(alias="questions")] = Field(
        max_length=64
    )

    @field_validator("cohort")
    @classmethod
    def _distinct(cls, cohort: list[str]) -> list[str]:
        if len(set(cohort)) < len(cohort):
            raise ValueError("it names a site twice")
        return cohort

    @property
    def labelled_sites(self) -> list[str]:
        return [site for site in self.cohort if site not in self.unlabelled]

    def sums(self) -> list[AggregateSpec]:
        return [total for query in self.queries for total in query.sums()]


class Hello(Strict):
    run: str = Field(max_length=64)
    roster: str  # Signed JSON.


class Offer(Strict):
    run: str = Field(max_length=64)
    model: bytes  # Signed.
    begin: Begin  # Tells a site which of its rows were held back.
    query: Annotated[Evaluate, Field(alias="question")]  # For its own report.
    results: Results


class StatusRequest(Strict):
    """Between trainings, the coordinator asks each site which model it has, and for a digest if it sends them."""

    after_alert: Count  # The last that has been counted,
    store: str | None = None  # and the detector's store that it is in.
    model: Count | None = None  # The federation's current one.
    model_sha256: Annotated[str, Field(alias="model_digest")] = ""


class Forget(Strict):
    """These classes are dropped on purpose, so a site is to delete the rows that it keeps of them."""

    classes: list[Name] = Field(max_length=MAX_CLASSES)


class HealthReport(Strict):
    """The one message about a site's traffic that is not masked."""

    store: str = Field("", max_length=64)  # A random name. Alerts are numbered from 1 in every store.
    last_alert: Count
    # Minutes of Unix time, class, severity, and how many alerts.
    alerts: list[tuple[Annotated[int, Field(ge=0, lt=2**28)], Name, Literal[1, 2, 3], Count]] = Field(max_length=10_000)
    running: bool
    stalled: bool
    has_problem: bool
    records: Count
    rejected_lines: Count
    records_a_second: float
    drift: list[Name] = Field(max_length=MAX_COLUMNS + 20)  # The features that moved.
    marked_s: float  # When an analyst last gave a verdict.


class SiteStatus(Strict):
    reviewed: Annotated[Count, Field(alias="judged")]  # The latest model that it has taken, holds or has refused.
    in_use: Count | None
    decision: Annotated[Decision | None, Field(alias="verdict")] = None  # On the federation's current model.
    has_another_model: bool = False  # Under that model's number.
    can_train: bool = True  # Its data and its policy can be used.
    health_report: Annotated[HealthReport | None, Field(alias="digest")] = None


class SiteInfo(Strict):
    version: str = Field(max_length=40)
    input_spec: Annotated[InputSpec, Field(alias="view")]
    columns: list[str]
    has_labels: bool
    max_bytes: Annotated[
        int, Field(alias="most_bytes")
    ]  # In one message. It stops reading a larger one, and so could not even refuse it.
    reviewed: Annotated[Count, Field(alias="judged")] = 0  # As in its standing.
    in_use: Count | None = None
    attacks: list[Name] = Field(default_factory=list, max_length=MAX_CLASSES)  # The classes of the model in use.
    fits_model: bool = True  # Its rows have that model's columns, and agree with it on what is benign.


class Reply(Strict):
    """One of: masked sums, an introduction, its standing, a verdict on a model, or a refusal."""

    masked: list[bytes] = Field(default_factory=list)
    site_info: Annotated[SiteInfo | None, Field(alias="introduction")] = None
    site_status: Annotated[SiteStatus | None, Field(alias="standing")] = None
    decision: Annotated[Literal["taken", "held"] | None, Field(alias="verdict")] = None
    refusal: str | None = Field(None, max_length=500)
    may_retry: bool = False
    has_bad_data: bool = False  # The refusal is the site's own trouble, and the others can go on.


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
