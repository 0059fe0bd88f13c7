"""The keys of `fedids status --json` at a coordinator. Scripts and the console's page read them."""

from typing import Any, Literal, NotRequired, TypedDict

from fedids_server.service.jobs.documents import JobState
from fedids_server.service.notices.alert_counts import HourlyCount
from fedids_server.service.notices.notice_log import WebhookOutcomes


class DetectorOverview(TypedDict):
    """A site's last health report. What changes by the second is None once the report is stale."""

    running: bool | None
    stalled: bool
    has_problem: bool
    records: int
    rejected_lines: int
    records_a_second: float | None
    drift: list[str]
    marked_s: float


class SiteOverview(TypedDict):
    """A site on the roster. The optional keys come once it has been heard from."""

    name: str
    connected: bool
    fingerprint: str
    protocols: NotRequired[list[int]]  # While it calls. fedids 0.1.0 has none.
    heard_s: NotRequired[float]
    model_version: NotRequired[int | None]
    detector: NotRequired[DetectorOverview | None]
    stale: NotRequired[bool]
    problem: NotRequired[str | None]


class TrainingOverview(TypedDict):
    """The latest training job. `trips` are its rounds."""

    number: int
    state: JobState
    stage: str
    trips: int
    expected_trips: int
    failure: str | None
    protocol: int | None


class ModelOverview(TypedDict):
    """A model that was trained. Its figures are totals over the sites' validation rows, and None if unreadable."""

    version: int
    made_s: int
    kind: Literal["update", "training"]
    reason: str
    adopted: bool
    waits_at: list[str]  # The sites at which it waits for approval.
    refused_by: list[str]
    classes: int | None
    macro_f1: float | None
    caught: float | None
    false_alarm_rate: float | None


class FederationOverview(TypedDict):
    """Everything. What comes from a file that cannot be read is None or empty, and `problem` names the file."""

    role: Literal["coordinator"]
    running: bool
    problem: str | None
    address: str | None
    fingerprint: str | None
    protocol: int  # The newest that the coordinator speaks.
    certificate_expires: str | None
    authority_expires: str | None
    model_version: int | None
    training: TrainingOverview | None
    digests_paused: bool  # Sites send no health reports during a training.
    sites: list[SiteOverview]
    revoked: list[str]
    models: list[ModelOverview]
    notices: list[dict[str, Any]]  # Each is a `Notice`, as JSON.
    webhook: WebhookOutcomes | None
    alerts_by_hour: list[HourlyCount]
