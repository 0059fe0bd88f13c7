"""Run a measurement once for each job, and store its results."""

import json
import multiprocessing
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

from benchmarks.support.paths import RUNS

SEEDS = (0, 1, 2)

Job = tuple[Any, ...]  # The arguments of one call of a measurement.
Result = TypeVar("Result")


def stored_runs(
    name: str, measure: Callable[..., Result], jobs: Iterable[Job], *, parallel: bool = True
) -> dict[Job, Result]:
    """Give `measure(*job)` for each job, and call it only where no result is stored yet.

    Args:
        name: The folder for the results, under `RUNS`.
        measure: A function at the top of a module. Its result must survive JSON.
        jobs: Their arguments name the results' files.
        parallel: Use every core. Measurements of time must not.
    """
    folder = RUNS / name
    folder.mkdir(parents=True, exist_ok=True)
    files = {job: folder / _file_name(job) for job in jobs}
    missing = [(measure, job, file) for job, file in files.items() if not file.exists()]
    if missing:
        processes = os.cpu_count() if parallel else 1
        # A fresh process for each job, so that no job's memory counts against the next.
        with multiprocessing.get_context("spawn").Pool(processes, maxtasksperchild=1) as pool:
            pool.starmap(_measure_and_store, missing, chunksize=1)
    return {job: json.loads(file.read_text()) for job, file in files.items()}


def stored_run(name: str, measure: Callable[..., Result], *arguments: object) -> Result:
    """Give the result of a single job, which has the machine to itself."""
    return stored_runs(name, measure, [arguments], parallel=False)[arguments]


def _file_name(job: Job) -> str:
    return ("-".join(map(str, job)) or "run") + ".json"


def _measure_and_store(measure: Callable[..., object], job: Job, file: Path) -> None:
    file.write_text(json.dumps(measure(*job), default=lambda numpy_scalar: numpy_scalar.item()))
