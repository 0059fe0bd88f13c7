"""Columns that give the label away or only identify rows, told by what they do and whatever they are called."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fedids.features.binning import CategoryColumn, Column, NumberColumn, TokenColumn, value_hash
from fedids.records.labels.labels import USUAL_BENIGN, label_key
from fedids.types import Array
from fedids_protocol.queries.schema import ColumnStat, CountFlagged
from fedids_server.engine.stage import Stage, ask
from fedids_server.stages.schema.classes import Classes
from fedids_server.stages.schema.columns import ENOUGH_TO_JUDGE, ROW_NUMBER, is_open_to_doubt, is_serial

RESTATES = "restates the label"
RESTATE_TOGETHER = "restates the label, together with other columns"
RESTATES_A_CLASS = "restates one class"
RANDOM = "an identifier: random numbers, like checksums or source ports"

_LEAK_ERROR = 0.005
_FEW_VALUES = 32
_FEWEST_BINS = 20
_FEWEST_ROWS = ENOUGH_TO_JUDGE // 2
_UNSET = frozenset(map(value_hash, (*USUAL_BENIGN, "", "--", "---", "n", "f", "ok", "off", "clean", "safe")))
# Fields of 16, 32 and 64 bits, with and without a sign, and the source ports that Linux and Windows choose.
_RANDOM_RANGES = ((0, 2**16), (0, 2**31), (0, 2**32), (0, 2**63), (0, 2**64), (32_768, 61_000), (49_152, 2**16))


@dataclass(frozen=True)
class Candidate:
    """A column that would be a feature, and the sums about it."""

    column: Column
    stats: Array
    counts: Array  # Rows by code: benign ones, attacks, and unlabelled ones.
    span: float = np.inf  # From its lowest number to its highest.

    @property
    def values(self) -> int:
        return int(np.count_nonzero(self.counts[:2].sum(axis=0)))

    @property
    def usual(self) -> int:
        return int(self.counts[0].argmax())

    def unusual_shares(self) -> Array:
        """Of the benign rows and of the attacks, those that do not have the commonest benign value."""
        rows = self.counts[:2].sum(axis=1)
        return np.asarray((rows - self.counts[:2, self.usual]) / np.maximum(rows, 1))


@dataclass(frozen=True)
class Leaks:
    left_out: dict[str, str]  # Column: reason.
    suspects: dict[str, float]  # Columns that may be labels or true signs, with the share of attacks that each marks.


def find_leaks(candidates: Sequence[Candidate], classes: Classes) -> Stage[Leaks]:
    whole_columns = [each for each in candidates if not isinstance(each.column, TokenColumn)]
    doubted = [each for each in whole_columns if is_open_to_doubt(each.stats)]
    left_out = {each.column.name: ROW_NUMBER for each in doubted if _numbers_shuffled_rows(each)}
    random = [each.column.name for each in doubted if _is_random(each)]
    if len({*random, *left_out}) < len(candidates):  # Otherwise this is all that the table measures.
        left_out = dict.fromkeys(random, RANDOM) | left_out

    restating = _restating([each for each in candidates if each.column.name not in left_out])
    left_out |= {each.column.name: RESTATES for each in doubted if each.column.name in restating}
    if min(classes.rows[0], sum(classes.rows[1:])) < _FEWEST_ROWS:
        return Leaks(left_out, {})

    used = [each for each in doubted if each.column.name not in left_out]
    suspects = {each.column.name: 1.0 for each in used if _separates(each.counts[:2])}  # The task may just be easy.
    rest = [each for each in used if each.column.name not in suspects]
    flags = [each for each in rest if _is_flag(each) and each.unusual_shares()[0] <= _LEAK_ERROR]
    if len(flags) + len(left_out) < len(candidates) and (yield from _mark_all_attacks(flags)):
        left_out |= {each.column.name: RESTATE_TOGETHER for each in flags}
    else:
        left_out |= {each.column.name: RESTATES_A_CLASS for each in flags if _is_named_after_its_class(each, classes)}
    for each in rest:
        if each.column.name not in left_out and _is_suspect(each):
            suspects[each.column.name] = float(each.unusual_shares()[1])
    return Leaks(left_out, suspects)


def _numbers_shuffled_rows(candidate: Candidate) -> bool:
    """Whole numbers that never repeat, although there is hardly room for that by chance."""
    return is_serial(candidate.stats) and bool(candidate.span < 4 * candidate.stats[ColumnStat.PRESENT])


def _is_random(candidate: Candidate) -> bool:
    """Judged without the attacks, if other rows have the field. The ports of a scan are spread evenly too."""
    column, stats = candidate.column, candidate.stats
    if not isinstance(column, NumberColumn) or stats[ColumnStat.WHOLE] < stats[ColumnStat.NUMBER]:
        return False
    counts = candidate.counts[:, : column.bins].copy()
    counts[:, [0, column.bin_of(0)]] = 0  # Gaps, and the 0 that exports put in their place.
    rows = counts[0] + counts[2] if counts[[0, 2]].any() else counts[1]
    if rows.sum() < ENOUGH_TO_JUDGE or np.count_nonzero(rows) < _FEWEST_BINS:
        return False
    share_below = np.cumsum(rows)[1:-1] / rows.sum()
    allowed = 0.02 + 1.63 / np.sqrt(rows.sum())  # Kolmogorov and Smirnov's test, at 1%.
    evenly = (np.interp(column.edges, (float(low), float(high)), (0, 1)) for low, high in _RANDOM_RANGES)
    return any(np.abs(share_below - expected).max() <= allowed for expected in evenly)


def _restating(candidates: Sequence[Candidate]) -> list[str]:
    """Columns that alone tell benign rows from attacks.

    Where several measurements do so the task is just easy, and only the other columns are suspect.
    """
    perfect = [each for each in candidates if _separates(each.counts[:2])]
    if sum(map(_is_measurement, perfect)) > 1 or len(candidates) < 4:
        perfect = [each for each in perfect if not _is_measurement(each)]
    if len(perfect) == len(candidates):
        return []
    return [each.column.name for each in perfect if not _names_protocols(each)]


def _is_measurement(candidate: Candidate) -> bool:
    has_fractions = candidate.stats[ColumnStat.WHOLE] < candidate.stats[ColumnStat.NUMBER]
    return bool(has_fractions) or candidate.values > _FEW_VALUES or _names_protocols(candidate)


def _names_protocols(candidate: Candidate) -> bool:
    """On benign rows too. A column that is empty on those, and says `udp` on a flood, is a label."""
    stats = candidate.stats
    return bool(stats[ColumnStat.PROTOCOL] >= 0.99 * stats[ColumnStat.PRESENT]) and not _is_unset_when_benign(candidate)


def _separates(counts: Array) -> bool:
    rows = counts.sum(axis=1, keepdims=True)
    if rows.min() < _FEWEST_ROWS:
        return False
    mixed = np.sort((counts / rows).min(axis=0))
    # A number cut at some value leaves one bin mixed, however exactly it gives the label.
    return bool(mixed[:-1].sum() / 2 <= _LEAK_ERROR / 5 and mixed[-1] / 2 <= max(_LEAK_ERROR, 2 / rows.min()))


def _is_flag(candidate: Candidate) -> bool:
    """Whether it has the form of a label. Counts and measurements do not, even those that only attacks move."""
    if isinstance(candidate.column, CategoryColumn):
        return _is_unset_when_benign(candidate) and candidate.values <= _FEW_VALUES
    stats = candidate.stats
    return bool(stats[ColumnStat.ZERO] + stats[ColumnStat.ONE] == stats[ColumnStat.NUMBER]) and candidate.values == 2


def _is_unset_when_benign(candidate: Candidate) -> bool:
    column = candidate.column
    if isinstance(column, NumberColumn):
        return candidate.usual in (0, column.bin_of(0))
    hashes = column.hashes if isinstance(column, CategoryColumn) else []
    return candidate.usual < len(hashes) and hashes[candidate.usual] in _UNSET


def _mark_all_attacks(flags: Sequence[Candidate]) -> Stage[bool]:
    """Each column's own counts cannot tell, since several may mark the same rows."""
    enough = 1 - 2 * _LEAK_ERROR
    if sum(each.unusual_shares()[1] for each in flags) < enough - 0.05:  # Sites do not count their rarest values.
        return False
    columns = [each.column.model_copy(update={"usual": each.usual}) for each in flags]
    ((flagged, attacks),) = yield from ask(CountFlagged(columns=columns))
    return bool(flagged >= enough * attacks)


def _is_named_after_its_class(flag: Candidate, classes: Classes) -> bool:
    """Such as `is_flood`, when it is set on as many rows as that class has."""
    flagged, name = flag.unusual_shares()[1] * flag.counts[1].sum(), label_key(flag.column.name)
    return any(
        label_key(class_name) in name and rows >= _FEWEST_ROWS and abs(flagged - rows) <= 0.05 * rows
        for class_name, rows in zip(classes.names[1:], classes.rows[1:], strict=True)
    )


def _is_suspect(candidate: Candidate) -> bool:
    benign, attacks = candidate.unusual_shares()
    is_whole = candidate.stats[ColumnStat.WHOLE] == candidate.stats[ColumnStat.NUMBER]
    could_number_attacks = is_whole and candidate.values <= _FEW_VALUES and _is_unset_when_benign(candidate)
    if not (_is_flag(candidate) or could_number_attacks):
        return False
    return bool((benign <= _LEAK_ERROR and attacks >= 0.2) or (benign <= 0.05 and attacks >= 0.9))
