"""What a real site does with each kind of message."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np

from fedids import model_file
from fedids.errors import InputError
from fedids.labels import label_key
from fedids.model import Model
from fedids.records import Records
from fedids_certs.invitation import Signed
from fedids_certs.site import SiteIdentity
from fedids_client.app import Handler, masked_answers
from fedids_client.service import digests, kept_attacks, models
from fedids_client.service.ledger import Ledger
from fedids_client.service.policy import Policy
from fedids_client.service.readiness import DataWatch, SiteData
from fedids_client.service.reception import Reception
from fedids_client.service.sharing import federation_model
from fedids_client.site import Site
from fedids_protocol import messages
from fedids_protocol.errors import ProtocolError
from fedids_protocol.masks import Masker
from fedids_protocol.messages import Call, Digest, Forget, Hello, Introduction, Offer, Reply, Request, Standing

log = logging.getLogger("fedids")


@dataclass
class _Run:
    """One training, as this process knows it."""

    id: str
    name: str
    data: SiteData
    masker: Masker
    cohort: list[str] | None = None
    site: Site | None = None


class Station:
    def __init__(self, folder: Path, identity: SiteIdentity, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._folder, self._identity, self._ledger = folder, identity, Ledger(folder / "masks.sqlite")
        self._data = DataWatch(folder)
        self._run: _Run | None = None

    def handlers(self) -> dict[str, Handler]:
        return {
            messages.HELLO: self._greet,
            messages.FORGET: self._forget,
            messages.TRAIN: partial(self._noting_misfits, self._answer),
            messages.OFFER: partial(self._noting_misfits, self._judge),
            messages.CALL: self._stand,
        }

    def look_at_data(self) -> None:
        """Between trainings, so that a fault is known before the next."""
        try:
            if self._run is None:
                self._data.look()
        except Exception:  # As with a message: whatever its files hold, the site lives on.
            log.exception("This site's data could not be checked.")

    def _noting_misfits(self, handler: Callable[[bytes], Reply], packed: bytes) -> Reply:
        try:
            return handler(packed)
        except InputError as error:
            self._data.note_misfit(error)
            raise

    def _greet(self, packed: bytes) -> Reply:
        hello = messages.unpack(Hello, packed)
        for site in self._identity.accept(Signed.parse(hello.roster, "the roster")):
            log.info("Pinned the key of %s: %s", site.name, site.fingerprint)
        self._run = None
        data = self._joined(hello.run).data
        records = data.records
        if all(label.is_attack for label in records.labels.distinct) and not records.is_unlabelled.any():
            log.info("No row here is benign. If that is wrong, name the benign class in site.toml.")
        log.info("Joining a training with %s rows. %s", f"{len(records):,}", " ".join(records.notes))
        about = Introduction(
            version=version("fedids"),
            view=records.view,
            columns=records.inputs.columns.column_names,
            has_labels=bool(records.labels.distinct),
            most_bytes=self._most_bytes,
            judged=models.Shelf.of(self._folder).latest,
            in_use=self._in_use(),
            attacks=[name for name in federation_model(self._folder).classes[1:] if name not in records.withdrawn],
            fits_model=data.misfit is None,
        )
        return Reply(introduction=about)

    def _forget(self, packed: bytes) -> Reply:
        kept_attacks.forget(self._folder, messages.unpack(Forget, packed).classes)
        self._run = None
        return Reply()

    def _answer(self, packed: bytes) -> Reply:
        request = messages.unpack(Request, packed)
        run = self._joined(request.run)
        policy, records = run.data.policy, run.data.records
        policy.check(request, self._ledger.trips(request.run), len(records))
        if run.site is None or run.cohort != request.cohort:
            used = _thinned(records) if self._ledger.knew_another_cohort(request) else records
            if used.labels.distinct and not policy.hides_labels(request):
                log.info("Too few sites have labels to hide this site's verdicts among, so it keeps them to itself.")
                used = used.without_labels()
            run.cohort, run.site = request.cohort, Site(run.name, used, np.zeros(len(used), bool))
        return masked_answers(run.site, run.masker, packed, request)

    def _judge(self, packed: bytes) -> Reply:
        offer = messages.unpack(Offer, packed)
        number, model = self._verified(offer.model)
        verdict = models.standing_verdict(self._folder, number)
        if verdict == "taken" or verdict == "held":  # Its answer was lost.
            return Reply(verdict=verdict)

        # The coordinator drops a class only on purpose. A site that was away has not been told yet.
        known = set(map(label_key, model.classes))
        dropped = [name for name in federation_model(self._folder).classes[1:] if label_key(name) not in known]
        if dropped:
            kept_attacks.forget(self._folder, dropped)
            self._run = None
        run, self._run = self._joined(offer.run), None
        data = run.data
        reception = Reception(self._folder, run.name, data.records, data.is_marked, data.policy.models)
        judged = reception.judge(offer, model, number)
        kept_attacks.keep(self._folder, data.records, data.is_marked)
        if judged.verdict == "refused":
            raise ProtocolError(f"on its held-back rows {judged.reason}")
        fate = "waits for fedids site approve" if judged.verdict == "held" else "is now model.fedids"
        log.info("Model %d %s.", number, fate)
        return Reply(verdict=judged.verdict)

    def _verified(self, packed: bytes) -> tuple[int, Model]:
        number = models.signed_version(packed, self._identity.invitation)
        if number < (self._in_use() or 0):
            raise ProtocolError("the model is older than the current one")
        try:
            model = model_file.from_bytes(packed)
        except InputError as error:
            raise ProtocolError("the model has been tampered with: its parts do not match its manifest") from error
        if models.Shelf.of(self._folder).has_another(number, model.digest):
            raise ProtocolError(f"it has seen another model with the number {number}")
        return number, model

    def _stand(self, packed: bytes) -> Reply:
        call = messages.unpack(Call, packed)
        self._run = None  # No training is under way, so its rows need no memory.
        shelf, number = models.Shelf.of(self._folder), call.model or 0
        has_another_model = shelf.has_another(number, call.model_digest)
        models.note_federation_model(self._folder, None if has_another_model else call.model)
        standing = Standing(
            judged=shelf.latest,
            in_use=self._in_use(),
            verdict=None if has_another_model else models.standing_verdict(self._folder, number),
            has_another_model=has_another_model,
            can_train=self._data.is_sound,
            digest=self._digest(call),
        )
        return Reply(standing=standing)

    def _digest(self, call: Call) -> Digest | None:
        try:
            policy = Policy.read(self._folder)
            if not policy.detector.send_digests:
                return None
            return policy.approved_digest(self._folder, digests.digest(self._folder / policy.detector.state, call))
        except (InputError, OSError) as error:  # The rest of its standing still counts.
            log.info("No digest could be made: %s", error)
            return None

    def _in_use(self) -> int | None:
        return models.stored_version(self._folder / models.CURRENT, self._identity.invitation)

    def _joined(self, run_id: str) -> _Run:
        """Read the policy and the files when a training starts, and again after a restart."""
        if self._run is None or self._run.id != run_id:
            self._run, roster = None, self._identity.peers.roster
            name, peers = self._identity.name_on(roster), {site.name: site.mask_public_key for site in roster.sites}
            masker = Masker(name, self._identity.mask_key, peers, self._ledger.claim)
            self._run = _Run(run_id, name, self._data.read(), masker)
        return self._run


def _thinned(records: Records) -> Records:
    """Leave out a secret tenth or so of the rows.

    Otherwise the totals with and without a site that dropped out would differ by exactly that site's answer.
    """
    log.info("The cohort has changed, so this site leaves out a secret share of its rows.")
    secret = np.random.default_rng()
    return records.without(secret.random(len(records)) < secret.uniform(0.05, 0.15))
