"""What a real site does with each kind of message."""

import logging
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np

from fedids import model_file
from fedids.base import Array
from fedids.errors import InputError
from fedids.records import Records
from fedids_certs.invitation import Signed
from fedids_certs.site import SiteIdentity
from fedids_client.app import Handler, masked_answers
from fedids_client.service import approvals, digests, models
from fedids_client.service.ledger import Ledger
from fedids_client.service.policy import Policy
from fedids_client.service.reception import Reception
from fedids_client.site import Site
from fedids_protocol import messages
from fedids_protocol.errors import ProtocolError
from fedids_protocol.masks import Masker
from fedids_protocol.messages import Call, Hello, Introduction, Offer, Reply, Request, Standing

log = logging.getLogger("fedids")


@dataclass
class _Run:
    """One training, as this process knows it."""

    id: str
    name: str
    policy: Policy
    records: Records
    is_marked: Array
    masker: Masker
    cohort: list[str] | None = None
    site: Site | None = None


class Station:
    def __init__(self, folder: Path, identity: SiteIdentity, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._folder, self._identity, self._ledger = folder, identity, Ledger(folder / "masks.sqlite")
        self._run: _Run | None = None

    def handlers(self) -> dict[str, Handler]:
        return {
            messages.HELLO: self._greet,
            messages.TRAIN: self._answer,
            messages.OFFER: self._judge,
            messages.CALL: self._stand,
        }

    def _greet(self, packed: bytes) -> Reply:
        hello = messages.unpack(Hello, packed)
        for site in self._identity.accept(Signed.parse(hello.roster, "the roster")):
            log.info("Pinned the key of %s: %s", site.name, site.fingerprint)
        self._run = None
        records = self._joined(hello.run).records
        if all(label.is_attack for label in records.labels.distinct) and not records.is_unlabelled.any():
            log.info("No row here is benign. If that is wrong, name the benign class in site.toml.")
        log.info("Joining a training with %s rows. %s", f"{len(records):,}", " ".join(records.notes))
        columns = records.inputs.columns.column_names
        about = Introduction(
            version=version("fedids"),
            view=records.view,
            columns=columns,
            has_labels=bool(records.labels.distinct),
            most_bytes=self._most_bytes,
        )
        return Reply(introduction=about)

    def _answer(self, packed: bytes) -> Reply:
        request = messages.unpack(Request, packed)
        run = self._joined(request.run)
        run.policy.check(request, self._ledger.trips(request.run), len(run.records))
        if run.site is None or run.cohort != request.cohort:
            records = _thinned(run.records) if self._ledger.knew_another_cohort(request) else run.records
            if records.labels.distinct and not run.policy.hides_labels(request):
                log.info("Too few sites have labels to hide this site's verdicts among, so it keeps them to itself.")
                records = records.without_labels()
            run.cohort, run.site = request.cohort, Site(run.name, records, np.zeros(len(records), bool))
        return masked_answers(run.site, run.masker, packed, request)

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
        judged = Reception(self._folder, run.name, run.records, run.is_marked, run.policy.models).judge(
            offer, model, number
        )
        if judged.verdict == "refused":
            raise ProtocolError(f"on its held-back rows {judged.reason}")
        log.info(
            "Model %d %s.",
            number,
            "waits for fedids site approve" if judged.verdict == "held" else "is now model.fedids",
        )
        return Reply(verdict=judged.verdict)

    def _stand(self, packed: bytes) -> Reply:
        call, policy = messages.unpack(Call, packed), Policy.read(self._folder)
        self._run = None  # No training is under way, so its rows need no memory.
        digest = None
        if policy.detector.send_digests:
            digest = digests.digest(self._folder / policy.detector.state, call.after_alert)
        standing = Standing(
            judged=max(models.Shelf.of(self._folder).judged, default=0),
            in_use=models.stored_version(self._folder / models.CURRENT, self._identity.invitation),
            digest=policy.approved_digest(self._folder, digest),
        )
        return Reply(standing=standing)

    def _joined(self, run_id: str) -> _Run:
        """Read the policy and the files when a training starts, and again after a restart."""
        if self._run is None or self._run.id != run_id:
            approvals.migrate(self._folder)
            roster, policy = self._identity.peers.roster, Policy.read(self._folder)
            name, peers = self._identity.name_on(roster), {site.name: site.mask_public_key for site in roster.sites}
            masker = Masker(name, self._identity.mask_key, peers, self._ledger.claim)
            records, is_marked = policy.own_records(self._folder)
            self._run = _Run(run_id, name, policy, records, is_marked, masker)
        return self._run


def _thinned(records: Records) -> Records:
    """Leave out a secret tenth or so of the rows.

    Otherwise the totals with and without a site that dropped out would differ by exactly that site's answer.
    """
    log.info("The cohort has changed, so this site leaves out a secret share of its rows.")
    secret = np.random.default_rng()
    return records.without(secret.random(len(records)) < secret.uniform(0.05, 0.15))
