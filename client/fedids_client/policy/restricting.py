"""A site's records and digests, cut down to the names that it has approved."""

from collections.abc import Collection
from dataclasses import fields, replace

import numpy as np

from fedids.errors import listed
from fedids.features.versions import all_feature_names
from fedids.model.model import UNKNOWN
from fedids.parsing import cells
from fedids.records import Records
from fedids.records.labels.class_names import ATTACK, BENIGN, UNNAMED_ATTACK, may_mean_benign, name_problem
from fedids.records.labels.labels import Label, Labels, label_key
from fedids.types import Array
from fedids_client.policy.sharing import ModelNames, Sharing, by_key
from fedids_client.privacy import suggestions, suppression
from fedids_client.privacy.shared_values import ApprovedRecords, approved_values
from fedids_protocol.messages import HealthReport
from fedids_protocol.queries.schema import NOT_APPROVED

# What a detector watches for drift, under names that are fedids' own.
_PUBLIC_FEATURES = frozenset({"score", "anomaly score", *all_feature_names()})


def restricted(
    records: Records, is_marked: Array, sharing: Sharing, model: ModelNames, unmarked: Collection[str] = ()
) -> ApprovedRecords:
    """The same rows, without any name that may not leave. `unmarked` are classes whose verdicts were taken back."""
    labels, not_shared = _shared_labels(records.labels, is_marked, sharing, model)

    table = records.inputs.columns
    new_columns = []
    if records.input_spec.kind == "table":  # The columns of flows are the same at every site.
        approved_columns = {*map(cells.normalise_text, sharing.columns), *records.kept, *records.text}
        new_columns = [column for column in table.column_names if column not in approved_columns]
    if new_columns:
        not_shared.append(f"These columns are left out: {listed(new_columns)}. To share: site share --column")

    still_taught = {label.key for label in labels.distinct}
    was_shared = set(map(label_key, unmarked)) & set(by_key(sharing.attacks))
    taken_back = was_shared.union(map(label_key, sharing.withdrawn)) - still_taught
    changed = replace(
        records,
        labels=labels,
        inputs=replace(records.inputs, columns=table.drop_columns(new_columns)),
        left_out=records.left_out | dict.fromkeys(new_columns, NOT_APPROVED),
    )
    approved = ApprovedRecords(
        **{field.name: getattr(changed, field.name) for field in fields(Records)},
        values={
            cells.normalise_text(name): frozenset(map(cells.canonical, words)) for name, words in sharing.values.items()
        },
        standard_columns=frozenset(map(cells.normalise_text, sharing.standard_words)),
        # A name that breaks the rules got into the model under an earlier release.
        withdrawn=tuple(name for name in model.known_attacks if label_key(name) in taken_back or name_problem(name)),
    )
    not_shared += _unapproved_values(approved)
    return replace(approved, not_shared=tuple(not_shared), notes=(*records.notes, *not_shared))


def restricted_report(health_report: HealthReport, sharing: Sharing, model: ModelNames) -> HealthReport:
    """The detector may run a model that was trained here, whose classes and features nobody has approved."""
    names = _class_names(sharing, model.classes) | {UNKNOWN: UNKNOWN}
    alerts = [
        (minute, name if label_key(name) in names else ATTACK, severity, count)
        for minute, name, severity, count in health_report.alerts
    ]
    features = {*_PUBLIC_FEATURES, *model.features, *map(cells.normalise_text, sharing.columns)}
    drift = list(dict.fromkeys(name if name in features else "other" for name in health_report.drift))
    return health_report.model_copy(update={"alerts": alerts, "drift": drift})


def _class_names(sharing: Sharing, from_the_model: Collection[str]) -> dict[str, str]:
    """By key, the spelling in which each class may leave."""
    names = by_key([*from_the_model, *sharing.benign, *sharing.attacks])
    withdrawn = set(map(label_key, sharing.withdrawn))
    return {key: name for key, name in names.items() if key not in withdrawn} | by_key([BENIGN, ATTACK, UNNAMED_ATTACK])


def _shared_labels(labels: Labels, is_marked: Array, sharing: Sharing, model: ModelNames) -> tuple[Labels, list[str]]:
    """The labels under approved names, and a line about each attack that has none."""
    verdicts = {label.key for label in labels.take(np.flatnonzero(is_marked)).distinct}
    # An analyst who confirms an alert gives it a name that came from the federation.
    names = _class_names(sharing, [name for name in model.classes if label_key(name) in verdicts])
    usual_benign = next((names[key] for key in by_key(sharing.benign) if key in names), BENIGN)
    rows = np.bincount(labels.index[labels.index >= 0], minlength=len(labels.distinct))
    shared: list[Label | None] = []
    lines = []
    for label, count in zip(labels.distinct, rows.tolist(), strict=True):
        if name := names.get(label_key(label.spelling)):
            shared.append(Label(label.is_attack, name))
        elif not label.is_attack:
            shared.append(Label(False, usual_benign))
        elif label.key in verdicts and may_mean_benign(label.spelling):  # Earlier releases took any text.
            shared.append(None)
            lines.append(f"The verdict {label.spelling!r} is unclear, and is not used. Mark its alerts again.")
        else:
            shared.append(Label(True, UNNAMED_ATTACK))
            lines.append(f"The class {label.spelling!r} ({count:,} rows) counts as {ATTACK!r}. {_advice(label)}")
    return labels.relabelled(shared), lines


def _advice(label: Label) -> str:
    if problem := name_problem(label.spelling):
        return f"It cannot be shared, as {problem}. Rename it under [classes] in site.toml"
    return "To share: site share --class"


def _unapproved_values(records: ApprovedRecords) -> list[str]:
    lines = []
    for column, rows in suggestions.word_columns(records).items():
        approved = approved_values(records, column, rows)
        if held := [word for word in suppression.countable(rows) if word not in approved]:
            lines.append(f"In {column!r}, these count as other: {listed(held)}. To share: site share --value")
    return lines
