"""Public datasets that are recognised by their header, and the columns of theirs that mislead a model."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from fedids.records import known_features as features

LABEL = "another label column"
FROM_THE_LABEL = "worked out from the label"
TESTBED = "describes the testbed, not the attack"
IDENTIFIER = "an identifier"
TIME = "a time"
ADDRESS = "an address"
CORRUPT = "corrupt in the published files"


@dataclass(frozen=True)
class KnownDataset:
    name: str
    signature: str  # Columns that must all be there besides the label, separated by spaces.
    label: str
    features: str = ""  # Columns that are known not to leak, separated by spaces.
    left_out: dict[str, str] = field(default_factory=dict)  # Reason: columns, separated by spaces.
    benign: str = "normal"
    blank_is_benign: bool = False
    time: str | None = None
    entity: str | None = None

    def reasons(self) -> dict[str, str]:
        return {column: reason for reason, columns in self.left_out.items() for column in columns.split()}


_UNSW = {LABEL: "label", TESTBED: "sttl dttl ct_state_ttl", IDENTIFIER: "id stcpb dtcpb"}
_BOT_IOT = {
    LABEL: "attack subcategory",
    IDENTIFIER: "pkseqid seq srcid record",
    ADDRESS: "soui doui sco dco",
}
_NETFLOW = {
    LABEL: "label",
    TESTBED: "min_ttl max_ttl l4_dst_port dataset",
    IDENTIFIER: "dns_query_id",
    CORRUPT: "src_to_dst_second_bytes dst_to_src_second_bytes",
}
_NETFLOW_SIGNATURE = "l7_proto in_bytes flow_duration_milliseconds label"
_LAST_KDD_FEATURE = "dst_host_srv_rerror_rate"
_TON_SENSORS = "fridge_temperature latitude door_state fc1_read_input_register motion_status thermostat_status humidity"

KNOWN = (
    KnownDataset(
        "UNSW-NB15 (raw)",
        "srcip ltime sttl ct_srv_src label",
        "attack_cat",
        features.UNSW,
        _UNSW,
        blank_is_benign=True,
        time="ltime",
        entity="srcip",
    ),
    KnownDataset("UNSW-NB15", "sttl ct_srv_src sinpkt label", "attack_cat", features.UNSW, _UNSW),
    KnownDataset(
        "ToN-IoT (network)",
        "conn_state src_ip_bytes dns_qclass weird_name label",
        "type",
        features.TON_IOT,
        {LABEL: "label", TESTBED: "dst_port dns_query http_uri http_user_agent ssl_subject ssl_issuer"},
    ),
    # Their normal rows and attacks were recorded weeks apart, so they are not split by time.
    *(
        KnownDataset("ToN-IoT (telemetry)", f"date time label {sensor}", "type", features.TON_IOT, {LABEL: "label"})
        for sensor in _TON_SENSORS.split()
    ),
    KnownDataset(
        "BoT-IoT",
        "stime saddr srate attack subcategory",
        "category",
        features.BOT_IOT,
        _BOT_IOT,
        time="stime",
        entity="saddr",
    ),
    KnownDataset("BoT-IoT", "srate stddev attack subcategory", "category", features.BOT_IOT, _BOT_IOT),
    *(
        KnownDataset(name, f"{_NETFLOW_SIGNATURE} {more}", "attack", features.NETFLOW, _NETFLOW, benign="benign")
        for name, more in (("NetFlow v3", "flow_start_milliseconds"), ("NetFlow v2", ""))
    ),
    KnownDataset(
        "IoT-23 (combined)", "orig_ip_bytes proto_tcp conn_state_s0", "label", features.IOT_23, benign="benign"
    ),
    KnownDataset(
        "DS2OS",
        "sourceid accessednodetype operation timestamp",
        "normality",
        features.DS2OS,
        {ADDRESS: "destinationserviceaddress accessednodeaddress"},
        time="timestamp",
        entity="sourceid",
    ),
    KnownDataset("WUSTL-IIoT", "srcjitter sipid dipid target", "traffic", left_out={LABEL: "target"}),
    KnownDataset("Grid stability", "tau1 tau4 g1 g4", "stabf", features.GRID, {LABEL: "stab"}, benign="stable"),
)


def kdd_difficulty(columns: Sequence[str]) -> list[str]:
    """NSL-KDD's 43rd column, which counts the learners that got a row's label right.

    The files have no header, so everybody makes up a name for it. `level` is a measurement in other tables.
    """
    if _LAST_KDD_FEATURE not in columns:
        return []
    by_position = columns[42:] if len(columns) == 43 and columns[40] == _LAST_KDD_FEATURE else []
    return [*by_position, "level", "score", "last_flag", "success_pred"]


def recognise(columns: Collection[str]) -> KnownDataset | None:
    return next((known for known in KNOWN if {known.label, *known.signature.split()} <= set(columns)), None)
