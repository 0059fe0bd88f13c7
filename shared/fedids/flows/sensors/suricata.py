"""The flow events in Suricata's EVE log."""

from fedids.flows.sensors.base import ETHERNET_HEADER_BYTES, Field, Output, Sensor

SURICATA = Sensor(
    name="Suricata",
    description="Suricata EVE",
    output=Output.OWN_READER,
    column_names={
        Field.START: ("flow.start",),
        Field.END: ("flow.end",),
        Field.PROTOCOL: ("proto",),
        Field.SERVICE: ("app_proto",),
        Field.SOURCE: ("src_ip",),
        Field.SOURCE_PORT: ("src_port",),
        Field.DESTINATION: ("dest_ip",),
        Field.DESTINATION_PORT: ("dest_port",),
        Field.PACKETS_SENT: ("flow.pkts_toserver",),
        Field.PACKETS_BACK: ("flow.pkts_toclient",),
        Field.BYTES_SENT: ("flow.bytes_toserver",),
        Field.BYTES_BACK: ("flow.bytes_toclient",),
        Field.FLAGS_SENT: ("tcp.tcp_flags_ts",),
        Field.FLAGS_BACK: ("tcp.tcp_flags_tc",),
        Field.ICMP_TYPE: ("icmp_type",),
        Field.ICMP_CODE: ("icmp_code",),
    },
    link_header_bytes=ETHERNET_HEADER_BYTES,
    flag_base=16,
)
