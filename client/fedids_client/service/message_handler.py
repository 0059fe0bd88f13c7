"""What a real site does with each kind of message."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np

from fedids.errors import InputError
from fedids.model import Model, model_file
from fedids.records import Records
from fedids.records.labels.labels import label_key
from fedids_certs.invitation import Signed
from fedids_certs.site import SiteIdentity
from fedids_client.acceptance.review import ModelReview
from fedids_client.app import Handler, masked_answers
from fedids_client.dispatch import Site
from fedids_client.policy.sharing import federation_model
from fedids_client.policy.site_policy import Policy
from fedids_client.service import health_reports
from fedids_client.service.readiness import DataWatch, SiteData
from fedids_client.state import kept_attacks, models
from fedids_client.state.nonce_log import MaskNonceLog
from fedids_protocol import messages
from fedids_protocol.clock import SYSTEM_CLOCK, Clock
from fedids_protocol.errors import ProtocolError
from fedids_protocol.messages import (
    Forget,
    HealthReport,
    Hello,
    Offer,
    Reply,
    RoundRequest,
    SiteInfo,
    SiteStatus,
    StatusRequest,
)
from fedids_protocol.secagg.masking import Masker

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


class SiteMessageHandler:
    def __init__(self, folder: Path, identity: SiteIdentity, max_bytes: int, clock: Clock = SYSTEM_CLOCK) -> None:
        self._max_bytes = max_bytes
        self._folder, self._identity, self._nonce_log = folder, identity, MaskNonceLog(folder / "masks.sqlite")
        self._data = DataWatch(folder, clock)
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
        about = SiteInfo(
            version=version("fedids"),
            input_spec=records.input_spec,
            columns=records.inputs.columns.column_names,
            has_labels=bool(records.labels.distinct),
            max_bytes=self._max_bytes,
            reviewed=models.ModelRegistry.of(self._folder).latest,
            in_use=self._in_use(),
            attacks=[name for name in federation_model(self._folder).classes[1:] if name not in records.withdrawn],
            fits_model=data.misfit is None,
        )
        return Reply(site_info=about)

    def _forget(self, packed: bytes) -> Reply:
        kept_attacks.forget(self._folder, messages.unpack(Forget, packed).classes)
        self._run = None
        return Reply()

    def _answer(self, packed: bytes) -> Reply:
        request = messages.unpack(RoundRequest, packed)
        run = self._joined(request.run)
        policy, records = run.data.policy, run.data.records
        policy.check(request, self._nonce_log.rounds(request.run), len(records))
        if run.site is None or run.cohort != request.cohort:
            used = _thinned(records) if self._nonce_log.knew_another_cohort(request) else records
            if used.labels.distinct and not policy.hides_labels(request):
                log.info("Too few sites have labels to hide this site's verdicts among, so it keeps them to itself.")
                used = used.without_labels()
            run.cohort, run.site = request.cohort, Site(run.name, used, np.zeros(len(used), bool))
        return masked_answers(run.site, run.masker, packed, request)

    def _judge(self, packed: bytes) -> Reply:
        offer = messages.unpack(Offer, packed)
        number, model = self._verified(offer.model)
        decision = models.current_decision(self._folder, number)
        if decision == "taken" or decision == "held":  # Its answer was lost.
            return Reply(decision=decision)

        # The coordinator drops a class only on purpose. A site that was away has not been told yet.
        known = set(map(label_key, model.classes))
        dropped = [name for name in federation_model(self._folder).classes[1:] if label_key(name) not in known]
        if dropped:
            kept_attacks.forget(self._folder, dropped)
            self._run = None
        run, self._run = self._joined(offer.run), None
        data = run.data
        model_review = ModelReview(self._folder, run.name, data.records, data.is_marked, data.policy.models)
        reviewed = model_review.review(offer, model, number)
        kept_attacks.keep(self._folder, data.records, data.is_marked)
        if reviewed.decision == "refused":
            raise ProtocolError(f"on its held-back rows {reviewed.reason}")
        fate = "waits for fedids site approve" if reviewed.decision == "held" else "is now model.fedids"
        log.info("Model %d %s.", number, fate)
        return Reply(decision=reviewed.decision)

    def _verified(self, packed: bytes) -> tuple[int, Model]:
        number = models.signed_version(packed, self._identity.invitation)
        if number < (self._in_use() or 0):
            raise ProtocolError("the model is older than the current one")
        try:
            model = model_file.from_bytes(packed)
        except InputError as error:
            raise ProtocolError("the model has been tampered with: its parts do not match its manifest") from error
        if models.ModelRegistry.of(self._folder).has_another(number, model.sha256):
            raise ProtocolError(f"it has seen another model with the number {number}")
        return number, model

    def _stand(self, packed: bytes) -> Reply:
        call = messages.unpack(StatusRequest, packed)
        self._run = None  # No training is under way, so its rows need no memory.
        registry, number = models.ModelRegistry.of(self._folder), call.model or 0
        has_another_model = registry.has_another(number, call.model_sha256)
        models.note_federation_model(self._folder, None if has_another_model else call.model)
        site_status = SiteStatus(
            reviewed=registry.latest,
            in_use=self._in_use(),
            decision=None if has_another_model else models.current_decision(self._folder, number),
            has_another_model=has_another_model,
            can_train=self._data.is_sound,
            health_report=self._health_report(call),
        )
        return Reply(site_status=site_status)

    def _health_report(self, call: StatusRequest) -> HealthReport | None:
        try:
            policy = Policy.read(self._folder)
            if not policy.detector.send_digests:
                return None
            return policy.approved_report(
                self._folder, health_reports.health_report(self._folder / policy.detector.state, call)
            )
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
            masker = Masker(name, self._identity.mask_key, peers, self._nonce_log.claim)
            self._run = _Run(run_id, name, self._data.read(), masker)
        return self._run


def _thinned(records: Records) -> Records:
    """Leave out a secret tenth or so of the rows.

    Otherwise the totals with and without a site that dropped out would differ by exactly that site's answer.
    """
    log.info("The cohort has changed, so this site leaves out a secret share of its rows.")
    secret = np.random.default_rng()
    return records.without(secret.random(len(records)) < secret.uniform(0.05, 0.15))
