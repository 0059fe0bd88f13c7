"""Public datasets that are recognised by their header, and the columns of theirs that mislead a model."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from fedids.records import known_features
from fedids.records.exclusion import Exclusion


@dataclass(frozen=True, kw_only=True)
class KnownDataset:
    """One published form of a dataset. All column names are normalised.

    Attributes:
        name: As `fedids inspect` shows it.
        signature: The columns by which it is recognised. All must be there, and `label` too.
        label: The column with each row's class.
        features: The columns that are known not to leak the label.
        excluded: The columns that are no features, beyond those whose names say so.
        benign: Its name for the benign class.
        blank_is_benign: Whether it leaves the label of benign rows empty.
        time: The column that puts its rows in order, if they have one.
        entity: The column that names each row's host, if there is a time.
    """

    name: str
    signature: tuple[str, ...]
    label: str
    features: frozenset[str] = frozenset()
    excluded: Mapping[Exclusion, tuple[str, ...]] = field(default_factory=dict)
    benign: str = "normal"
    blank_is_benign: bool = False
    time: str | None = None
    entity: str | None = None

    def exclusions(self) -> dict[str, Exclusion]:
        """`excluded`, by column."""
        return {column: exclusion for exclusion, columns in self.excluded.items() for column in columns}


_UNSW_EXCLUDED = {
    Exclusion.OTHER_LABEL: ("label",),
    Exclusion.TESTBED: ("sttl", "dttl", "ct_state_ttl"),
    Exclusion.IDENTIFIER: ("id", "stcpb", "dtcpb"),
}
_BOT_IOT_EXCLUDED = {
    Exclusion.OTHER_LABEL: ("attack", "subcategory"),
    Exclusion.IDENTIFIER: ("pkseqid", "seq", "srcid", "record"),
    Exclusion.ADDRESS: ("soui", "doui", "sco", "dco"),
}
_NETFLOW_EXCLUDED = {
    Exclusion.OTHER_LABEL: ("label",),
    Exclusion.TESTBED: ("min_ttl", "max_ttl", "l4_dst_port", "dataset"),
    Exclusion.IDENTIFIER: ("dns_query_id",),
    Exclusion.CORRUPT: ("src_to_dst_second_bytes", "dst_to_src_second_bytes"),
}
_NETFLOW_SIGNATURE = ("l7_proto", "in_bytes", "flow_duration_milliseconds", "label")
# ToN-IoT has a file for each kind of device. This is one column of each.
_TON_IOT_READINGS = (
    "fridge_temperature",
    "latitude",
    "door_state",
    "fc1_read_input_register",
    "motion_status",
    "thermostat_status",
    "humidity",
)

# The first that fits a table is taken.
KNOWN = (
    KnownDataset(
        name="UNSW-NB15 (raw)",
        signature=("srcip", "ltime", "sttl", "ct_srv_src", "label"),
        label="attack_cat",
        features=known_features.UNSW,
        excluded=_UNSW_EXCLUDED,
        blank_is_benign=True,
        time="ltime",
        entity="srcip",
    ),
    KnownDataset(
        name="UNSW-NB15",
        signature=("sttl", "ct_srv_src", "sinpkt", "label"),
        label="attack_cat",
        features=known_features.UNSW,
        excluded=_UNSW_EXCLUDED,
    ),
    KnownDataset(
        name="ToN-IoT (network)",
        signature=("conn_state", "src_ip_bytes", "dns_qclass", "weird_name", "label"),
        label="type",
        features=known_features.TON_IOT,
        excluded={
            Exclusion.OTHER_LABEL: ("label",),
            Exclusion.TESTBED: ("dst_port", "dns_query", "http_uri", "http_user_agent", "ssl_subject", "ssl_issuer"),
        },
    ),
    # Their normal rows and attacks were recorded weeks apart, so they are not split by time.
    *(
        KnownDataset(
            name="ToN-IoT (telemetry)",
            signature=("date", "time", "label", reading),
            label="type",
            features=known_features.TON_IOT,
            excluded={Exclusion.OTHER_LABEL: ("label",)},
        )
        for reading in _TON_IOT_READINGS
    ),
    KnownDataset(
        name="BoT-IoT",
        signature=("stime", "saddr", "srate", "attack", "subcategory"),
        label="category",
        features=known_features.BOT_IOT,
        excluded=_BOT_IOT_EXCLUDED,
        time="stime",
        entity="saddr",
    ),
    KnownDataset(
        name="BoT-IoT",
        signature=("srate", "stddev", "attack", "subcategory"),
        label="category",
        features=known_features.BOT_IOT,
        excluded=_BOT_IOT_EXCLUDED,
    ),
    KnownDataset(
        name="NetFlow v3",
        signature=(*_NETFLOW_SIGNATURE, "flow_start_milliseconds"),
        label="attack",
        features=known_features.NETFLOW,
        excluded=_NETFLOW_EXCLUDED,
        benign="benign",
    ),
    KnownDataset(
        name="NetFlow v2",
        signature=_NETFLOW_SIGNATURE,
        label="attack",
        features=known_features.NETFLOW,
        excluded=_NETFLOW_EXCLUDED,
        benign="benign",
    ),
    KnownDataset(
        name="IoT-23 (combined)",
        signature=("orig_ip_bytes", "proto_tcp", "conn_state_s0"),
        label="label",
        features=known_features.IOT_23,
        benign="benign",
    ),
    KnownDataset(
        name="DS2OS",
        signature=("sourceid", "accessednodetype", "operation", "timestamp"),
        label="normality",
        features=known_features.DS2OS,
        excluded={Exclusion.ADDRESS: ("destinationserviceaddress", "accessednodeaddress")},
        time="timestamp",
        entity="sourceid",
    ),
    KnownDataset(
        name="WUSTL-IIoT",
        signature=("srcjitter", "sipid", "dipid", "target"),
        label="traffic",
        excluded={Exclusion.OTHER_LABEL: ("target",)},
    ),
    KnownDataset(
        name="Grid stability",
        signature=("tau1", "tau4", "g1", "g4"),
        label="stabf",
        features=known_features.GRID,
        excluded={Exclusion.OTHER_LABEL: ("stab",)},
        benign="stable",
    ),
)

_KDD_FEATURE_COUNT = 41
_LAST_KDD_FEATURE = "dst_host_srv_rerror_rate"
_KDD_DIFFICULTY_NAMES = ("level", "score", "last_flag", "success_pred")


def recognise(columns: Collection[str]) -> KnownDataset | None:
    """The dataset that has these normalised column names, if it is a known one."""
    present = set(columns)
    return next((known for known in KNOWN if present >= {known.label, *known.signature}), None)


def kdd_difficulty_columns(columns: Sequence[str]) -> list[str]:
    """The names that NSL-KDD's difficulty may have in a table with these columns. For any other dataset, none.

    That column follows the features and the label, and counts the learners that got the row's label right. The files
    have no header, so everybody makes up a name for it. In other tables, such a name may well be a measurement's.
    """
    if _LAST_KDD_FEATURE not in columns:
        return []
    features = columns[:_KDD_FEATURE_COUNT]
    label_and_difficulty = columns[_KDD_FEATURE_COUNT:]
    if features[-1] == _LAST_KDD_FEATURE and len(label_and_difficulty) == 2:
        return [columns[-1], *_KDD_DIFFICULTY_NAMES]
    return list(_KDD_DIFFICULTY_NAMES)
