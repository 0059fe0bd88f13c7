"""How the cost of a training grows with rows, sites, columns and classes, on synthetic tables.

python -m benchmarks.speed.scaling
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.support.commands import measure_command, scratch_folder
from benchmarks.support.pages import Row, publish
from benchmarks.support.paths import FEDIDS
from benchmarks.support.stored_runs import stored_runs
from fedids.evaluation.results import Results


class Size(NamedTuple):
    """The arguments of `measure`."""

    rows: int = 20_000
    sites: int = 10
    columns: int = 50
    classes: int = 5


_SIZES = (Size(), Size(sites=100), Size(columns=500), Size(classes=50), Size(rows=200_000), Size(rows=2_000_000))
_INFORMATIVE_COLUMNS = 20


def measure(rows: int, sites: int, columns: int, classes: int) -> Row:
    """Run `fedids simulate` on two cores, without baselines."""
    with scratch_folder() as folder:
        _write_table(folder / "table", rows, columns, classes)
        flags = ["--sites", sites, "--test-share", 0, "--out", folder]
        usage = measure_command(FEDIDS, "simulate", folder / "table", *flags, cores=2)
        cost = Results.model_validate_json((folder / "metrics.json").read_bytes()).cost
        model_bytes = (folder / "model.fedids").stat().st_size
    return {
        "Rows": f"{rows:,}",
        "Sites": sites,
        "Columns": columns,
        "Classes": classes,
        "Seconds": round(usage.seconds),
        "Peak MB": f"{usage.peak_mb:,.0f}",
        "Rounds": cost.round_trips,
        "Model MB": f"{model_bytes / 1e6:.1f}",
        "MB a site": round((cost.bytes_to_each_site + cost.bytes_from_each_site) / 1e6),
    }


def _write_table(file: Path, rows: int, columns: int, classes: int) -> None:
    """Each class is a Gaussian cloud. Over half of the rows are of class 0, which is benign."""
    random = np.random.default_rng(0)
    drawn_labels = random.integers(0, classes, rows)
    labels = np.where(random.random(rows) < 0.5, drawn_labels, 0)
    centres = random.normal(size=(classes, columns)).astype(np.float32)
    centres[:, _INFORMATIVE_COLUMNS:] = 0
    values = random.standard_normal((rows, columns), np.float32) + centres[labels]
    pd.DataFrame(values).add_prefix("x").assign(label=labels).to_parquet(file)


def main() -> None:
    """Measure, and publish the table."""
    publish("alternatives.md", "scaling", stored_runs("scaling", measure, _SIZES, parallel=False).values())


if __name__ == "__main__":
    main()
