"""Between trainings: hearing from the sites, and bringing them up to date."""

import logging
import sqlite3
from collections.abc import Callable
from functools import partial

from fedids.errors import InputError
from fedids_certs.authority import Authority
from fedids_protocol import messages
from fedids_protocol.errors import ProtocolError
from fedids_protocol.messages import (
    Hello,
    Refusal,
    RefusalCause,
    Reply,
    Request,
    SiteInfo,
    SiteStatus,
    StatusRequest,
)
from fedids_protocol.transport.superlink import EmbeddedSuperLink
from fedids_server.service.auth import AuthMiddleware
from fedids_server.service.jobs import folders
from fedids_server.service.jobs.schedule import Schedule, due_job
from fedids_server.service.notices.alert_counts import AlertCounts
from fedids_server.service.notices.webhook import Webhook, notice_text
from fedids_server.sites import Sites

_SILENT_S = 8
_CALL_PATIENCE_S, _OFFER_PATIENCE_S = 10, 1800
_REPEAT_OFFER_S = 3600
_LATE_ANSWER_S = 30

log = logging.getLogger("fedids")


class Scheduler:
    def __init__(
        self, superlink: EmbeddedSuperLink, auth: AuthMiddleware, authority: Authority, schedule: Schedule
    ) -> None:
        self._superlink, self._auth, self._authority, self._schedule = superlink, auth, authority, schedule
        self._folder, self._counts = authority.folder, AlertCounts(authority.folder)
        self._clock = auth.clock
        self._webhook = Webhook(schedule.webhook) if schedule.webhook else None
        self._next_call_s: dict[str, float] = {}
        self._next_offer_s: dict[str, float] = {}
        self._with_bad_data: set[str] = set()
        self._next_post_s = 0.0

    def after_training(self) -> None:
        """What the sites last said is out of date."""
        self._next_call_s.clear()
        self._next_offer_s.clear()

    def tick(self) -> None:
        now = self._clock.monotonic()
        if due := [site for site in self._present() if now >= self._next_call_s.get(site, 0)]:
            for site in due:
                self._next_call_s[site] = now + self._schedule.call_every_s
                _attempt(partial(self._call, site))
            _attempt(self._raise_notices)
            _attempt(self._queue_job_if_due)
        if self._webhook and now >= self._next_post_s:
            self._next_post_s = now + self._schedule.call_every_s
            _attempt(partial(self._webhook.post_waiting, self._counts))

    def _raise_notices(self) -> None:
        for notice in self._counts.raise_notices():
            log.info("%s", notice_text(notice))
            self._next_post_s = 0

    def _queue_job_if_due(self) -> None:
        heard = {site: facts for site, facts in self._counts.sites().items() if site in self._present()}
        if job := due_job(self._folder, self._schedule, heard):
            log.info("Ordering %s: %s.", "an update" if job.is_update else "a training", job.reason)
            folders.enter(self._folder, job)

    def _present(self) -> list[str]:
        seen, now = self._auth.last_seen, self._clock.monotonic()
        return [site.name for site in self._auth.roster.sites if now - seen.get(site.login_key, -1e9) < _SILENT_S]

    def _call(self, site: str) -> None:
        current, (after_alert, store) = folders.adopted(self._folder), self._counts.position(site)
        call = StatusRequest(
            after_alert=after_alert,
            store=store,
            model=current.number if current else None,
            model_sha256=current.report.model_sha256 if current else "",
        )
        reply = self._ask(site, messages.STATUS, call, _CALL_PATIENCE_S)
        if not isinstance(reply, SiteStatus):
            return
        site_status = reply
        self._counts.enter(site, call, site_status, 2 * self._schedule.call_every_s + _LATE_ANSWER_S)
        if current and site_status.decision:
            current.record_decision(site, site_status.decision)
        if site_status.can_train and site in self._with_bad_data:
            self._with_bad_data.remove(site)
            self._next_offer_s.pop(site, None)  # It gets the model as soon as its data is mended.
        elif not site_status.can_train:
            self._with_bad_data.add(site)
        if (
            current
            and _lacks(site_status, current.number)
            and self._clock.monotonic() >= self._next_offer_s.get(site, 0)
        ):
            self._offer(site, current)

    def _offer(self, site: str, current: folders.TrainingFolder) -> None:
        offer = current.offer()
        hello = Hello(run=offer.run, roster=self._authority.sign(self._auth.roster).model_dump_json())
        reply = self._ask(site, messages.HELLO, hello, _OFFER_PATIENCE_S)
        if isinstance(reply, SiteInfo):
            reply = self._ask(site, messages.OFFER, offer, _OFFER_PATIENCE_S)
        if reply:
            self._next_call_s.pop(site)
            if isinstance(reply, Refusal):
                self._next_offer_s[site] = self._clock.monotonic() + _REPEAT_OFFER_S
            if isinstance(reply, Refusal) and reply.cause is RefusalCause.BAD_DATA:
                self._with_bad_data.add(site)
            outcome = f"refused: {reply.reason}" if isinstance(reply, Refusal) else getattr(reply, "decision", None)
            log.info("%s did not have model %d: %s.", site, current.number, outcome)

    def _ask(self, site: str, kind: str, message: Request, patience_s: float) -> Reply | None:
        """None if the site does not answer in time. An order for a training does not wait for it."""

        def is_gone(site: str, waited_s: float) -> bool:
            return bool(folders.under_way(self._folder)) or waited_s > patience_s or site not in self._present()

        nodes = {
            each.name: self._superlink.node(each.login_key) for each in self._auth.roster.sites if each.name == site
        }
        sites = Sites(nodes, is_gone, poll_s=0.05, clock=self._clock)
        try:
            replies = sites.replies(self._superlink, list(nodes), kind, messages.pack(message))
            return next((reply for _, reply in replies), None)
        finally:
            self._superlink.push_messages([])


def _lacks(site_status: SiteStatus, model: int) -> bool:
    return site_status.decision is None and (site_status.in_use or 0) < model and not site_status.has_another_model


def _attempt(step: Callable[[], None]) -> None:
    """The other steps, and trainings, must go on all the same."""
    try:
        step()
    except (InputError, ProtocolError, OSError, sqlite3.Error) as error:
        log.info("Between trainings: %s", error)
