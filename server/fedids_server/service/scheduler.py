"""The coordinator between trainings: it polls the sites, offers them the model, and queues jobs that are due."""

import logging
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from fedids.errors import InputError
from fedids_certs.authority import Authority
from fedids_protocol import messages
from fedids_protocol.errors import ProtocolError
from fedids_protocol.messages import (
    Hello,
    ModelAccepted,
    Refusal,
    RefusalCause,
    Reply,
    Request,
    SiteInfo,
    SiteStatus,
    StatusRequest,
)
from fedids_protocol.model_versions import can_open
from fedids_protocol.transport.superlink import EmbeddedSuperLink
from fedids_server.service.auth import AuthMiddleware
from fedids_server.service.jobs import folders
from fedids_server.service.jobs.schedule import Schedule, due_job
from fedids_server.service.notices.alert_counts import AlertCounts
from fedids_server.service.notices.webhook import Webhook
from fedids_server.service.site_links import SiteLinks

_SILENT_S = 8  # A site that has not called for so long is not asked, or waited for.
_STATUS_TIMEOUT_S = 10
_OFFER_TIMEOUT_S = 1800
_REPEAT_OFFER_S = 3600  # After a refusal.
_STATUS_GRACE_S = 30  # A site's status is stale once two polls and this time have passed.
_REPLY_POLL_S = 0.05

log = logging.getLogger("fedids")


class Scheduler:
    """Does whatever is due each time that `tick` is called."""

    def __init__(
        self, superlink: EmbeddedSuperLink, auth: AuthMiddleware, authority: Authority, schedule: Schedule
    ) -> None:
        self._superlink = superlink
        self._auth = auth
        self._authority = authority
        self._schedule = schedule
        self._folder = authority.folder
        self._clock = auth.clock
        self._counts = AlertCounts(authority.folder)
        self._webhook = Webhook(schedule.webhook) if schedule.webhook else None
        self._next_poll_s: dict[str, float] = {}  # By site, as is the next.
        self._next_offer_s: dict[str, float] = {}
        self._sites_with_bad_data: set[str] = set()
        self._next_post_s = 0.0

    def after_training(self) -> None:
        """Poll every site at the next tick, since what they last said is out of date."""
        self._next_poll_s.clear()
        self._next_offer_s.clear()

    def tick(self) -> None:
        """Poll the sites whose turn it is, act on what they say, and post any waiting notices."""
        now_s = self._clock.monotonic()
        due_sites = [site for site in self._connected_sites() if now_s >= self._next_poll_s.get(site, 0)]
        for site in due_sites:
            self._next_poll_s[site] = now_s + self._schedule.call_every_s
            with _logging_errors():
                self._poll(site)
        if due_sites:
            with _logging_errors():
                self._raise_notices()
            with _logging_errors():
                self._queue_job_if_due()
        if self._webhook and now_s >= self._next_post_s:
            self._next_post_s = now_s + self._schedule.call_every_s
            with _logging_errors():
                self._webhook.post_waiting(self._counts.notices)

    def _connected_sites(self) -> list[str]:
        return self._auth.connected_sites(_SILENT_S)

    def _raise_notices(self) -> None:
        for notice in self._counts.raise_notices():
            log.info("%s", notice.text)
            self._next_post_s = 0

    def _queue_job_if_due(self) -> None:
        connected = self._connected_sites()
        statuses = {site: last.status for site, last in self._counts.last_statuses().items() if site in connected}
        if job := due_job(self._folder, self._schedule, statuses):
            log.info("Queuing %s: %s.", "an update" if job.is_update else "a training", job.reason)
            folders.enqueue(self._folder, job)

    def _poll(self, site: str) -> None:
        current = folders.adopted(self._folder)
        request = self._status_request(site, current)
        status = self._ask(site, messages.STATUS, request, _STATUS_TIMEOUT_S)
        if not isinstance(status, SiteStatus):
            return
        self._counts.record(site, request, status, valid_for_s=2 * self._schedule.call_every_s + _STATUS_GRACE_S)
        if current and status.decision:
            current.record_decision(site, status.decision)

        if not status.can_train:
            self._sites_with_bad_data.add(site)
        elif site in self._sites_with_bad_data:
            self._sites_with_bad_data.remove(site)
            self._next_offer_s.pop(site, None)  # It gets the model as soon as its data is mended.
        if current and self._is_offer_due(site, status, current):
            self._offer(site, current)

    def _status_request(self, site: str, current: folders.TrainingFolder | None) -> StatusRequest:
        counted = self._counts.counted_up_to(site)
        request = StatusRequest(after_alert=counted.alert, store=counted.store)
        if current is None:
            return request
        report = current.report
        return request.replace(
            model=current.number, model_sha256=report.model_sha256, model_protocol=report.model_protocol
        )

    def _is_offer_due(self, site: str, status: SiteStatus, current: folders.TrainingFolder) -> bool:
        if status.decision or status.has_another_model or (status.in_use or 0) >= current.number:
            return False
        protocols = self._auth.recent_callers(_SILENT_S).get(site, frozenset())
        if not can_open(protocols, current.report.model_protocol):
            return False
        return self._clock.monotonic() >= self._next_offer_s.get(site, 0)

    def _offer(self, site: str, current: folders.TrainingFolder) -> None:
        """Offer the federation's model to a site that missed it. The greeting gives it the roster first."""
        offer = current.offer()
        hello = Hello(run=offer.run, roster=self._authority.sign(self._auth.roster).model_dump_json())
        reply = self._ask(site, messages.HELLO, hello, _OFFER_TIMEOUT_S)
        if isinstance(reply, SiteInfo):
            reply = self._ask(site, messages.OFFER, offer, _OFFER_TIMEOUT_S)
        if reply is None:
            return

        self._next_poll_s.pop(site)  # Its status has changed.
        if isinstance(reply, ModelAccepted):
            log.info("%s did not have model %d: %s.", site, current.number, reply.decision)
            return
        log.info("%s did not have model %d: refused: %s.", site, current.number, messages.refusal_reason(reply))
        self._next_offer_s[site] = self._clock.monotonic() + _REPEAT_OFFER_S
        if isinstance(reply, Refusal) and reply.cause is RefusalCause.BAD_DATA:
            self._sites_with_bad_data.add(site)

    def _ask(self, site: str, message_type: str, request: Request, timeout_s: float) -> Reply | None:
        """None if the site does not reply in time."""

        def is_gone(site: str, waited_s: float) -> bool:
            is_job_waiting = folders.under_way(self._folder) is not None  # It does not wait for this reply.
            return is_job_waiting or waited_s > timeout_s or site not in self._connected_sites()

        entries = [entry for entry in self._auth.roster.sites if entry.name == site]
        links = SiteLinks(self._superlink, self._auth, entries, is_gone, _REPLY_POLL_S)
        try:
            replies = dict(links.ask([site], message_type, request))
        finally:
            self._superlink.withdraw_requests()
        return replies[site]


@contextmanager
def _logging_errors() -> Iterator[None]:
    """The other steps, and trainings, must go on all the same."""
    try:
        yield
    except (InputError, ProtocolError, OSError, sqlite3.Error) as error:
        log.info("Between trainings: %s", error)
