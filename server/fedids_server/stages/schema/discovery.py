"""Stage 1: one feature space and one list of classes for all sites."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from fedids.errors import InputError, listed
from fedids.features.binning import BINS, CategoryColumn, Column, NumberColumn, TokenColumn
from fedids.features.input_spec import InputSpec
from fedids.features.schema import FeatureSchema
from fedids.features.versions import FIRST_VERSION, newest_version
from fedids.types import Array, Strict
from fedids_protocol.queries import schema as questions
from fedids_protocol.queries.schema import ColumnStat, GlobalSchema, NameKind
from fedids_protocol.settings import WEIGHT_POWER
from fedids_server.engine.stage import Stage, ask, gather, together
from fedids_server.stages.schema import columns
from fedids_server.stages.schema.classes import Classes, merge_classes
from fedids_server.stages.schema.leaks import Candidate, find_leaks
from fedids_server.stages.schema.quantiles import COARSE_EDGES, Histogram

_REFINEMENTS = 3
_USUAL_NAMES = 600
_WORDS_A_COLUMN = 32


class DiscoveredSchema(Strict):
    input_spec: Annotated[InputSpec, Field(alias="view")]
    global_schema: Annotated[GlobalSchema, Field(alias="plan")]
    left_out: dict[str, str]  # Column: reason.
    folded: list[str]
    withdrawn: list[str] = Field(default_factory=list)  # Classes of the last model that a site has taken back.
    partly_approved: list[str] = Field(default_factory=list)  # Columns that are used without some common values.
    suspects: dict[str, float] = Field(default_factory=dict)  # As in `Leaks`.

    def notes(self) -> list[str]:
        notes = []
        if self.folded:
            notes.append(f"Too few distinct rows for a class of their own, so called attack: {listed(self.folded)}.")
        if self.suspects:
            marked = ", ".join(f"{name!r} ({share:.0%})" for name, share in list(self.suspects.items())[:8])
            notes.append(
                f"These columns mark many attacks and hardly any benign row: {marked}."
                " If one is a label and no measurement, leave it out with --drop."
            )
        if self.partly_approved:
            notes.append(
                f"Values that are not approved for sharing count as other in: {listed(self.partly_approved)}."
                " A site approves them with fedids site share, and a simulation with --keep."
            )
        if not self.global_schema.is_supervised:
            notes.append(
                "Without labelled attacks and benign rows, this is an anomaly detector: it takes its training rows"
                " as normal, and calls what is unlike them unknown."
            )
        return notes


@dataclass(frozen=True)
class Names:
    input_spec: InputSpec
    columns: list[str]
    labels: list[str]
    withdrawn: list[str]


def discover_schema(scaling: str = "rank", feature_version: int | None = None) -> Stage[DiscoveredSchema]:
    names = yield from list_names(feature_version or newest_version())
    profile, sites_with_hosts = yield from ask(questions.ProfileColumns(columns=names.columns))
    stats = dict(zip(names.columns, profile, strict=True))
    kinds = {name: columns.kind_or_reason(stats[name]) for name in names.columns}
    numbers, categories, texts = ([n for n in kinds if kinds[n] == kind] for kind in ("number", "category", "text"))
    left_out = {name: reason for name, reason in kinds.items() if name not in (*numbers, *categories, *texts)}

    telling = [name for name in (*numbers, *categories, *texts) if not columns.is_serial(stats[name])] or numbers
    (classes, unlabelled, histograms), values, words = yield from together(
        _classes_and_histograms(names.labels, telling, numbers),
        _commonest(categories, sum(int(stats[name][ColumnStat.COMMON_VALUES]) for name in categories), as_words=False),
        _commonest(texts, 2 * BINS * len(texts), as_words=True),
    )
    made: list[Column] = [NumberColumn(name=name, edges=histograms[name].grid()) for name in numbers]
    made += [CategoryColumn(name=name, hashes=values[name][: BINS - 1]) for name in categories]
    for name in texts:
        made += [
            TokenColumn(name=f"{name} word {at}", text=name, hash=word)
            for at, word in enumerate(words[name][:_WORDS_A_COLUMN], 1)
        ]
    left_out |= {name: "no common words" for name in texts if not words[name]}
    draft = FeatureSchema(columns=sorted(made, key=lambda column: column.name))
    (bin_counts,) = yield from ask(questions.CountBins(feature_schema=draft))

    counts = dict(zip(draft.names, bin_counts, strict=True))
    candidates = []
    for column in draft.columns:
        name, own_stats = column.name, stats[column.source]
        if np.count_nonzero(counts[name].sum(axis=0)) < 2:
            left_out[name] = columns.why_constant(own_stats)
        else:
            span = histograms[name].span() if name in histograms else np.inf
            candidates.append(Candidate(column, own_stats, counts[name], span))
    leaks = yield from find_leaks(candidates, classes)
    left_out |= leaks.left_out

    global_schema = GlobalSchema(
        feature_schema=FeatureSchema(
            columns=[_finished(c, counts[c.name], scaling) for c in draft.columns if c.name not in left_out]
        ),
        classes=classes.names,
        class_of=classes.class_of,
        class_rows=classes.rows,
        has_history=bool(sites_with_hosts[0]),
        history_summaries=names.input_spec.features.history_summaries,
        unlabelled_rows=unlabelled,
    )
    return DiscoveredSchema(
        input_spec=names.input_spec,
        global_schema=global_schema,
        left_out=dict(sorted(left_out.items())),
        folded=classes.folded,
        withdrawn=names.withdrawn,
        partly_approved=[name for name in categories if stats[name][ColumnStat.UNAPPROVED] and name not in left_out],
        suspects=leaks.suspects,
    )


def list_names(feature_version: int = FIRST_VERSION) -> Stage[Names]:
    items = yield from gather(
        lambda iblt: questions.ListNames(iblt=iblt, feature_version=feature_version), _USUAL_NAMES, questions.NAME_BYTES
    )
    holders = {item.decode(errors="replace"): count for item, count in items.items()}
    sites = sum(count for name, count in holders.items() if name[:1] == NameKind.INPUT)
    labels = [name for name in holders if name[:1] in (NameKind.BENIGN, NameKind.ATTACK)]
    withdrawn = [name for name in holders if name[:1] == NameKind.WITHDRAWN]
    common_to_all = [name for name in holders if name not in (*labels, *withdrawn)]
    if disputed := [name[1:] for name in common_to_all if holders[name] != sites]:
        raise InputError(f"the sites' columns differ: not all have {listed(disputed)}")
    about = {name[:1]: name[1:] for name in holders}
    input_spec = InputSpec.model_validate(
        {"kind": about.get(NameKind.INPUT), "time": about.get(NameKind.TIME), "entity": about.get(NameKind.ENTITY)}
    ).at_version(feature_version)
    column_names = [name[1:] for name in holders if name[:1] == NameKind.COLUMN]
    return Names(input_spec, column_names, labels, [name[1:] for name in withdrawn])


def _classes_and_histograms(
    labels: list[str], telling: list[str], numbers: list[str]
) -> Stage[tuple[Classes, int, dict[str, Histogram]]]:
    (counts, unlabelled), histograms = yield from together(
        ask(questions.CountClasses(labels=labels, columns=telling)),
        _histograms(dict.fromkeys(numbers, COARSE_EDGES), {}),
    )
    classes = merge_classes(labels, counts)
    sample_weight = questions.row_weights(classes.rows, WEIGHT_POWER)
    for _ in range(_REFINEMENTS):
        edges = {name: histogram.refined() for name, histogram in histograms.items()}
        histograms = yield from _histograms(
            edges, {label: float(sample_weight[at]) for label, at in classes.class_of.items()}
        )
    return classes, int(unlabelled[0]), histograms


def _histograms(edges: dict[str, Array], row_weights: dict[str, float]) -> Stage[dict[str, Histogram]]:
    totals = yield from ask(questions.Histograms(edges=edges, row_weights=row_weights))
    rows, weights = (
        np.split(total, np.cumsum([len(each) + 1 for each in edges.values()], dtype=int)) for total in totals
    )
    return {name: Histogram(edges[name], rows[at], weights[at]) for at, name in enumerate(edges)}


def _commonest(names: list[str], listed_values: int, *, as_words: bool) -> Stage[dict[str, list[int]]]:
    """The hashes of each column's values or words, the commonest first."""
    if not names:
        return {}
    items = yield from gather(
        lambda iblt: questions.ListValues(columns=names, as_words=as_words, iblt=iblt),
        min(listed_values, 2 * BINS * len(names)),
        questions.VALUE_BYTES,
    )
    hashes = {
        name: [int.from_bytes(item[2:]) for item in items if int.from_bytes(item[:2]) == position]
        for position, name in enumerate(names)
    }
    counts = yield from ask(questions.CountValues(hashes=hashes, as_words=as_words))
    orders = (np.argsort(-rows, kind="stable") for rows in counts)
    return {name: [hashes[name][at] for at in order] for name, order in zip(names, orders, strict=True)}


def _finished(column: Column, counts: Array, scaling: str) -> Column:
    """With its usual code, and its scale for the networks."""
    benign, rows = counts[0] if counts[0].any() else counts[2], counts.sum(axis=0)
    if not isinstance(column, NumberColumn):
        return column.model_copy(update={"usual": int(benign.argmax())})
    column = NumberColumn(name=column.name, edges=column.edges, by_rank=scaling == "rank")
    values = column.unscaled()
    centre = np.average(values, weights=rows)
    spread = np.sqrt(np.average((values - centre) ** 2, weights=rows))
    if scaling == "rank":  # Where nearly all rows share one value, the spread alone would blow the rest up.
        spread = max(spread, (len(column.edges) + 1) / 6)
    elif scaling == "min-max":
        centre, spread = values[rows > 0].min(), np.ptp(values[rows > 0])
    usual = int(np.searchsorted(np.cumsum(benign), benign.sum() / 2))
    return column.model_copy(update={"centre": float(centre), "spread": float(spread) or 1.0, "usual": usual})
