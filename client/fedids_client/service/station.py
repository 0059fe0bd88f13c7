"""What a real site does with each kind of message."""

import logging
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

import numpy as np

from fedids import model_file
from fedids.errors import InputError
from fedids.model import Model
from fedids.output import replacing
from fedids.records import Records
from fedids_certs.invitation import Signed
from fedids_certs.site import SiteIdentity
from fedids_client.app import Handler, masked_answers
from fedids_client.judging import Judge
from fedids_client.rows import SiteRows
from fedids_client.service import models, trial
from fedids_client.service.ledger import Ledger
from fedids_client.service.policy import Policy
from fedids_client.site import Site
from fedids_protocol import messages
from fedids_protocol.errors import ProtocolError
from fedids_protocol.masks import Masker
from fedids_protocol.messages import Hello, Introduction, Offer, Reply, Request
from fedids_protocol.questions.judging import Evaluate, evaluation
from fedids_protocol.questions.learning import Part
from fedids_report.page import save_results

log = logging.getLogger("fedids")


@dataclass
class _Run:
    """One training, as this process knows it."""

    id: str
    name: str
    policy: Policy
    records: Records
    masker: Masker
    cohort: list[str] | None = None
    site: Site | None = None


class Station:
    def __init__(self, folder: Path, identity: SiteIdentity, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._folder, self._identity, self._ledger = folder, identity, Ledger(folder / "masks.sqlite")
        self._run: _Run | None = None

    def handlers(self) -> dict[str, Handler]:
        return {messages.HELLO: self._greet, messages.TRAIN: self._answer, messages.OFFER: self._judge}

    def _greet(self, packed: bytes) -> Reply:
        hello = messages.unpack(Hello, packed)
        for site in self._identity.accept(Signed.parse(hello.roster, "the roster")):
            log.info("Pinned the key of %s: %s", site.name, site.fingerprint)
        self._run = None
        records = self._joined(hello.run).records
        if not any(not label.is_attack for label in records.labels.distinct):
            log.info("No row here is benign. If that is wrong, name the benign class in site.toml.")
        log.info("Joining a training with %s rows.", f"{len(records):,}")
        columns = records.inputs.columns.column_names
        about = Introduction(version=version("fedids"), view=records.view, columns=columns, most_bytes=self._most_bytes)
        return Reply(introduction=about)

    def _answer(self, packed: bytes) -> Reply:
        request = messages.unpack(Request, packed)
        run = self._joined(request.run)
        run.policy.check(request, self._ledger.trips(request.run))
        if run.site is None or run.cohort != request.cohort:
            records = _thinned(run.records) if self._ledger.knew_another_cohort(request) else run.records
            run.cohort, run.site = request.cohort, Site(run.name, records, np.zeros(len(records), bool))
        return masked_answers(run.site, run.masker, packed)

    def _judge(self, packed: bytes) -> Reply:
        offer = messages.unpack(Offer, packed)
        invitation = self._identity.invitation
        number = models.signed_version(offer.model, invitation)
        if number < (models.stored_version(self._folder / models.CURRENT, invitation) or 0):
            raise ProtocolError("the model is older than the current one")
        try:
            model = model_file.from_bytes(offer.model)
        except InputError as error:
            raise ProtocolError("the model has been tampered with: its parts do not match its manifest") from error
        run, self._run = self._joined(offer.run), None
        rows = SiteRows(run.name, run.records, np.zeros(len(run.records), bool), offer.begin)
        if (model.view, model.space, model.classes) != (run.records.view, rows.plan.space, rows.plan.classes):
            raise ProtocolError("the model is not the one that was trained")
        self._write_report(offer, model, rows, number)
        self._compare(model, run, rows)

        waits = run.policy.models.needs_approval
        with replacing(self._folder / (models.CANDIDATE if waits else models.CURRENT)) as file:
            file.write(offer.model)
        if not waits:
            (self._folder / models.CANDIDATE).unlink(missing_ok=True)
        log.info("Model %d %s.", number, "waits for fedids site approve" if waits else "is now model.fedids")
        return Reply(verdict="held" if waits else "taken")

    def _write_report(self, offer: Offer, model: Model, rows: SiteRows, number: int) -> None:
        totals = Judge(rows, model).answer(Evaluate(fusion=model.fusion, alarm=model.alarm, part=Part.VALIDATION))
        notes = [f"These figures are for model {number} on the rows of {rows.name} alone.", *offer.results.notes]
        own = {"evaluation": evaluation(totals, model, Part.VALIDATION), "notes": notes}
        save_results(self._folder, offer.results.model_copy(update=own))

    def _compare(self, model: Model, run: _Run, rows: SiteRows) -> None:
        if not (self._folder / models.CURRENT).exists():
            return
        try:
            current = model_file.load(self._folder / models.CURRENT)
            found = trial.setbacks(
                current, model, run.records, np.flatnonzero(rows.parts == Part.VALIDATION), run.policy.models
            )
        except InputError as error:
            log.info("The current model cannot score this site's rows, so there is nothing to compare with: %s", error)
            return
        for setback in found:
            log.info(
                "With the new model %s: right on %.1f%%, not %.1f%%.",
                setback.what,
                100 * setback.after,
                100 * setback.before,
            )
        if found:
            raise ProtocolError(f"on its held-back rows {' and '.join(setback.what for setback in found)}")

    def _joined(self, run_id: str) -> _Run:
        """Read the policy and the files when a training starts, and again after a restart."""
        if self._run is None or self._run.id != run_id:
            roster, policy = self._identity.peers.roster, Policy.read(self._folder)
            name, peers = self._identity.name_on(roster), {site.name: site.mask_public_key for site in roster.sites}
            masker = Masker(name, self._identity.mask_key, peers, self._ledger.claim)
            self._run = _Run(run_id, name, policy, policy.records(self._folder), masker)
        return self._run


def _thinned(records: Records) -> Records:
    """Leave out a secret tenth or so of the rows.

    Otherwise the totals with and without a site that dropped out would differ by exactly that site's answer.
    """
    log.info("The cohort has changed, so this site leaves out a secret share of its rows.")
    secret = np.random.default_rng()
    is_left_out = secret.random(len(records)) < secret.uniform(0.05, 0.15)
    return replace(records, labels=replace(records.labels, index=np.where(is_left_out, -1, records.labels.index)))
