"""The columns of public datasets that describe traffic or a process, and so are known not to leak the label.

In an extract with one kind of attack, several of them can tell it from benign rows without a single error. They are
features all the same, so schema discovery seeks leaks only among a recognised table's other columns.
"""


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


UNSW = _names("""
ackdat ct_dst_ltm ct_dst_sport_ltm ct_dst_src_ltm ct_flw_http_mthd ct_ftp_cmd ct_src_dport_ltm ct_src_ltm ct_srv_dst
ct_srv_src dbytes dinpkt dintpkt djit dload dloss dmean dmeansz dpkts dsport dur dwin is_ftp_login is_sm_ips_ports
proto rate res_bdy_len response_body_len sbytes service sinpkt sintpkt sjit sload sloss smean smeansz spkts state swin
synack tcprtt trans_depth
""")
TON_IOT = _names("""
conn_state current_temperature dns_aa dns_qclass dns_qtype dns_ra dns_rcode dns_rd dns_rejected door_state dst_bytes
dst_ip_bytes dst_pkts duration fc1_read_input_register fc2_read_discrete_value fc3_read_holding_register fc4_read_coil
fridge_temperature http_method http_orig_mime_types http_request_body_len http_resp_mime_types http_response_body_len
http_status_code http_trans_depth http_version humidity latitude light_status longitude missed_bytes motion_status
pressure proto service sphone_signal src_bytes src_ip_bytes src_pkts ssl_cipher ssl_established ssl_resumed
ssl_version temp_condition temperature thermostat_status weird_addl weird_name weird_notice
""")
BOT_IOT = _names("""
bytes dbytes dir dpkts dport drate dur flgs flgs_number max mean min n_in_conn_p_dstip n_in_conn_p_srcip pkts proto
proto_number rate sbytes spkts srate state state_number stddev sum
""")
NETFLOW = _names("""
client_tcp_flags dns_query_type dns_ttl_answer dst_to_src_avg_throughput duration_in duration_out
flow_duration_milliseconds ftp_command_ret_code icmp_ipv4_type icmp_type in_bytes in_pkts l7_proto longest_flow_pkt
max_ip_pkt_len min_ip_pkt_len num_pkts_1024_to_1514_bytes num_pkts_128_to_256_bytes num_pkts_256_to_512_bytes
num_pkts_512_to_1024_bytes num_pkts_up_to_128_bytes out_bytes out_pkts protocol retransmitted_in_bytes
retransmitted_in_pkts retransmitted_out_bytes retransmitted_out_pkts server_tcp_flags shortest_flow_pkt
src_to_dst_avg_throughput tcp_flags tcp_win_max_in tcp_win_max_out
""")
IOT_23 = _names("""
conn_state_oth conn_state_rej conn_state_rsto conn_state_rstos0 conn_state_rstr conn_state_rstrh conn_state_s0
conn_state_s1 conn_state_s2 conn_state_s3 conn_state_sf conn_state_sh conn_state_shr duration missed_bytes orig_bytes
orig_ip_bytes orig_pkts proto_icmp proto_tcp proto_udp resp_bytes resp_ip_bytes resp_pkts
""")
DS2OS = _names("""
accessednodetype destinationlocation destinationservicetype operation sourcelocation sourcetype value
""")
GRID = _names("""
g1 g2 g3 g4 p1 p2 p3 p4 tau1 tau2 tau3 tau4
""")
