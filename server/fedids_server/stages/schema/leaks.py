"""Columns that leak the label or only identify rows, told by what they hold, whatever they are called.

A column "marks" a row if the row is outside the column's commonest benign bin.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fedids.features.binning import CategoryColumn, NumberColumn, TokenColumn, value_hash
from fedids.records.labels.benign_words import USUAL_BENIGN
from fedids.records.labels.labels import label_key
from fedids_protocol.queries.schema import ColumnStat, CountFlagged
from fedids_server.engine.stage import Stage, ask
from fedids_server.stages.schema.candidate import Candidate
from fedids_server.stages.schema.classes import Classes
from fedids_server.stages.schema.columns import MIN_CELLS, NEARLY_ALL, Exclusion, is_serial, may_be_left_out

_LEAK_ERROR = 0.005  # A column that restates the label may still differ from it on this fraction of rows.
_COUNT_TOLERANCE = 0.05  # Sites do not count their rarest values, so counts may fall short by this fraction.
_MAX_LABEL_VALUES = 32
_MIN_ROWS_A_SIDE = MIN_CELLS // 2
_MIN_COLUMNS_TO_DROP_A_MEASUREMENT = 4
_MAX_SPAN_PER_ROW = 4  # In a narrower range, random whole numbers would repeat.
_MISSING_BIN = 0
# What a label's column holds on benign rows.
_UNSET = frozenset(map(value_hash, (*USUAL_BENIGN, "", "--", "---", "n", "f", "ok", "off", "clean", "safe")))
# A column is suspect if it marks at most the first fraction of benign rows, and at least the second of attacks.
_SUSPECT_MARKS = ((_LEAK_ERROR, 0.2), (0.05, 0.9))

# Fields of 16, 32 and 64 bits, with and without a sign, and the source ports that Linux and Windows choose.
_RANDOM_RANGES = ((0, 2**16), (0, 2**31), (0, 2**32), (0, 2**63), (0, 2**64), (32_768, 61_000), (49_152, 2**16))
_MIN_RANDOM_BINS = 20
_KS_CRITICAL_VALUE = 1.63  # Of the Kolmogorov-Smirnov test, at 1%.
_KS_SLACK = 0.02


@dataclass(frozen=True)
class Leaks:
    """The result of `find_leaks`.

    Attributes:
        left_out: The columns that must not be features.
        suspects: Columns that may be labels or true signs, and stay, with the fraction of attacks that each marks.
    """

    left_out: dict[str, Exclusion]
    suspects: dict[str, float]


def find_leaks(candidates: Sequence[Candidate], classes: Classes) -> Stage[Leaks]:
    """Check every column that no site vouches for. It takes one round if several flags may restate the label."""
    whole_columns = [each for each in candidates if not isinstance(each.column, TokenColumn)]
    checked = [each for each in whole_columns if may_be_left_out(each.stats)]
    left_out = _identifiers(checked, len(candidates))
    restating = _restating_label([each for each in candidates if each.name not in left_out])
    left_out |= {each.name: Exclusion.RESTATES_LABEL for each in checked if each.name in restating}
    if min(classes.benign_rows, classes.attack_rows) < _MIN_ROWS_A_SIDE:
        return Leaks(left_out, {})

    remaining = [each for each in checked if each.name not in left_out]
    suspects = {each.name: 1.0 for each in remaining if _separates(each)}  # The task may just be easy.
    remaining = [each for each in remaining if each.name not in suspects]

    flags = [each for each in remaining if _is_flag(each) and each.marked_benign <= _LEAK_ERROR]
    other_features_remain = len(flags) + len(left_out) < len(candidates)
    if other_features_remain and (yield from _mark_all_attacks(flags)):
        left_out |= {each.name: Exclusion.RESTATES_LABEL_WITH_OTHERS for each in flags}
    else:
        left_out |= {each.name: Exclusion.RESTATES_A_CLASS for each in flags if _is_named_after_a_class(each, classes)}

    remaining = [each for each in remaining if each.name not in left_out]
    suspects |= {each.name: each.marked_attacks for each in remaining if _is_suspect(each)}
    return Leaks(left_out, suspects)


def _identifiers(checked: Sequence[Candidate], column_count: int) -> dict[str, Exclusion]:
    row_numbers = {each.name: Exclusion.ROW_NUMBER for each in checked if _is_shuffled_row_number(each)}
    random = {each.name: Exclusion.RANDOM for each in checked if _is_random(each)}
    both = random | row_numbers
    return both if len(both) < column_count else row_numbers  # Otherwise this is all that the table measures.


def _is_shuffled_row_number(candidate: Candidate) -> bool:
    """Whole numbers that never repeat, although there is hardly room for that by chance."""
    is_dense = candidate.span < _MAX_SPAN_PER_ROW * candidate.stats[ColumnStat.PRESENT]
    return is_serial(candidate.stats) and bool(is_dense)


def _is_random(candidate: Candidate) -> bool:
    """Whether the numbers are uniform over one of `_RANDOM_RANGES`."""
    column = candidate.column
    if not isinstance(column, NumberColumn) or _has_fractions(candidate):
        return False
    has_a_value = np.ones(column.bins, bool)
    has_a_value[[_MISSING_BIN, column.bin_of(0)]] = False  # Exports put 0 in place of a missing number.
    # The ports of a scan are spread evenly too, so attacks count only if no other rows have the field.
    rows = (candidate.benign + candidate.unlabelled)[: column.bins] * has_a_value
    if not rows.any():
        rows = candidate.attacks[: column.bins] * has_a_value
    if rows.sum() < MIN_CELLS or np.count_nonzero(rows) < _MIN_RANDOM_BINS:
        return False
    observed_cdf = np.cumsum(rows)[1:-1] / rows.sum()  # At each bin edge.
    max_distance = _KS_SLACK + _KS_CRITICAL_VALUE / np.sqrt(rows.sum())
    uniform_cdfs = (np.interp(column.edges, (float(low), float(high)), (0, 1)) for low, high in _RANDOM_RANGES)
    return any(np.abs(observed_cdf - cdf).max() <= max_distance for cdf in uniform_cdfs)


def _restating_label(candidates: Sequence[Candidate]) -> list[str]:
    """Columns that alone tell benign rows from attacks.

    Where several measurements do so the task is just easy, and only the other columns are suspect.
    """
    perfect = [each for each in candidates if _separates(each)]
    if sum(map(_is_measurement, perfect)) > 1 or len(candidates) < _MIN_COLUMNS_TO_DROP_A_MEASUREMENT:
        perfect = [each for each in perfect if not _is_measurement(each)]
    if len(perfect) == len(candidates):
        return []
    return [each.name for each in perfect if not _names_protocols(each)]


def _separates(candidate: Candidate) -> bool:
    """Whether the bin alone tells benign rows from attacks, with next to no balanced error."""
    benign_rows = candidate.benign.sum()
    attack_rows = candidate.attacks.sum()
    fewer_rows = min(benign_rows, attack_rows)
    if fewer_rows < _MIN_ROWS_A_SIDE:
        return False
    overlaps = np.sort(np.minimum(candidate.benign / benign_rows, candidate.attacks / attack_rows))
    # A number that is cut at some value leaves one bin mixed, however exactly it gives the label.
    error_in_worst_bin = overlaps[-1] / 2
    error_elsewhere = overlaps[:-1].sum() / 2
    return bool(error_elsewhere <= _LEAK_ERROR / 5 and error_in_worst_bin <= max(_LEAK_ERROR, 2 / fewer_rows))


def _has_fractions(candidate: Candidate) -> bool:
    return bool(candidate.stats[ColumnStat.WHOLE] < candidate.stats[ColumnStat.NUMBER])


def _is_measurement(candidate: Candidate) -> bool:
    return _has_fractions(candidate) or candidate.labelled_values > _MAX_LABEL_VALUES or _names_protocols(candidate)


def _names_protocols(candidate: Candidate) -> bool:
    """On benign rows too. A column that is empty on those, and says `udp` on a flood, is a label."""
    stats = candidate.stats
    has_only_protocols = stats[ColumnStat.PROTOCOL] >= NEARLY_ALL * stats[ColumnStat.PRESENT]
    return bool(has_only_protocols) and not _is_unset_when_benign(candidate)


def _is_flag(candidate: Candidate) -> bool:
    """Whether it has the form of a label. Counts and measurements do not, even those that only attacks move."""
    if isinstance(candidate.column, CategoryColumn):
        return _is_unset_when_benign(candidate) and candidate.labelled_values <= _MAX_LABEL_VALUES
    stats = candidate.stats
    is_binary = stats[ColumnStat.ZERO] + stats[ColumnStat.ONE] == stats[ColumnStat.NUMBER]
    return bool(is_binary) and candidate.labelled_values == 2


def _is_unset_when_benign(candidate: Candidate) -> bool:
    column = candidate.column
    usual = candidate.commonest_benign_bin
    if isinstance(column, NumberColumn):
        return usual in (_MISSING_BIN, column.bin_of(0))
    return isinstance(column, CategoryColumn) and usual < len(column.hashes) and column.hashes[usual] in _UNSET


def _mark_all_attacks(flags: Sequence[Candidate]) -> Stage[bool]:
    """Each column's own counts cannot tell, since several may mark the same rows."""
    min_marked = 1 - 2 * _LEAK_ERROR
    if sum(each.marked_attacks for each in flags) < min_marked - _COUNT_TOLERANCE:
        return False
    columns = [each.column.replace(usual=each.commonest_benign_bin) for each in flags]
    total = yield from ask(CountFlagged(columns=columns))
    return total.flagged >= min_marked * total.attacks


def _is_named_after_a_class(flag: Candidate, classes: Classes) -> bool:
    """Such as `is_flood`, when it is set on as many rows as that class has."""
    marked_rows = flag.marked_attacks * flag.attacks.sum()
    for class_name, rows in zip(classes.names[1:], classes.rows[1:], strict=True):
        has_its_size = rows >= _MIN_ROWS_A_SIDE and abs(marked_rows - rows) <= _COUNT_TOLERANCE * rows
        if has_its_size and label_key(class_name) in label_key(flag.name):
            return True
    return False


def _is_suspect(candidate: Candidate) -> bool:
    has_few_whole_values = not _has_fractions(candidate) and candidate.labelled_values <= _MAX_LABEL_VALUES
    could_number_attacks = has_few_whole_values and _is_unset_when_benign(candidate)
    if not (_is_flag(candidate) or could_number_attacks):
        return False
    return any(
        candidate.marked_benign <= max_benign and candidate.marked_attacks >= min_attacks
        for max_benign, min_attacks in _SUSPECT_MARKS
    )
