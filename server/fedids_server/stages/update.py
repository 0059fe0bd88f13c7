"""The quick update: the plain head adapts to the sites' latest labels, and every other member stays as it is."""

from dataclasses import dataclass, replace

import numpy as np

from fedids import model_file
from fedids.ensemble import PLAIN_HEAD
from fedids.errors import InputError, listed
from fedids.model import Model
from fedids_protocol.questions.judging import TryModel
from fedids_protocol.questions.learning import Plan
from fedids_protocol.questions.survey import CountClasses
from fedids_protocol.questions.trees import ResumeHead
from fedids_protocol.settings import Settings
from fedids_server.classes import settle_classes
from fedids_server.memory import Memory
from fedids_server.stage import Stage, ask, together
from fedids_server.stages import adaptation, fusion
from fedids_server.stages.survey import Surveyed, list_names

MOST_CLASS_ROWS = 1_500  # At each site.
_MOST_EMPHASIS = 10.0
_SURE_ABOVE = 0.999  # Where the head has just learned something, members that have not must not outvote it.


@dataclass(frozen=True)
class Earlier:
    model: Model
    memory: Memory


def survey_classes(earlier: Earlier) -> Stage[Surveyed]:
    """The feature space stays, so only the classes are counted."""
    plan, names = earlier.memory.plan, (yield from list_names())
    if names.view != earlier.model.view or (gone := set(plan.space.sources) - set(names.columns)):
        lacking = f" ({listed(sorted(gone))} have gone)" if names.view == earlier.model.view else ""
        raise InputError(f"the sites' columns have changed{lacking}; train without --update")
    counts, _ = yield from ask(CountClasses(labels=names.labels, columns=plan.space.sources, most_rows=MOST_CLASS_ROWS))
    classes = settle_classes(names.labels, counts, plan.classes)
    if not classes.rows[0]:
        raise InputError("an update needs some rows that are labelled benign")
    # A class keeps its weight while its site is away.
    rows = np.maximum(classes.rows, np.pad(plan.class_rows, (0, len(classes.rows) - len(plan.class_rows)))).tolist()
    # An analyst marks only a sample of a new attack, so its rows weigh more than their count says.
    is_late = np.arange(len(rows)) >= len(earlier.model.fusion.offsets)
    usual = np.median(np.compress(~is_late, rows)[1:])
    emphasis = np.where(is_late, np.clip(np.sqrt(usual / np.maximum(rows, 1)), 1, _MOST_EMPHASIS), 1).tolist()
    changes = {
        "emphasis": emphasis,
        "classes": classes.names,
        "class_of": classes.class_of,
        "class_rows": rows,
        "unlabelled_rows": 0,
    }
    plan = plan.model_copy(update=changes)
    return Surveyed(view=names.view, plan=plan, left_out={}, folded=classes.folded, withdrawn=names.withdrawn)


def resume(earlier: Earlier) -> ResumeHead:
    shapes = earlier.model.ensemble.forests[PLAIN_HEAD].shapes
    return ResumeHead(head=PLAIN_HEAD, column=shapes.column, threshold=shapes.threshold)


def update(
    earlier: Earlier, plan: Plan, teachers: list[str], settings: Settings
) -> Stage[tuple[Model, adaptation.Adapted]]:
    model, ensemble = earlier.model, earlier.model.ensemble
    _, step = yield from together(
        ask(resume(earlier)),
        adaptation.adapt(PLAIN_HEAD, ensemble.forests[PLAIN_HEAD], earlier.memory, plan, teachers, settings),
    )
    ensemble = replace(ensemble, forests=ensemble.forests | {PLAIN_HEAD: step.forest})
    model = replace(model, classes=plan.classes, ensemble=ensemble)
    kept = model.fusion.model_copy(update={"sure_above": tuple(min(g, _SURE_ABOVE) for g in model.fusion.sure_above)})
    alone = {"weights": np.eye(len(kept.weights))[0].tolist(), "offsets": [0.0] * len(kept.offsets)}
    _, (chosen, alarm) = yield from together(
        ask(TryModel(model=model_file.to_bytes(model), anomaly_members=len(ensemble.anomaly_members))),
        fusion.best_of(
            [kept, kept.model_copy(update=alone)],
            len(plan.classes),
            settings.alarm_budget,
            model.alarm if step.has_rows_away else None,
        ),
    )
    return replace(model, fusion=chosen, alarm=alarm), step
