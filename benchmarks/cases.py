"""Six federations made from public data. Repeated rows, and classes of under 40 rows, are removed first."""

from pathlib import Path

import pandas as pd

from common import DATA, RUNS
from fedids.records import Choices
from fedids_client.dispatch import Site
from fedids_sim.splits.partitions import Partition
from fedids_sim.splits.sites import make_sites

CASES = {  # Table, sites, partition.
    "unsw-skew": ("unsw", 8, "dirichlet:0.1"),
    "unsw-solo": ("unsw", 8, "solo"),
    "ton-skew": ("ton", 8, "dirichlet:0.1"),
    "ton-solo": ("ton", 8, "solo"),
    "netflow": ("netflow", None, "by:network"),
    "grid": ("grid", 8, "dirichlet:0.5"),
}
_TON_NAMES = "src_ip dst_ip src_port dns_query http_uri http_user_agent ssl_subject ssl_issuer label"
_NETFLOW_UNFIT = "Label L4_SRC_PORT DNS_QUERY_ID SRC_TO_DST_SECOND_BYTES DST_TO_SRC_SECOND_BYTES"
# The four networks name the same attacks differently.
_FAMILIES = {
    "^ddos.*": "ddos",
    "^dos.*": "dos",
    "^(recon|scan).*": "scan",
    ".*brute.*": "password",
    ".*(xss|inject).*": "web",
}


def table_folder() -> Path:
    if not (RUNS / "tables/grid").exists():
        (RUNS / "tables").mkdir(parents=True, exist_ok=True)
        write_tables(RUNS / "tables")
    return RUNS / "tables"


def write_tables(folder: Path) -> None:
    networks = [
        pd.read_parquet(file).assign(network=file.stem) for file in sorted(DATA.glob("netflow-v2/NF-*.parquet"))
    ]
    tables = {
        "unsw": (pd.read_csv(DATA / "unsw-nb15/UNSW_NB15_training-set.zip"), "attack_cat", "id label"),
        "ton": (pd.read_parquet(DATA / "ton-iot/train_test_network.parquet"), "type", _TON_NAMES),
        "netflow": (pd.concat(networks, ignore_index=True), "Attack", _NETFLOW_UNFIT),
        "grid": (pd.read_csv(DATA / "grid-stability/Data_for_UCI_named.csv"), "stabf", "stab"),
    }
    for name, (table, label, unfit) in tables.items():
        classes = table.pop(label).str.strip().str.lower()
        for pattern, family in _FAMILIES.items() if name == "netflow" else ():
            classes = classes.str.replace(pattern, family, regex=True)
        table = table.drop(columns=unfit.split()).assign(target=classes).drop_duplicates()
        table[table["target"].map(table["target"].value_counts()) >= 40].to_parquet(folder / name, index=False)


def sites_of(case: str, folder: Path, seed: int) -> list[Site]:
    table, sites, partition = CASES[case]
    choices = Choices(benign=["benign", "normal", "stable"])
    return make_sites([folder / table], choices, sites, Partition.parse(partition), test_share=0.3, seed=seed)
