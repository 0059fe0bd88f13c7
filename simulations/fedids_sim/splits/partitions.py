"""Dealing one dataset's rows out to sites."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from fedids.errors import InputError
from fedids.limits import MAX_SITES
from fedids.types import Array

DEFAULT_SITES = 4
_MIN_ROWS = 30
_MAX_RUN_ROWS = 200


@dataclass(frozen=True)
class Partition:
    kind: str
    alpha: float = 1.0
    column: str = ""

    @classmethod
    def parse(cls, text: str) -> Self:
        kind, _, argument = (part.strip() for part in text.partition(":"))
        match kind.casefold(), argument:
            case ("iid" | "solo") as plain, "":
                return cls(plain)
            case "by", column if column:
                return cls("by", column=column)
            case "dirichlet", _ if 0 < (alpha := float(pd.to_numeric(argument, errors="coerce"))) < math.inf:
                return cls("dirichlet", alpha)
        raise InputError(f"--partition {text}: choose iid, dirichlet:ALPHA with ALPHA above 0, solo or by:COLUMN")


def by_value(values: Array, sites: int | None) -> Array:
    """Each row's site. Where there are fewer sites than values, the largest values are spread first."""
    values, rows = np.unique(values, return_inverse=True, return_counts=True)[1:]
    sites = sites or len(rows)
    if sites > min(len(rows), MAX_SITES):
        raise InputError(f"the column has {len(rows):,} values; choose --sites of at most {min(len(rows), MAX_SITES)}")
    load, site_of = np.zeros(sites, int), np.zeros(len(rows), int)
    for value in np.argsort(-rows, kind="stable"):
        site_of[value] = load.argmin()
        load[site_of[value]] += rows[value]
    return site_of[values]


def by_class(partition: Partition, classes: Array, sites: int, timed: bool, random: np.random.Generator) -> Array:
    """Each row's site. Timed rows go in runs, so that a site's hosts still have a past."""
    if len(classes) < sites * _MIN_ROWS:
        raise InputError(f"{len(classes):,} rows are too few for {sites} sites, which need {_MIN_ROWS} each")
    run_rows = int(np.clip(len(classes) // (sites * 20), 1, _MAX_RUN_ROWS)) if timed else 1
    if partition.kind == "iid":
        runs = np.arange(len(classes)) // run_rows
        return np.asarray(random.permutation(runs[-1] + 1)[runs] % sites)
    members = pd.Series(classes).groupby(classes).indices
    for _ in range(200):
        site = np.zeros(len(classes), int)
        owners = iter(np.resize(random.permutation(sites), len(members)))
        for label, rows in members.items():
            runs = np.arange(len(rows)) // run_rows
            if partition.kind == "dirichlet":
                site[rows] = random.choice(sites, runs[-1] + 1, p=random.dirichlet([partition.alpha] * sites))[runs]
            else:
                site[rows] = next(owners) if label > 0 else random.permutation(runs[-1] + 1)[runs] % sites
        if np.bincount(site, minlength=sites).min() >= _MIN_ROWS:
            return site
    raise InputError(f"this partition leaves some of {sites} sites under {_MIN_ROWS} rows; use fewer, or less skew")
