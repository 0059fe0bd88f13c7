"""One ordered training, from greeting the sites to offering them the signed model."""

import logging
from collections.abc import Iterator, Sequence

from fedids.errors import InputError
from fedids.evaluation.results import Results
from fedids.model import model_file
from fedids.storage.atomic import replacing, write_files
from fedids_certs.authority import Authority
from fedids_certs.invitation import Release
from fedids_protocol import messages
from fedids_protocol.errors import ProtocolError
from fedids_protocol.messages import (
    Decision,
    Forget,
    Hello,
    ModelAccepted,
    Offer,
    Refusal,
    RefusalCause,
    Reply,
    Request,
    SiteInfo,
)
from fedids_protocol.transport.superlink import EmbeddedSuperLink
from fedids_report.page import save_results
from fedids_server.app import train
from fedids_server.checkpoint import Checkpoint
from fedids_server.service.auth import AuthMiddleware
from fedids_server.service.jobs import folders
from fedids_server.service.jobs.cohort import odd_sites
from fedids_server.service.jobs.continuity import Continuity, OtherKindError
from fedids_server.sites import Sites
from fedids_server.training import Listener, TrainingResult

_MAX_LOST_MODELS = 1_000_000  # So that no site can use up the version numbers.

log = logging.getLogger("fedids")


class TrainingJobRunner:
    def __init__(
        self, superlink: EmbeddedSuperLink, auth: AuthMiddleware, authority: Authority, training: folders.TrainingFolder
    ) -> None:
        self._superlink, self._auth, self._authority, self._training = superlink, auth, authority, training
        self._report, self._roster, self._start = training.report, auth.roster, auth.clock.monotonic()
        self._checkpoint_file = training.path / "checkpoint.json"
        self._greeted: dict[str, SiteInfo] = {}
        self._left_out: dict[str, str] = {}  # Why each site that answered takes no part.

    def conduct(self) -> None:
        """It returns early if the training had to take another number, and is then still to be done."""
        try:
            self._job, self._roster = self._training.job, self._authority.roster()
            self._keys = {site.name: site.login_key for site in self._roster.sites}
            nodes = {name: self._superlink.node(key) for name, key in self._keys.items()}
            self._sites = Sites(nodes, self._is_gone, clock=self._auth.clock)
            self._conduct()
        except Exception as error:  # Whatever a site's numbers break, the coordinator lives on with its last model.
            is_explained = isinstance(error, InputError | ProtocolError | OSError)
            cause = str(error) if is_explained else f"the sums make no sense ({type(error).__name__})"
            cause = "; ".join([cause, *(f"{site} {why}" for site, why in sorted(self._left_out.items()))])
            log.info("Training %d failed: %s", self._training.number, cause, exc_info=not is_explained)
            self._update(state="bad input" if isinstance(error, InputError) else "failed", failure=cause)
        self._superlink.push_messages([])
        self._checkpoint_file.unlink(missing_ok=True)

    def _conduct(self) -> None:
        self._update(state="running", stage="greeting the sites")
        checkpoint = Checkpoint.read(self._checkpoint_file)
        is_resumed = checkpoint is not None
        if checkpoint:
            self._tell(f"Resuming after {checkpoint.rounds} round trips.")
        else:
            checkpoint = Checkpoint(cohort=sorted(self._keys))
        # A site may have this model already, so no other must ever get its number.
        is_signed = self._training.offer_file.exists()
        self._greet(checkpoint)
        reviewed = max((site.reviewed for site in self._greeted.values()), default=0)
        if reviewed > self._training.number or (reviewed == self._training.number and not is_signed):
            self._move_past(reviewed)
            return
        if not is_signed:
            self._form_cohort(checkpoint, is_resumed)
            self._sign(*self._train(checkpoint), checkpoint)
        self._deliver(checkpoint)

    def _greet(self, checkpoint: Checkpoint) -> None:
        hello = Hello(run=checkpoint.run, roster=self._authority.sign(self._roster).model_dump_json())
        for site, reply in self._ask([site for site in checkpoint.cohort if site in self._keys], messages.HELLO, hello):
            if reply is None:
                self._tell(f"{site} is not there, so the others train without it.")
            elif not isinstance(reply, SiteInfo):
                self._leave_out(site, f"refused: {getattr(reply, 'reason', None)}")
            elif reply.reviewed > self._training.number + _MAX_LOST_MODELS:
                self._leave_out(site, f"claims to have seen model {reply.reviewed}")
            else:
                self._greeted[site] = reply
                self._sites.max_bytes[site] = reply.max_bytes

    def _leave_out(self, site: str, why: str) -> None:
        self._left_out[site] = why
        self._greeted.pop(site, None)
        self._tell(f"{site} {why}. The others train without it.")

    def _move_past(self, reviewed: int) -> None:
        """As after the coordinator was restored from a backup. The training begins afresh."""
        self._tell(
            f"The sites have seen model {reviewed}, which this coordinator lacks, so this one is {reviewed + 1}."
        )
        folders.JobReport(lines=self._report.lines).write(self._training.path / "progress.json")
        self._training.offer_file.unlink(missing_ok=True)
        self._checkpoint_file.unlink(missing_ok=True)
        folders.renumber(self._authority.folder, self._training, reviewed + 1)

    def _form_cohort(self, checkpoint: Checkpoint, is_resumed: bool) -> None:
        if not self._greeted:
            raise ProtocolError("no site can take part" if self._left_out else "no site is there; admit and start some")
        for site, why in odd_sites(self._greeted, has_model=bool(folders.adopted(self._authority.folder))).items():
            self._leave_out(site, why)
        checkpoint.unlabelled = sorted(name for name, site in self._greeted.items() if not site.has_labels)
        absent = [site for site in checkpoint.cohort if site not in self._greeted]
        if is_resumed or absent:
            checkpoint.start_attempt(absent)
        self._save(checkpoint)
        self._tell(f"Training with {', '.join(checkpoint.cohort)}.")

    def _train(self, checkpoint: Checkpoint) -> tuple[TrainingResult, Results]:
        continuity = Continuity(self._authority.folder, self._job, self._greeted.values(), self._tell)
        continuity.begin(was_update=self._report.is_update)
        if self._job.forget:
            list(self._ask(checkpoint.cohort, messages.FORGET, Forget(classes=list(self._job.forget))))
        settings = self._job.settings
        listener = Listener(self._progress, self._tell, self._save, continuity.review_schema)
        while True:
            self._update(is_update=continuity.earlier is not None)
            try:
                outcome, results = train(
                    self._superlink, self._sites, settings, checkpoint, listener, continuity.earlier
                )
                continuity.review_outcome(outcome, checkpoint).write(self._training.path / "classes.json")
                return outcome, results
            except OtherKindError:
                checkpoint.start_over()
                self._save(checkpoint)

    def _sign(self, outcome: TrainingResult, results: Results, checkpoint: Checkpoint) -> None:
        release = Release(
            version=self._training.number, manifest_sha256=model_file.manifest_sha256(outcome.model_bytes)
        )
        signed = model_file.with_signature(outcome.model_bytes, self._authority.sign(release).model_dump_json())
        save_results(self._training.path, results, signed)
        if outcome.incremental_state:
            outcome.incremental_state.write(self._training.path / "memory.json")
        offer = Offer(run=checkpoint.run, model=signed, begin=outcome.begin, query=outcome.query, results=results)
        with replacing(self._training.offer_file) as file:  # Last, since it says that all is there.
            file.write(messages.pack(offer))

    def _deliver(self, checkpoint: Checkpoint) -> None:
        offer = self._training.offer()
        sha256 = model_file.manifest_sha256(offer.model)
        self._update(stage="the sites' verdicts", rounds=checkpoint.rounds, model_sha256=sha256)
        here = [site for site in self._greeted if site in checkpoint.cohort or not self._is_gone(site, 0)]
        for site, reply in self._ask(here, messages.OFFER, offer):
            if reply is None:
                self._tell(f"{site} has gone, and gets the model when it is back.")
            elif isinstance(reply, Refusal) and reply.cause is RefusalCause.BAD_DATA:
                self._tell(f"{site} gets the model later: {getattr(reply, 'reason', None)}.")
            else:
                decision = reply.decision if isinstance(reply, ModelAccepted) else Decision.REFUSED
                self._update(decisions=self._report.decisions | {site: decision})
                words = {
                    "taken": "took the model",
                    "held": "holds the model for approval",
                    "refused": f"refused the model: {getattr(reply, 'reason', None)}",
                }
                self._tell(f"{site} {words[decision]}.")

        refusing = self._report.sites_with(Decision.REFUSED)
        if 2 * len(refusing) >= len(self._report.decisions):
            raise ProtocolError(f"{', '.join(refusing) or 'the sites'} did not take model {self._training.number}")
        self._adopt()

    def _adopt(self) -> None:
        folder, names = self._authority.folder, ("metrics.json", "report.html", "model.fedids")
        write_files(folder, {name: (self._training.path / name).read_bytes() for name in names})
        self._update(is_adopted=True, state="done", stage="done")
        for earlier in folders.trainings(folder):  # Only the current model is offered or updated.
            if earlier.number < self._training.number:
                earlier.offer_file.unlink(missing_ok=True)
                (earlier.path / "memory.json").unlink(missing_ok=True)

    def _ask(self, sites: Sequence[str], kind: str, message: Request) -> Iterator[tuple[str, Reply | None]]:
        return self._sites.replies(self._superlink, sites, kind, messages.pack(message))

    def _is_gone(self, site: str, waited_s: float) -> bool:
        key = self._keys[site]
        silent_s = self._auth.clock.monotonic() - max(self._auth.last_seen.get(key, 0), self._start)
        is_revoked = any(revoked.login_key == key for revoked in self._auth.roster.revoked)
        return is_revoked or silent_s > self._job.patience_s or waited_s > self._job.deadline_s

    def _progress(self, stage: str, rounds: int, expected: int) -> None:
        self._update(stage=stage, rounds=rounds, expected_rounds=expected)

    def _tell(self, line: str) -> None:
        log.info("%s", line)
        self._update(lines=(*self._report.lines, line))

    def _update(self, **changes: object) -> None:
        self._report = self._report.model_copy(update=changes)
        self._report.write(self._training.path / "progress.json")

    def _save(self, checkpoint: Checkpoint) -> None:
        checkpoint.write(self._checkpoint_file)
