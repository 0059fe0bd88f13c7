"""One ordered training, from greeting the sites to offering them the signed model."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Hashable
from importlib.metadata import version

from fedids import model_file
from fedids.errors import InputError
from fedids.output import replacing, write_files
from fedids.pooling import differences
from fedids.results import Results
from fedids_certs.authority import Authority
from fedids_certs.invitation import Release
from fedids_protocol import messages
from fedids_protocol.errors import ProtocolError
from fedids_protocol.flower.link import Link
from fedids_protocol.messages import Hello, Introduction, Offer
from fedids_report.page import save_results
from fedids_server.app import train
from fedids_server.checkpoint import Checkpoint
from fedids_server.driver import Sites
from fedids_server.memory import Memory
from fedids_server.service.gate import Gate
from fedids_server.service.orders import Order, TrainingFolder, adopted, trainings
from fedids_server.stages.update import Earlier
from fedids_server.training import Listener, Outcome

log = logging.getLogger("fedids")


class Conductor:
    def __init__(self, link: Link, gate: Gate, authority: Authority, training: TrainingFolder) -> None:
        self._link, self._gate, self._authority, self._training = link, gate, authority, training
        self._order, self._report = training.order or Order(), training.report
        self._roster, self._start = authority.roster(), time.monotonic()
        self._keys = {site.name: site.login_key for site in self._roster.sites}
        self._sites = Sites({name: link.node(key) for name, key in self._keys.items()}, self._is_gone)
        self._checkpoint_file = training.path / "checkpoint.json"
        self._greeted: set[str] = set()

    def conduct(self) -> None:
        try:
            checkpoint = self._greet()
            listener = Listener(self._progress, self._tell, self._save)
            earlier = self._earlier() if self._order.is_update else None
            self._offer(
                *train(self._link, self._sites, self._order.settings, checkpoint, listener, earlier), checkpoint
            )
            self._update(state="done", stage="done")
        except Exception as error:  # Whatever a site's numbers break, the coordinator lives on with its last model.
            is_explained = isinstance(error, InputError | ProtocolError | OSError)
            cause = str(error) if is_explained else f"the sums make no sense ({type(error).__name__})"
            log.info("Training %d failed: %s", self._training.number, cause, exc_info=not is_explained)
            self._update(state="bad input" if isinstance(error, InputError) else "failed", failure=cause)
        self._link.push_messages([])
        self._checkpoint_file.unlink(missing_ok=True)

    def _earlier(self) -> Earlier | None:
        training = adopted(self._authority.folder)
        if training and (memory := Memory.read(training.path / "memory.json")):
            return Earlier(model_file.load(training.path / "model.fedids"), memory)
        self._tell("There is no model with a plain head to update, so this is a full training.")
        return None

    def _greet(self) -> Checkpoint:
        """Find out who is there and whether they agree, before any site says a thing about its rows."""
        self._update(state="running", stage="greeting the sites")
        if resumed := self._checkpoint_file.exists():
            checkpoint = Checkpoint.model_validate_json(self._checkpoint_file.read_bytes())
            self._tell(f"Resuming after {checkpoint.trips} round trips.")
        else:
            checkpoint = Checkpoint(cohort=sorted(self._keys))
        hello = Hello(run=checkpoint.run, roster=self._authority.sign(self._roster).model_dump_json())
        invited = [site for site in checkpoint.cohort if site in self._keys]
        introductions, refusals = {}, []
        for site, reply in self._sites.replies(self._link, invited, messages.HELLO, messages.pack(hello)):
            if reply is None:
                self._tell(f"{site} is not there, so the others train without it.")
            elif reply.introduction is None:
                refusals.append(f"{site} refused: {reply.refusal}")
            else:
                introductions[site] = reply.introduction
        if refusals or not introductions:
            raise ProtocolError("; ".join(sorted(refusals)) or "no site is there; admit some, and start them")
        _check_agreement(introductions)
        self._sites.most_bytes.update({name: site.most_bytes for name, site in introductions.items()})
        self._greeted = set(introductions)
        checkpoint.unlabelled = sorted(name for name, site in introductions.items() if not site.has_labels)
        absent = [site for site in checkpoint.cohort if site not in introductions]
        if resumed or absent:
            checkpoint.start_attempt(absent)
        self._save(checkpoint)
        self._tell(f"Training with {', '.join(checkpoint.cohort)}.")
        return checkpoint

    def _offer(self, outcome: Outcome, results: Results, checkpoint: Checkpoint) -> None:
        self._update(stage="the sites' verdicts", trips=checkpoint.trips)
        release = Release(version=self._training.number, manifest_sha256=model_file.manifest_sha256(outcome.packed))
        signed = model_file.with_signature(outcome.packed, self._authority.sign(release).model_dump_json())
        files = save_results(self._training.path, results, signed)
        offer = messages.pack(
            Offer(run=checkpoint.run, model=signed, begin=outcome.begin, question=outcome.question, results=results)
        )
        write_files(self._training.path, {"offer.msgpack": offer})  # For a site that comes back later.
        if outcome.memory:
            outcome.memory.write(self._training.path / "memory.json")
        back = [site for site in checkpoint.dropped if site in self._greeted and not self._is_gone(site, 0)]
        refusing, content = [], 0
        for site, reply in self._sites.replies(self._link, [*checkpoint.cohort, *back], messages.OFFER, offer):
            if reply is None:
                self._tell(f"{site} has gone, and gets the model when it is back.")
            elif reply.verdict is None:
                refusing.append(site)
                self._tell(f"{site} refused the model: {reply.refusal}.")
            else:
                content += 1
                self._tell(
                    f"{site} {'took the model' if reply.verdict == 'taken' else 'holds the model for approval'}."
                )
        if content > len(refusing):
            write_files(self._authority.folder, files)
            self._update(is_adopted=True)
            for earlier in trainings(self._authority.folder)[:-1]:  # Only the current model is offered or updated.
                for name in ("offer.msgpack", "memory.json"):
                    (earlier.path / name).unlink(missing_ok=True)
        if refusing or not content:
            raise ProtocolError(
                f"{', '.join(sorted(refusing)) or 'the sites'} did not take model {self._training.number}"
            )

    def _is_gone(self, site: str, waited_s: float) -> bool:
        key = self._keys[site]
        silent_s = time.monotonic() - max(self._gate.last_seen.get(key, 0), self._start)
        is_revoked = any(revoked.login_key == key for revoked in self._gate.roster.revoked)
        return is_revoked or silent_s > self._order.patience_s or waited_s > self._order.deadline_s

    def _progress(self, stage: str, trips: int, expected: int) -> None:
        self._update(stage=stage, trips=trips, expected_trips=expected)

    def _tell(self, line: str) -> None:
        log.info("%s", line)
        self._update(lines=(*self._report.lines, line))

    def _update(self, **changes: object) -> None:
        self._report = self._report.model_copy(update=changes)
        self._report.write(self._training.path / "progress.json")

    def _save(self, checkpoint: Checkpoint) -> None:
        with replacing(self._checkpoint_file) as file:
            file.write(checkpoint.model_dump_json().encode())


def _check_agreement(sites: dict[str, Introduction]) -> None:
    def outliers(aspect: Callable[[Introduction], Hashable]) -> tuple[Introduction, list[str]]:
        usual = Counter(map(aspect, sites.values())).most_common(1)[0][0]
        return next(s for s in sites.values() if aspect(s) == usual), sorted(
            n for n in sites if aspect(sites[n]) != usual
        )

    own = version("fedids")
    causes = [
        f"{name} runs fedids {site.version}, not {own}" for name, site in sorted(sites.items()) if site.version != own
    ]
    causes += [f"{name} reads another kind of input" for name in outliers(lambda site: site.view)[1]]
    usual, others = outliers(lambda site: frozenset(site.columns))
    causes += [f"{name} {cause}" for name in others for cause in differences(usual.columns, sites[name].columns)]
    if causes:
        raise InputError(f"the sites disagree: {'; '.join(causes)}")
