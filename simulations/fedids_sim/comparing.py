"""`fedids compare`: several methods on the same splits. Each run is kept, so a second call goes on from there."""

import hashlib
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from fedids.errors import InputError, error_context
from fedids.evaluation.metrics import ClassificationMetrics, DetectionMetrics
from fedids.readers import discovery
from fedids.records import Choices
from fedids_client.data.splits import SiteRows
from fedids_client.dispatch import Site
from fedids_protocol.queries.begin import Begin
from fedids_protocol.settings import RECIPES, Settings, overlaid, validated
from fedids_report import comparison
from fedids_report.comparison import Measured
from fedids_server.ensemble.spec import check_recipe
from fedids_sim import code_hash
from fedids_sim.baselines import BASELINES, Pool
from fedids_sim.local_schema import discover_together
from fedids_sim.runtime.federation import federate, site_workers
from fedids_sim.splits.partitions import Partition
from fedids_sim.splits.sites import Splits

_PLAIN_NETWORK = {"members": {"mlp": {}}, "fusion": "soft-vote", "balancing": "weights"}
NETWORKS = {name: _PLAIN_NETWORK | {"recipe": name, "strategy": name} for name in ("fedavg", "fedprox")}
USUAL_METHODS = ("default", "fedavg", "alone", "pooled-xgboost")


@dataclass(frozen=True)
class Study:
    files: Sequence[Path]
    methods: Sequence[str] = USUAL_METHODS
    partitions: Sequence[str] = ()  # Without any, each file is a site.
    sites: int | None = None
    seeds: int = 3
    folds: int | None = None  # In place of seeds.
    test_share: float = 0.3
    test_file: Path | None = None
    binary: bool = False


def compare(
    study: Study,
    out: Path,
    choices: Choices | None = None,
    settings_file: Path | None = None,
    changes: dict[str, Any] | None = None,
    tell: Callable[[str], None] = lambda line: None,
) -> list[Measured]:
    """The file's settings, and then `changes`, apply to every recipe and network."""
    choices = choices or Choices()
    methods = {method: _settings(method, settings_file, changes or {}) for method in study.methods}
    names = [method if settings is None else settings.recipe for method, settings in methods.items()]
    if len(set(names)) < len(names):
        raise InputError("two methods have the same name; rename a recipe's file")
    partitions = {text: Partition.parse(text) for text in study.partitions or ["iid"] * bool(study.sites)}
    data = (_data_hash(study, choices), replace(study, files=(), methods=(), partitions=(), seeds=0, test_file=None))
    code = {name: code_hash.of(settings) for name, settings in zip(names, methods.values(), strict=True)}
    runs = []
    for text, partition in partitions.items() or [("one file a site", None)]:
        splits = Splits(study.files, choices, study.sites, partition, study.test_file, binary=study.binary)
        for repeat in range(study.folds or study.seeds):
            sites = cache(partial(splits.sites, repeat, study.test_share, study.folds))
            for name, settings in zip(names, methods.values(), strict=True):
                seeded = settings and settings.model_copy(update={"seed": (settings.seed + repeat) % 2**32})
                key = hashlib.sha256(repr((data, text, repeat, name, seeded, code[name])).encode()).hexdigest()
                file = (
                    out
                    / "runs"
                    / f"{re.sub(r'[^a-z0-9]+', '-', f'{name} {text}'.lower())[:80]}-{repeat}-{key[:12]}.json"
                )
                if not (run := Measured.read(file)):
                    tell(f"{name}, {text}, {'fold' if study.folds else 'seed'} {repeat}")
                    with error_context(name):
                        figures = _measure(name, seeded, sites(), repeat)
                    is_recipe = settings is not None and name not in NETWORKS
                    run = Measured(method=name, partition=text, repeat=repeat, is_recipe=is_recipe, figures=figures)
                    run.write(file)
                runs.append(run)
    comparison.save(out, runs)
    return runs


def pool_of(sites: list[Site], seed: int) -> Pool:
    begin = Begin(
        global_schema=discover_together([(site.records, site.is_test) for site in sites]).global_schema,
        settings=Settings(seed=seed),
    )
    return Pool.of([(site, SiteRows(site.name, site.records, site.is_test, begin)) for site in sites])


def _settings(method: str, file: Path | None, changes: dict[str, Any]) -> Settings | None:
    """None for a baseline that the federation does not train."""
    if method in BASELINES:
        return None
    if method not in (*NETWORKS, *RECIPES) and not method.casefold().endswith(".toml"):
        known = ", ".join([*RECIPES, *NETWORKS, *BASELINES])
        raise InputError(f"there is no method {method!r}; choose a recipe's TOML file, or from {known}")
    base = validated(Settings, NETWORKS[method]) if method in NETWORKS else Settings.from_recipe(method)
    settings = validated(Settings, overlaid(base.overridden(file, recipe=base.recipe).model_dump(), changes))
    check_recipe(settings)
    return settings


def _measure(name: str, settings: Settings | None, sites: list[Site], seed: int) -> dict[str, float | None]:
    if not any(site.is_test.any() for site in sites) or not any(site.records.labels.distinct for site in sites):
        raise InputError("a comparison needs labelled rows to test on")
    fresh = [Site(site.name, site.records, site.is_test) for site in sites]
    pool, start = None if settings else pool_of(fresh, seed), time.perf_counter()
    found: list[ClassificationMetrics | None] = []
    alerts = None  # A baseline has no alarm threshold.
    if settings:
        evaluation = federate(fresh, settings)[1].evaluation
        found, alerts = [evaluation.fused], evaluation.alerts
    elif pool:
        with site_workers():
            found = BASELINES[name](pool)
    each = [_figures(figures, alerts) for figures in found if figures]
    means = {key: [one[key] for one in each if one[key] is not None] for key in each[0]}
    seconds = {"seconds": time.perf_counter() - start}
    return {key: float(np.mean(values)) if values else None for key, values in means.items()} | seconds


def _figures(found: ClassificationMetrics, alerts: DetectionMetrics | None) -> dict[str, Any]:
    return found.model_dump(include={"macro_f1", "accuracy", "mcc", "caught_at_1_percent"}) | {
        "caught": found.detection.caught_rate,
        "false_alarms": found.detection.false_alarm_rate,
        "caught_at_threshold": alerts.caught_rate if alerts else None,
        "false_alarms_at_threshold": alerts.false_alarm_rate if alerts else None,
    }


def _data_hash(study: Study, choices: Choices) -> str:
    """Of the data itself, so that a changed file is measured afresh and a moved one is not."""
    digest = hashlib.sha256(repr(replace(choices, incidents=None, alerts=())).encode())
    for path in filter(None, (*study.files, study.test_file, choices.incidents, *choices.alerts)):
        for file in discovery.files_in(path) if path.is_dir() else [path]:
            with error_context(file), file.open("rb") as content:
                digest.update(hashlib.file_digest(content, "sha256").digest())
        # A folder is one site, and the same files given singly are several.
        digest.update(b"test" if path == study.test_file else b"end")
    return digest.hexdigest()
