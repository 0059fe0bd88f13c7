"""The methods of a comparison: find one by its name, and measure it on one split."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from fedids.errors import InputError
from fedids.evaluation.metrics import ClassificationMetrics, DetectionMetrics
from fedids_client.dispatch import Site
from fedids_protocol.settings import RECIPES, Settings, overlaid
from fedids_protocol.toml_files import validated
from fedids_server.ensemble.spec import check_recipe
from fedids_sim.baselines.methods import BASELINES
from fedids_sim.baselines.pool import Pool
from fedids_sim.runtime.federation import federate, site_workers

Measures = dict[str, float | None]  # By the names in `fedids_report.comparison.MEASURES`.

# The baselines that the federation itself trains: a single MLP, under each of these strategies.
_PLAIN_MLP = {"members": {"mlp": {}}, "fusion": "soft-vote", "balancing": "weights"}
_NETWORK_BASELINES = {name: _PLAIN_MLP | {"recipe": name, "strategy": name} for name in ("fedavg", "fedprox")}
_SEEDS = 2**32


@dataclass(frozen=True)
class Method:
    """A recipe or a baseline.

    Attributes:
        name: As the table shows it.
        settings: What the federation trains with. None for a method in `BASELINES`, which works on the pooled rows.
    """

    name: str
    settings: Settings | None

    @classmethod
    def find(cls, name: str, settings_file: Path | None, overrides: dict[str, Any]) -> Self:
        """Look a method up.

        Args:
            name: A baseline's, a recipe's, or the path of a recipe's TOML file.
            settings_file: Further settings, for a method that the federation trains.
            overrides: Yet further settings, shaped like that file. They are applied last.

        Raises:
            InputError: If there is no such method, or the settings cannot be used.
        """
        if name in BASELINES:
            return cls(name, None)
        if name in _NETWORK_BASELINES:
            base = validated(Settings, _NETWORK_BASELINES[name])
        elif name in RECIPES or name.casefold().endswith(".toml"):
            base = Settings.from_recipe(name)
        else:
            known = ", ".join([*RECIPES, *_NETWORK_BASELINES, *BASELINES])
            raise InputError(f"there is no method {name!r}; choose a recipe's TOML file, or from {known}")
        from_file = base.overridden(settings_file, recipe=base.recipe)
        settings = validated(Settings, overlaid(from_file.model_dump(), overrides))
        check_recipe(settings)
        return cls(settings.recipe, settings)

    @property
    def is_recipe(self) -> bool:
        return self.settings is not None and self.name not in _NETWORK_BASELINES

    def settings_for(self, repeat: int) -> Settings | None:
        """The settings, with a different seed for each repeat."""
        if self.settings is None:
            return None
        return self.settings.replace(seed=(self.settings.seed + repeat) % _SEEDS)

    def measure(self, sites: Sequence[Site], repeat: int) -> Measures:
        """Train on these sites, and measure on their test rows. The sites are left as they were.

        Raises:
            InputError: If they have no labelled test rows.
        """
        has_test_rows = any(site.is_test.any() for site in sites)
        if not has_test_rows or not any(site.records.labels.distinct for site in sites):
            raise InputError("a comparison needs labelled rows to test on")
        fresh_sites = [Site(site.name, site.records, site.is_test) for site in sites]
        if settings := self.settings_for(repeat):
            return _measure_federation(fresh_sites, settings)
        return _measure_baseline(self.name, Pool.from_untrained(fresh_sites, seed=repeat))


def _measure_federation(sites: list[Site], settings: Settings) -> Measures:
    start_s = time.perf_counter()
    evaluation = federate(sites, settings).results.evaluation
    return _measures(evaluation.fused, evaluation.alerts) | {"seconds": time.perf_counter() - start_s}


def _measure_baseline(name: str, pool: Pool) -> Measures:
    """Where a baseline trains a model at each site, each measure is the mean over those models."""
    start_s = time.perf_counter()
    with site_workers():  # For its limit of one thread, so that the times compare.
        figures = BASELINES[name](pool)
    seconds = time.perf_counter() - start_s
    by_model = [_measures(each, at_threshold=None) for each in figures if each]
    means = {measure: _mean([model[measure] for model in by_model]) for measure in by_model[0]}
    return means | {"seconds": seconds}


def _mean(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None


def _measures(figures: ClassificationMetrics, at_threshold: DetectionMetrics | None) -> Measures:
    """`at_threshold` is None for a model that has no alarm threshold."""
    return {
        "macro_f1": figures.macro_f1,
        "accuracy": figures.accuracy,
        "mcc": figures.mcc,
        "caught_at_1_percent": figures.caught_at_1_percent,
        "caught": figures.detection.caught_rate,
        "false_alarms": figures.detection.false_alarm_rate,
        "caught_at_threshold": at_threshold.caught_rate if at_threshold else None,
        "false_alarms_at_threshold": at_threshold.false_alarm_rate if at_threshold else None,
    }
