"""Between trainings: hearing from the sites, bringing them up to date, and deciding when to train again."""

import logging
import sqlite3
import time
from collections.abc import Iterator
from dataclasses import dataclass

import httpx

from fedids.base import Strict
from fedids.errors import InputError
from fedids_certs.authority import Authority
from fedids_protocol import messages
from fedids_protocol.errors import ProtocolError
from fedids_protocol.flower.link import Link
from fedids_protocol.messages import Call, Hello, Offer, Reply
from fedids_server.driver import Sites
from fedids_server.service import orders
from fedids_server.service.alert_counts import AlertCounts
from fedids_server.service.gate import Gate

_SILENT_S = 8
_CALL_PATIENCE_S, _OFFER_PATIENCE_S = 10, 1800
_REPEAT_OFFER_S = 3600

log = logging.getLogger("fedids")


@dataclass(frozen=True)
class Schedule:
    call_every_s: float = 30
    update_every_h: float | None = None
    train_every_h: float | None = None
    least_gap_min: float = 15  # Between a training and the next one that nobody asked for.
    on_digests: bool = True
    webhook: str | None = None


class Watch:
    def __init__(self, link: Link, gate: Gate, authority: Authority, schedule: Schedule) -> None:
        self._link, self._gate, self._authority, self._schedule = link, gate, authority, schedule
        self._folder, self._counts = authority.folder, AlertCounts(authority.folder)
        self._called_s: dict[str, float] = {}
        self._offered_s: dict[tuple[str, int], float] = {}

    def tick(self) -> None:
        try:
            self._tick()
        except (InputError, ProtocolError, OSError, sqlite3.Error) as error:  # Trainings must go on all the same.
            log.info("Between trainings: %s", error)

    def _tick(self) -> None:
        now = time.monotonic()
        due = [name for name in self._present() if now >= self._called_s.get(name, -1e9) + self._schedule.call_every_s]
        if not due or not (current := orders.adopted(self._folder)):
            return
        for site in due:
            self._called_s[site] = now
            self._call(site, current)
        for notice in self._counts.raise_notices():
            log.info("%s", notice_text(notice["class"], notice["sites"]))
        self._post_notices()
        if order := self._due_order(current):
            log.info("Ordering %s: %s.", "an update" if order.is_update else "a training", order.reason)
            orders.enter(self._folder, order)

    def _present(self) -> list[str]:
        seen, now = self._gate.last_seen, time.monotonic()
        return [site.name for site in self._gate.roster.sites if now - seen.get(site.login_key, -1e9) < _SILENT_S]

    def _call(self, site: str, current: orders.TrainingFolder) -> None:
        reply = self._ask(site, messages.CALL, Call(after_alert=self._counts.last_alert(site)), _CALL_PATIENCE_S)
        if not (reply and reply.standing):
            return
        self._counts.enter(site, reply.standing)
        offered_s = self._offered_s.get((site, current.number), -1e9)
        if reply.standing.judged >= current.number or time.monotonic() < offered_s + _REPEAT_OFFER_S:
            return
        offer = messages.unpack(Offer, (current.path / "offer.msgpack").read_bytes())
        hello = Hello(run=offer.run, roster=self._authority.sign(self._gate.roster).model_dump_json())
        reply = self._ask(site, messages.HELLO, hello, _OFFER_PATIENCE_S)
        if reply and reply.introduction:
            reply = self._ask(site, messages.OFFER, offer, _OFFER_PATIENCE_S)
        if reply:
            self._offered_s[site, current.number], self._called_s[site] = time.monotonic(), -1e9
            log.info("%s was away. Model %d: %s.", site, current.number, reply.verdict or f"refused: {reply.refusal}")

    def _ask(self, site: str, kind: str, message: Strict, patience_s: float) -> Reply | None:
        """None if the site does not answer in time. An order for a training does not wait for it."""

        def is_gone(site: str, waited_s: float) -> bool:
            is_ordered = (last := orders.latest(self._folder)) is not None and not last.report.is_over
            return is_ordered or waited_s > patience_s or site not in self._present()

        nodes = {each.name: self._link.node(each.login_key) for each in self._gate.roster.sites if each.name == site}
        try:
            replies = Sites(nodes, is_gone, poll_s=0.05).replies(self._link, list(nodes), kind, messages.pack(message))
            return next((reply for _, reply in replies), None)
        except ProtocolError as error:
            log.info("%s", error)
            return None
        finally:
            self._link.push_messages([])

    def _post_notices(self) -> None:
        waiting = [n for n in self._counts.notices() if not n["is_posted"] and n["time_s"] > time.time() - 86_400]
        for notice in reversed(waiting) if self._schedule.webhook else ():
            # Chat tools read <...> and & in a text as markup.
            text = notice_text(notice["class"], notice["sites"]).translate({38: "&amp;", 60: "&lt;", 62: "&gt;"})
            content = {"format_version": 1, "text": text} | {
                key: notice[key] for key in ("id", "time_s", "class", "sites")
            }
            try:
                httpx.post(self._schedule.webhook or "", json=content, timeout=5).raise_for_status()
            except httpx.HTTPError as error:  # Its text would show the address, which is often a secret.
                log.info("The webhook failed (%s), and will be tried again.", type(error).__name__)
                return
            self._counts.mark_posted(notice["id"])

    def _due_order(self, current: orders.TrainingFolder) -> orders.Order | None:
        history = [(each.order, (each.path / "order.json").stat().st_mtime) for each in orders.trainings(self._folder)]
        last_s = history[-1][1]
        if time.time() < last_s + 60 * self._schedule.least_gap_min or not (earlier := current.order):
            return None
        full = [(order, at_s) for order, at_s in history if order and not order.is_update] or [(earlier, history[0][1])]
        for is_update, reason in self._reasons(last_s, *full[-1]):
            return earlier.model_copy(update={"is_update": is_update, "reason": reason})
        return None

    def _reasons(self, last_s: float, last_full: orders.Order, full_s: float) -> Iterator[tuple[bool, str]]:
        schedule, now, present = self._schedule, time.time(), self._present()
        health = {name: site["detector"] for name, site in self._counts.sites().items() if site["detector"]}
        health = {name: its for name, its in health.items() if name in present and schedule.on_digests}
        if schedule.train_every_h and now > full_s + 3600 * schedule.train_every_h:
            yield False, "the schedule"
        # Only a full training teaches the anomaly members. One that did not end the drift is not repeated for a day.
        drifting = [name for name, its in health.items() if its["drift"]]
        if drifting and (now > full_s + 86_400 or not last_full.reason.startswith("drift")):
            yield False, f"drift at {', '.join(drifting)}"
        if marking := [name for name, its in health.items() if last_s < its["marked_s"] < now + 60]:
            yield True, f"new verdicts at {', '.join(marking)}"
        if schedule.update_every_h and now > last_s + 3600 * schedule.update_every_h:
            yield True, "the schedule"


def notice_text(name: str, sites: list[str]) -> str:
    return f"Alerts of class {name} are rising at {', '.join(sites)}."
