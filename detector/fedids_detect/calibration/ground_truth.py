"""What is known of each replayed record: from its label, from quiet periods, and from analysts' verdicts."""

import math
from collections.abc import Sequence
from contextlib import closing
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fedids.errors import InputError, error_context
from fedids.parsing import times
from fedids.records.labels.class_names import BENIGN
from fedids.types import IntArray
from fedids_detect.alerts import verdicts
from fedids_detect.calibration.periods import Period
from fedids_detect.scoring import ScoredBatch
from fedids_detect.state import samples
from fedids_detect.state.store import Store


class Truth(IntEnum):
    """What is known of a record. The values are the signs of class numbers."""

    UNLABELLED = -1
    BENIGN = 0
    ATTACK = 1


class _QuietPeriod(NamedTuple):
    from_s: float
    to_s: float


class GroundTruth:
    """A verdict overrides a label, and a quiet period applies only to records that have neither."""

    def __init__(self, quiet: Sequence[str], state: Path | None) -> None:
        """Parse the values of `--quiet`, and read the verdicts from a detector's state folder, if there is one."""
        self._quiet = [_parse_quiet_period(text) for text in quiet]
        self._has_state = state is not None
        self._verdicts = _verdicts_by_record_key(state) if state else {}
        self._records_with_verdicts = 0

    def label(self, scored: ScoredBatch, classes: IntArray) -> NDArray[np.int8]:
        """Each record's `Truth`, given its class number from the logs. Both have the shape (records,)."""
        truth: NDArray[np.int8] = np.sign(classes).astype(np.int8)
        for period in self._quiet:
            is_quiet = (scored.times_s >= period.from_s) & (scored.times_s <= period.to_s)
            truth[is_quiet & (truth == Truth.UNLABELLED)] = Truth.BENIGN

        keys = samples.record_keys(scored.inputs) if self._verdicts else None
        if keys is not None:
            for row, key in enumerate(keys.tolist()):
                if key in self._verdicts:
                    truth[row] = self._verdicts[key]
                    self._records_with_verdicts += 1
        return truth

    def notes(self) -> list[str]:
        """How many records the verdicts have labelled, for a user who gave a state folder."""
        if not self._has_state:
            return []
        note = f"Verdicts label {self._records_with_verdicts:,} of these records."
        if not self._records_with_verdicts:
            note += " They are found by host and time."
        return [note]

    def quiet_within(self, covered: Sequence[Period]) -> tuple[tuple[float, float], ...]:
        """The quiet periods, in Unix times, as far as the logs cover them.

        So `all` does not vouch for later traffic, nor for logs that the replay lacked.
        """
        overlaps = []
        for quiet in self._quiet:
            for period in covered:
                from_s = max(quiet.from_s, period.from_s)
                to_s = min(quiet.to_s, period.to_s)
                if from_s <= to_s:
                    overlaps.append((from_s, to_s))
        return tuple(overlaps)


def _verdicts_by_record_key(state: Path) -> dict[int, Truth]:
    truths: dict[int, Truth] = {}
    with closing(Store.existing(state, read_only=True)) as store:
        for labelled in verdicts.labelled_records(store):
            keys = samples.record_keys(samples.as_inputs(labelled.table))
            if keys is not None:
                truth = Truth.BENIGN if labelled.verdict == BENIGN else Truth.ATTACK
                truths |= dict.fromkeys(keys.tolist(), truth)
    return truths


def _parse_quiet_period(text: str) -> _QuietPeriod:
    if text.strip().casefold() == "all":
        return _QuietPeriod(-math.inf, math.inf)
    start, dots, end = text.partition("..")
    with error_context(f"--quiet {text}"):
        from_s = _parse_time(start, "from", as_end=False)
        to_s = _parse_time(end if dots else start, "to", as_end=True)
        if not from_s < to_s:  # Also where one of them is missing, and so NaN.
            raise InputError("write a day, FROM..TO or all, such as 2024-01-29..2024-01-31")
    return _QuietPeriod(from_s, to_s)


def _parse_time(text: str, name: str, *, as_end: bool) -> float:
    (time_s,) = times.parse_user_times(pa.chunked_array([[text.strip()]]), name, as_end=as_end)
    return float(time_s)
