"""What a real site does with a model that it is offered."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fedids import model_file
from fedids.base import Array
from fedids.calibration import Thresholds
from fedids.errors import InputError
from fedids.model import Model
from fedids.records import Records
from fedids_client import forecasts
from fedids_client.judging import Judge
from fedids_client.rows import SiteRows
from fedids_client.service import models
from fedids_client.service.policy import Acceptance
from fedids_client.service.trial import Trial
from fedids_detect.drift import Baselines
from fedids_protocol.errors import ProtocolError
from fedids_protocol.messages import Offer
from fedids_protocol.questions.learning import Part
from fedids_report.page import save_results

log = logging.getLogger("fedids")


@dataclass(frozen=True)
class Reception:
    folder: Path
    name: str
    records: Records
    is_marked: Array
    acceptance: Acceptance

    def judge(self, offer: Offer, model: Model, number: int) -> models.Judged:
        rows, path = SiteRows(self.name, self.records, np.zeros(len(self.records), bool), offer.begin), self._path
        if (model.view, model.space, model.classes) != (self.records.view, rows.plan.space, rows.plan.classes):
            raise ProtocolError("the model is not the one that was trained")
        self._write_report(offer, model, rows, number)
        classes = self.records.labels.classes()
        # A site that missed the training may have attacks of a class that the model has not learned from at all.
        is_held_back = (rows.parts == Part.VALIDATION) | ((classes > 0) & (rows.everything.classes < 0))
        if not is_held_back.any():
            log.info("This site has no held-back rows, so it cannot test what the model catches.")
        trial = Trial(model, self.records, is_held_back)
        requested = [each for each in Thresholds.of(path).by_model.values() if each.is_requested]
        threshold = trial.calibrate(requested[-1] if requested else None)
        setbacks = []
        if current := self._current(is_held_back):
            threshold = trial.keep_pace(current, threshold)
            setbacks = trial.setbacks(current, self.is_marked, self.acceptance)
        for setback in setbacks:
            log.info("With the new model %s: %s.", setback.what, setback.figures)
        # Before the model, so that a detector never meets it without them. An equal model keeps those that it has.
        if model.digest not in Thresholds.of(path).by_model:
            log.info("Its threshold here rests on %s.", threshold.basis)
            if baseline := trial.baseline():
                Baselines.keep(path, model.digest, baseline)
            Thresholds.keep(path, model.digest, threshold)
        caught, false = (trial.verdicts.alerts[is_held_back & side] for side in (classes > 0, classes == 0))
        judged = models.Judged(
            verdict="refused" if setbacks else "held" if self.acceptance.needs_approval else "taken",
            digest=model.digest,
            caught=caught.mean() if len(caught) else None,
            false_alarm_rate=false.mean() if len(false) else None,
            reason=" and ".join(setback.what for setback in setbacks),
        )
        return models.shelve(self.folder, number, offer.model, judged)

    @property
    def _path(self) -> Path:
        return self.folder / models.CURRENT

    def _write_report(self, offer: Offer, model: Model, rows: SiteRows, number: int) -> None:
        question = offer.question.model_copy(update={"part": Part.VALIDATION})
        figures = question.figures(Judge(rows, model).answer(question), model)
        notes = [f"These figures are for model {number} on the rows of {rows.name} alone.", *offer.results.notes]
        own = {"evaluation": forecasts.with_example(figures, model, rows, self.records), "notes": notes}
        save_results(self.folder, offer.results.model_copy(update=own))

    def _current(self, is_held_back: Array) -> Trial | None:
        try:
            return Trial(model_file.load(self._path), self.records, is_held_back) if self._path.exists() else None
        except InputError as error:
            log.info("The current model cannot score this site's rows, so there is nothing to compare with: %s", error)
            return None
