"""The six cases: federations that are made from public data.

Each dataset is first rewritten as one table, without the columns that give the label away, without repeated rows, and
without classes of under 40 rows.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.support.paths import GRID_STABILITY, RUNS, TON_IOT, UNSW_NB15, data_folder
from fedids.records import Choices, Records
from fedids.records.concat import concat_records
from fedids.storage.atomic import replacing
from fedids.types import BoolArray
from fedids_client.dispatch import Site
from fedids_server.stages.incremental.update import BaseModelState
from fedids_server.training import TrainingResult
from fedids_sim.splits.partitions import Partition
from fedids_sim.splits.sites import make_sites


class Case(NamedTuple):
    """A table and its partition. Without `sites`, the partition decides their number."""

    table: str
    sites: int | None
    partition: str


CASES = {
    "unsw-skew": Case("unsw", 8, "dirichlet:0.1"),
    "unsw-solo": Case("unsw", 8, "solo"),
    "ton-skew": Case("ton", 8, "dirichlet:0.1"),
    "ton-solo": Case("ton", 8, "solo"),
    "netflow": Case("netflow", None, "by:network"),
    "grid": Case("grid", 8, "dirichlet:0.5"),
}
LABEL = "target"  # The label column of every table.
TEST_SHARE = 0.3

_MIN_CLASS_ROWS = 40
_TON_LEAKS = "src_ip dst_ip src_port dns_query http_uri http_user_agent ssl_subject ssl_issuer label"
_NETFLOW_LEAKS = "Label L4_SRC_PORT DNS_QUERY_ID SRC_TO_DST_SECOND_BYTES DST_TO_SRC_SECOND_BYTES"
# The four NetFlow networks name the same attacks differently.
_NETFLOW_FAMILIES = {
    "^ddos.*": "ddos",
    "^dos.*": "dos",
    "^(recon|scan).*": "scan",
    ".*brute.*": "password",
    ".*(xss|inject).*": "web",
}


def case_sites(name: str, seed: int) -> list[Site]:
    """The sites of a case. The seed fixes the partition and the test rows."""
    case = CASES[name]
    choices = Choices(benign=["benign", "normal", "stable"])
    return make_sites([table_file(case.table)], choices, case.sites, Partition.parse(case.partition), TEST_SHARE, seed)


def table_file(name: str) -> Path:
    """The Parquet file of a case's table, which is written on first use."""
    file = RUNS / "tables" / name
    if not file.exists():
        table = _read_dataset(name).drop_duplicates()
        class_rows = table[LABEL].map(table[LABEL].value_counts())
        with replacing(file) as stream:  # Another process may be writing it too.
            table[class_rows >= _MIN_CLASS_ROWS].to_parquet(stream, index=False)
    return file


def site_without_test_rows(name: str, records: Records) -> Site:
    """A site that trains on all of these records."""
    return Site(name, records, np.zeros(len(records), bool))


def as_base_model(training: TrainingResult) -> BaseModelState:
    """What an update of this training's model starts from."""
    assert training.incremental_state is not None, "the default recipe can be updated"
    return BaseModelState(training.model, training.incremental_state)


def concat_sites(sites: list[Site]) -> tuple[Records, BoolArray]:
    """All the sites' records, and whether each is a test row."""
    return concat_records([site.records for site in sites]), np.concatenate([site.is_test for site in sites])


def _read_dataset(name: str) -> pd.DataFrame:
    data = data_folder()
    match name:
        case "unsw":
            return _relabel(pd.read_csv(data / UNSW_NB15), label="attack_cat", leaks="id label")
        case "ton":
            return _relabel(pd.read_parquet(data / TON_IOT), label="type", leaks=_TON_LEAKS)
        case "grid":
            return _relabel(pd.read_csv(data / GRID_STABILITY), label="stabf", leaks="stab")
        case "netflow":
            files = sorted(data.glob("netflow-v2/NF-*.parquet"))
            networks = [pd.read_parquet(file).assign(network=file.stem) for file in files]
            table = _relabel(pd.concat(networks, ignore_index=True), label="Attack", leaks=_NETFLOW_LEAKS)
            for pattern, family in _NETFLOW_FAMILIES.items():
                table[LABEL] = table[LABEL].str.replace(pattern, family, regex=True)
            return table
    raise ValueError(f"there is no table {name!r}")


def _relabel(table: pd.DataFrame, label: str, leaks: str) -> pd.DataFrame:
    """Move the label to a last column `LABEL`, in lower case, and drop the columns that `leaks` lists."""
    classes = table[label].str.strip().str.lower()
    return table.drop(columns=[label, *leaks.split()]).assign(**{LABEL: classes})
