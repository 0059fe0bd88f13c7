"""The flow record: what is known of one connection, whichever sensor saw it.

"Sent" is by the source, which opened the connection, and "back" by the destination. Protocol, service and state are in
Zeek's words. ICMP has its type and code as its ports.
"""

import pyarrow as pa

COUNTERS = ("packets_sent", "packets_back", "ip_bytes_sent", "ip_bytes_back")
SCHEMA = pa.schema(
    {
        "start_s": pa.float64(),  # The Unix time of the first packet, or NaN.
        "duration_s": pa.float64(),
        "source_port": pa.float64(),
        "destination_port": pa.float64(),
        **dict.fromkeys(COUNTERS, pa.float64()),
        "source": pa.string(),
        "destination": pa.string(),
        "protocol": pa.string(),
        "service": pa.string(),
        "state": pa.string(),
        "flags_sent": pa.uint8(),  # TCP flags, as in `fedids.flows.tcp`.
        "flags_back": pa.uint8(),
    },
    metadata={"record": "flow"},
)
PROTOCOL_NUMBERS = {"icmp": 1, "igmp": 2, "tcp": 6, "udp": 17, "gre": 47, "esp": 50, "sctp": 132}
