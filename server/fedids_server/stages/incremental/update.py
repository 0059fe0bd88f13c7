"""The quick update: the plain head adapts to the sites' latest labels, and every other member stays as it is."""

from dataclasses import dataclass, replace

import numpy as np

from fedids.errors import InputError, listed
from fedids.model import Model, model_file
from fedids.model.ensemble import PLAIN_HEAD
from fedids_protocol.queries.evaluation import TryModel
from fedids_protocol.queries.gbdt import ResumeGbdt
from fedids_protocol.queries.schema import CountClasses, GlobalSchema
from fedids_protocol.settings import Settings
from fedids_server.engine.stage import Stage, ask, together
from fedids_server.stages import fusion
from fedids_server.stages.incremental import adaptation
from fedids_server.stages.incremental.state import IncrementalState
from fedids_server.stages.schema.classes import merge_classes
from fedids_server.stages.schema.discovery import DiscoveredSchema, list_names

MAX_CLASS_ROWS = 1_500  # At each site.
_MAX_EMPHASIS = 10.0
_EARLY_EXIT_PROB = 0.999  # Where the head has just learned something, members that have not must not outvote it.


@dataclass(frozen=True)
class BaseModelState:
    model: Model
    incremental_state: IncrementalState


def discover_classes(earlier: BaseModelState) -> Stage[DiscoveredSchema]:
    """The feature space stays, so only the classes are counted."""
    global_schema, names = (
        earlier.incremental_state.global_schema,
        (yield from list_names(earlier.model.input_spec.feature_version)),
    )
    if names.input_spec != earlier.model.input_spec or (
        gone := set(global_schema.feature_schema.sources) - set(names.columns)
    ):
        lacking = f" ({listed(sorted(gone))} have gone)" if names.input_spec == earlier.model.input_spec else ""
        raise InputError(f"the sites' columns have changed{lacking}; train without --update")
    counts, _ = yield from ask(
        CountClasses(labels=names.labels, columns=global_schema.feature_schema.sources, max_rows=MAX_CLASS_ROWS)
    )
    classes = merge_classes(names.labels, counts, global_schema.classes)
    if not classes.rows[0]:
        raise InputError("an update needs some rows that are labelled benign")
    # A class keeps its weight while its site is away.
    rows = np.maximum(
        classes.rows, np.pad(global_schema.class_rows, (0, len(classes.rows) - len(global_schema.class_rows)))
    ).tolist()
    # An analyst marks only a sample of a new attack, so its rows weigh more than their count says.
    is_late = np.arange(len(rows)) >= len(earlier.model.fusion.offsets)
    usual = np.median(np.compress(~is_late, rows)[1:])
    emphasis = np.where(is_late, np.clip(np.sqrt(usual / np.maximum(rows, 1)), 1, _MAX_EMPHASIS), 1).tolist()
    changes = {
        "emphasis": emphasis,
        "classes": classes.names,
        "class_of": classes.class_of,
        "class_rows": rows,
        "unlabelled_rows": 0,
    }
    global_schema = global_schema.model_copy(update=changes)
    return DiscoveredSchema(
        input_spec=names.input_spec,
        global_schema=global_schema,
        left_out={},
        folded=classes.folded,
        withdrawn=names.withdrawn,
    )


def resume(earlier: BaseModelState) -> ResumeGbdt:
    structures = earlier.model.ensemble.forests[PLAIN_HEAD].structures
    return ResumeGbdt(gbdt_member=PLAIN_HEAD, column=structures.column, threshold=structures.threshold)


def update(
    earlier: BaseModelState, global_schema: GlobalSchema, labelled_sites: list[str], settings: Settings
) -> Stage[tuple[Model, adaptation.Adapted]]:
    model, ensemble = earlier.model, earlier.model.ensemble
    _, step = yield from together(
        ask(resume(earlier)),
        adaptation.adapt(
            PLAIN_HEAD, ensemble.forests[PLAIN_HEAD], earlier.incremental_state, global_schema, labelled_sites, settings
        ),
    )
    ensemble = replace(ensemble, forests=ensemble.forests | {PLAIN_HEAD: step.forest})
    model = replace(model, classes=global_schema.classes, ensemble=ensemble)
    kept = model.fusion.model_copy(
        update={"early_exit_probs": tuple(min(g, _EARLY_EXIT_PROB) for g in model.fusion.early_exit_probs)}
    )
    alone = {"weights": np.eye(len(kept.weights))[0].tolist(), "offsets": [0.0] * len(kept.offsets)}
    _, (chosen, alert_thresholds) = yield from together(
        ask(TryModel(model=model_file.to_bytes(model), anomaly_members=len(ensemble.anomaly_members))),
        fusion.best_of(
            [kept, kept.model_copy(update=alone)],
            len(global_schema.classes),
            settings.alarm_budget,
            model.alert_thresholds if step.has_rows_away else None,
        ),
    )
    return replace(model, fusion=chosen, alert_thresholds=alert_thresholds), step
