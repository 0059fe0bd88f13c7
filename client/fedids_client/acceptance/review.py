"""What a real site does with a model that it is offered."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fedids.errors import InputError
from fedids.model import Model, model_file
from fedids.model.site_thresholds import SiteThresholds
from fedids.records import Records
from fedids.types import Array
from fedids_client.acceptance.checks import AcceptanceTest
from fedids_client.data.splits import SiteRows
from fedids_client.handlers import forecasts
from fedids_client.handlers.evaluation import Evaluator
from fedids_client.policy.site_policy import Acceptance
from fedids_client.state import models
from fedids_detect.drift.monitor import Baselines
from fedids_protocol.errors import ProtocolError
from fedids_protocol.messages import Offer
from fedids_protocol.queries.begin import Split
from fedids_report.page import save_results

log = logging.getLogger("fedids")


@dataclass(frozen=True)
class ModelReview:
    folder: Path
    name: str
    records: Records
    is_marked: Array
    acceptance: Acceptance

    def review(self, offer: Offer, model: Model, number: int) -> models.AcceptanceResult:
        rows, path = SiteRows(self.name, self.records, np.zeros(len(self.records), bool), offer.begin), self._path
        if not self.records.input_spec.serves(model.input_spec) or (model.feature_schema, model.classes) != (
            rows.global_schema.feature_schema,
            rows.global_schema.classes,
        ):
            raise ProtocolError("the model is not the one that was trained")
        self._write_report(offer, model, rows, number)
        classes = self.records.labels.classes()
        # A site that missed the training may have attacks of a class that the model has not learned from at all.
        is_held_back = (rows.splits == Split.VALIDATION) | ((classes > 0) & (rows.everything.classes < 0))
        if not is_held_back.any():
            log.info("This site has no held-back rows, so it cannot test what the model catches.")
        test = AcceptanceTest(model, self.records, is_held_back)
        requested = [each for each in SiteThresholds.load(path).by_model.values() if each.is_requested]
        threshold = test.calibrate(requested[-1] if requested else None)
        regressions = []
        if current := self._current(is_held_back):
            threshold = test.match_current_recall(current, threshold)
            regressions = test.regressions(current, self.is_marked, self.acceptance)
        for regression in regressions:
            log.info("With the new model %s: %s.", regression.what, regression.figures)
        # Before the model, so that a detector never meets it without them. An equal model keeps those that it has.
        if model.sha256 not in SiteThresholds.load(path).by_model:
            log.info("Its threshold here rests on %s.", threshold.basis)
            if baseline := test.baseline():
                Baselines.save(path, model.sha256, baseline)
            SiteThresholds.save(path, model.sha256, threshold)
        caught, false = (test.predictions.alerts[is_held_back & side] for side in (classes > 0, classes == 0))
        reviewed = models.AcceptanceResult(
            decision="refused" if regressions else "held" if self.acceptance.needs_approval else "taken",
            sha256=model.sha256,
            caught=caught.mean() if len(caught) else None,
            false_alarm_rate=false.mean() if len(false) else None,
            reason=" and ".join(regression.what for regression in regressions),
        )
        return models.register(self.folder, number, offer.model, reviewed)

    @property
    def _path(self) -> Path:
        return self.folder / models.CURRENT

    def _write_report(self, offer: Offer, model: Model, rows: SiteRows, number: int) -> None:
        query = offer.query.model_copy(update={"part": Split.VALIDATION})
        figures = query.figures(Evaluator(rows, model).answer(query), model)
        notes = [f"These figures are for model {number} on the rows of {rows.name} alone.", *offer.results.notes]
        own = {"evaluation": forecasts.with_example(figures, model, rows, self.records), "notes": notes}
        save_results(self.folder, offer.results.model_copy(update=own))

    def _current(self, is_held_back: Array) -> AcceptanceTest | None:
        try:
            return (
                AcceptanceTest(model_file.load(self._path), self.records, is_held_back) if self._path.exists() else None
            )
        except InputError as error:
            log.info("The current model cannot score this site's rows, so there is nothing to compare with: %s", error)
            return None
