"""Between trainings: hearing from the sites, and bringing them up to date."""

import logging
import sqlite3
import time
from collections.abc import Callable
from functools import partial

from fedids.base import Strict
from fedids.errors import InputError
from fedids_certs.authority import Authority
from fedids_protocol import messages
from fedids_protocol.errors import ProtocolError
from fedids_protocol.flower.link import Link
from fedids_protocol.messages import Call, Hello, Reply, Standing
from fedids_server.driver import Sites
from fedids_server.service import orders
from fedids_server.service.alert_counts import AlertCounts
from fedids_server.service.gate import Gate
from fedids_server.service.schedule import Schedule, due_order
from fedids_server.service.webhook import Webhook, notice_text

_SILENT_S = 8
_CALL_PATIENCE_S, _OFFER_PATIENCE_S = 10, 1800
_REPEAT_OFFER_S = 3600
_LATE_ANSWER_S = 30

log = logging.getLogger("fedids")


class Watch:
    def __init__(self, link: Link, gate: Gate, authority: Authority, schedule: Schedule) -> None:
        self._link, self._gate, self._authority, self._schedule = link, gate, authority, schedule
        self._folder, self._counts = authority.folder, AlertCounts(authority.folder)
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
        now = time.monotonic()
        if due := [site for site in self._present() if now >= self._next_call_s.get(site, 0)]:
            for site in due:
                self._next_call_s[site] = now + self._schedule.call_every_s
                _attempt(partial(self._call, site))
            _attempt(self._raise_notices)
            _attempt(self._order_if_due)
        if self._webhook and now >= self._next_post_s:
            self._next_post_s = now + self._schedule.call_every_s
            _attempt(partial(self._webhook.post_waiting, self._counts))

    def _raise_notices(self) -> None:
        for notice in self._counts.raise_notices():
            log.info("%s", notice_text(notice))
            self._next_post_s = 0

    def _order_if_due(self) -> None:
        heard = {site: facts for site, facts in self._counts.sites().items() if site in self._present()}
        if order := due_order(self._folder, self._schedule, heard):
            log.info("Ordering %s: %s.", "an update" if order.is_update else "a training", order.reason)
            orders.enter(self._folder, order)

    def _present(self) -> list[str]:
        seen, now = self._gate.last_seen, time.monotonic()
        return [site.name for site in self._gate.roster.sites if now - seen.get(site.login_key, -1e9) < _SILENT_S]

    def _call(self, site: str) -> None:
        current, (after_alert, store) = orders.adopted(self._folder), self._counts.position(site)
        call = Call(
            after_alert=after_alert,
            store=store,
            model=current.number if current else None,
            model_digest=current.report.model_digest if current else "",
        )
        reply = self._ask(site, messages.CALL, call, _CALL_PATIENCE_S)
        if not (reply and reply.standing):
            return
        standing = reply.standing
        self._counts.enter(site, call, standing, 2 * self._schedule.call_every_s + _LATE_ANSWER_S)
        if current and standing.verdict:
            current.record_verdict(site, standing.verdict)
        if standing.can_train and site in self._with_bad_data:
            self._with_bad_data.remove(site)
            self._next_offer_s.pop(site, None)  # It gets the model as soon as its data is mended.
        elif not standing.can_train:
            self._with_bad_data.add(site)
        if current and _lacks(standing, current.number) and time.monotonic() >= self._next_offer_s.get(site, 0):
            self._offer(site, current)

    def _offer(self, site: str, current: orders.TrainingFolder) -> None:
        offer = current.offer()
        hello = Hello(run=offer.run, roster=self._authority.sign(self._gate.roster).model_dump_json())
        reply = self._ask(site, messages.HELLO, hello, _OFFER_PATIENCE_S)
        if reply and reply.introduction:
            reply = self._ask(site, messages.OFFER, offer, _OFFER_PATIENCE_S)
        if reply:
            self._next_call_s.pop(site)
            if reply.refusal:
                self._next_offer_s[site] = time.monotonic() + _REPEAT_OFFER_S
            if reply.has_bad_data:
                self._with_bad_data.add(site)
            outcome = f"refused: {reply.refusal}" if reply.refusal else reply.verdict
            log.info("%s did not have model %d: %s.", site, current.number, outcome)

    def _ask(self, site: str, kind: str, message: Strict, patience_s: float) -> Reply | None:
        """None if the site does not answer in time. An order for a training does not wait for it."""

        def is_gone(site: str, waited_s: float) -> bool:
            return bool(orders.under_way(self._folder)) or waited_s > patience_s or site not in self._present()

        nodes = {each.name: self._link.node(each.login_key) for each in self._gate.roster.sites if each.name == site}
        try:
            replies = Sites(nodes, is_gone, poll_s=0.05).replies(self._link, list(nodes), kind, messages.pack(message))
            return next((reply for _, reply in replies), None)
        finally:
            self._link.push_messages([])


def _lacks(standing: Standing, model: int) -> bool:
    return standing.verdict is None and (standing.in_use or 0) < model and not standing.has_another_model


def _attempt(step: Callable[[], None]) -> None:
    """The other steps, and trainings, must go on all the same."""
    try:
        step()
    except (InputError, ProtocolError, OSError, sqlite3.Error) as error:
        log.info("Between trainings: %s", error)
