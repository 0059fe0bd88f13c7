"""Public datasets that are recognised by their header, and the columns of theirs that mislead a model."""

from collections.abc import Collection
from dataclasses import dataclass, field

LABEL = "another label column"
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
_TON_SENSORS = "fridge_temperature latitude door_state fc1_read_input_register motion_status thermostat_status humidity"

KNOWN = (
    KnownDataset(
        "UNSW-NB15 (raw)",
        "srcip ltime sttl ct_srv_src label",
        "attack_cat",
        _UNSW,
        blank_is_benign=True,
        time="ltime",
        entity="srcip",
    ),
    KnownDataset("UNSW-NB15", "sttl ct_srv_src sinpkt label", "attack_cat", _UNSW),
    KnownDataset(
        "ToN-IoT (network)",
        "conn_state src_ip_bytes dns_qclass weird_name label",
        "type",
        {LABEL: "label", TESTBED: "dst_port dns_query http_uri http_user_agent ssl_subject ssl_issuer"},
    ),
    # Their normal rows and attacks were recorded weeks apart, so they are not split by time.
    *(
        KnownDataset("ToN-IoT (telemetry)", f"date time label {sensor}", "type", {LABEL: "label"})
        for sensor in _TON_SENSORS.split()
    ),
    KnownDataset("BoT-IoT", "stime saddr srate attack subcategory", "category", _BOT_IOT, time="stime", entity="saddr"),
    KnownDataset("BoT-IoT", "srate stddev attack subcategory", "category", _BOT_IOT),
    KnownDataset(
        "NetFlow v2",
        "l7_proto in_bytes flow_duration_milliseconds label",
        "attack",
        {
            LABEL: "label",
            TESTBED: "min_ttl max_ttl l4_dst_port dataset",
            IDENTIFIER: "dns_query_id",
            CORRUPT: "src_to_dst_second_bytes dst_to_src_second_bytes",
        },
        benign="benign",
    ),
    KnownDataset("IoT-23 (combined)", "orig_ip_bytes proto_tcp conn_state_s0", "label", benign="benign"),
    KnownDataset(
        "DS2OS",
        "sourceid accessednodetype operation timestamp",
        "normality",
        {ADDRESS: "destinationserviceaddress accessednodeaddress"},
        time="timestamp",
        entity="sourceid",
    ),
    KnownDataset("Grid stability", "tau1 tau4 g1 g4", "stabf", {LABEL: "stab"}, benign="stable"),
)


def recognise(columns: Collection[str]) -> KnownDataset | None:
    return next((known for known in KNOWN if {known.label, *known.signature.split()} <= set(columns)), None)
