"""A model's output for a batch of rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from fedids.model.thresholds import AlertThresholds
from fedids.types import BoolArray, Float64Array, IntArray

UNKNOWN = "unknown"  # The class of an alarm that only the anomaly members raise.
NO_ATTACK_CLASS = -1


@dataclass(frozen=True)
class Predictions:
    """A model's output. In every score, higher is more suspicious.

    Attributes:
        log_probs: (rows, classes) the fused log-probabilities. Class 0 is benign.
        log_odds: (rows,) of any attack against benign.
        anomaly: (rows,) the anomaly members' score.
        alert_thresholds: What turns the two scores into alarms.
    """

    log_probs: Float64Array
    log_odds: Float64Array
    anomaly: Float64Array
    alert_thresholds: AlertThresholds

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        """The parts' rows one after another, with the first part's thresholds."""
        return cls(
            log_probs=np.concatenate([part.log_probs for part in parts]),
            log_odds=np.concatenate([part.log_odds for part in parts]),
            anomaly=np.concatenate([part.anomaly for part in parts]),
            alert_thresholds=parts[0].alert_thresholds,
        )

    @property
    def alert_logit(self) -> Float64Array:
        """(rows,) both scores as one, in log-odds. See `AlertThresholds.alert_logit`."""
        return self.alert_thresholds.alert_logit(self.log_odds, self.anomaly)

    @cached_property
    def scores(self) -> Float64Array:
        """(rows,) the score that users see, from 0 to 1."""
        return self.alert_thresholds.scores(self.log_odds, self.anomaly)

    @cached_property
    def alerts(self) -> BoolArray:
        """(rows,) which rows pass the threshold."""
        return self.scores > self.alert_thresholds.threshold

    def take(self, rows: IntArray | BoolArray | slice) -> Self:
        """The predictions for these rows."""
        return type(self)(self.log_probs[rows], self.log_odds[rows], self.anomaly[rows], self.alert_thresholds)

    def attack_classes(self, rows: IntArray) -> IntArray:
        """These rows' likeliest class of attack, or `NO_ATTACK_CLASS` where the log-odds do not pass the threshold."""
        likeliest_attack = self.log_probs[rows, 1:].argmax(axis=1) + 1
        is_attack = self.log_odds[rows] > self.alert_thresholds.log_odds
        return np.where(is_attack, likeliest_attack, NO_ATTACK_CLASS)

    def to_frame(self, classes: list[str]) -> pd.DataFrame:
        """As `Model.score` returns them. `classes` are the model's."""
        likeliest = pa.array(classes).take(self.log_probs.argmax(axis=1))
        columns = {"prediction": pd.array(likeliest, "str"), "score": self.scores, "alert": self.alerts}
        return pd.DataFrame(columns, copy=False)
