"""Public names of protocols, services and states. They describe traffic, and identify nobody."""

import re

from fedids.parsing.cells import as_number
from fedids.parsing.private_text import TCP_FLAGS

# IANA's keywords for IP protocols, with the spellings of /etc/protocols and Argus, and some below IP.
_PROTOCOLS = """
3pc a/n aes-sp3-d ah any argus aris arp ax.25 bbn-rcc bna br-sat-mon cbt cftp chaos compaq-peer cphb cpnx crtp crudp
dccp dcn ddp ddx dgp egp eigrp emcon encap esp etherip fc fire ggp gmtp gre hmp hopopt i-nlsp iatp ib icmp icmp6
icmpv6 idpr idpr-cmtp idrp ifmp igmp igp il ip ipcomp ipcv ipip iplt ipnip ippc ipv4 ipv6 ipv6-frag ipv6-icmp ipv6-no
ipv6-opts ipv6-route ipx ipx-n-ip ipx/spx irtp isis iso-ip iso-tp4 kryptolan l2tp larp leaf-1 leaf-2 llc lldp
merit-inp mfe-nsp mhrp micp mobile mtp mux narp netblt nsfnet-igp nvp ospf pgm pim pipe pnni pri-enc prm ptp pup pvp
qnx rarp rdp rsvp rtcp rtp rvd sat-expak sat-mon sccopmce scps sctp sdrp secure-vmtp sep skip sm smp snp sprite-rpc
sps srp st2 stp sun-nd swipe tcf tcp tlsp tp++ trunk-1 trunk-2 ttp udp udplite udt unas unknown_transport uti vines
visa vmtp vrrp wb-expak wb-mon wsn xnet xns-idp xtp zero
"""
# As Zeek, its packages for industrial protocols, Suricata, IANA and the KDD tables call them.
_SERVICES = """
amqp auth ayiya bacnet bgp bittorrent bittorrent-dht bsap c1222 cip coap cotp courier csnet_ns ctf daytime dce_rpc
dcerpc dhcp dhcpv6 discard dnp3 dnp3_tcp dnp3_udp dns doh2 domain domain_u dtls echo eco_i ecr_i efs enip ethercat
exec finger ftp ftp-data ftp_data ge_srtp geneve genisys goose gopher gssapi gtp gtpv1 hart_ip hostnames http http2
https iec104 iec60870_5_104 iec61850 ike ikev2 imap imap4 ipsec irc irc-dcc-data iso_tsap kerberos klogin krb krb5
krb_tcp kshell ldap ldap_tcp ldap_udp link llmnr login mdns mms modbus mqtt mysql name netbios netbios_dgm netbios_ns
netbios_ssn netstat nfs nnsp nntp ntlm ntp ntp_u omron_fins opc-ua opcua opcua-binary opcua_binary openvpn pgsql
pm_dump pop pop3 postgresql printer private profinet quic radius red_i redis remote_job rfb rje rpc rtsp s7comm
s7comm-plus s7comm_plus shell sip smb smtp snmp socks sql_net ssdp ssh ssl stun sunrpc supdup synchrophasor syslog
systat telnet teredo tftp tftp_u tim_i time tls urh_i urp_i uucp uucp_path vmnet vxlan websocket whois wireguard x11
xmpp z39_50
"""
# Of connections, in Zeek and Argus.
_STATES = """
acc clo con eco ecr fin int mas nrs oth par rej req rsp rst rsto rstos0 rstr rstrh s0 s1 s2 s3 sf sh shr tim tst txd
urh urn urp
"""
# HTTP's methods, and plain words for a status or a switch.
_OTHERS = """
closed connect delete down error f failed get head high low n no off ok on open options other patch post put read t
trace unknown up write y yes
"""
_PROTOCOL_WORDS = frozenset(f"{_PROTOCOLS} {_SERVICES} {_STATES}".split())
_WORDS = _PROTOCOL_WORDS.union(_OTHERS.split())
# Services with a port, versions of TLS, its cipher suites, and media types.
_PATTERNS = re.compile(
    r"(http|pop)_\d{1,4}|(d?tls|ssl) ?v?[\d.]{1,3}"
    r"|tls(_(ecdhe?|dhe|rsa|ecdsa|with|aes|128|256|gcm|cbc|chacha20|poly1305|sha|sha256|sha384))+"
    r"|(application|audio|font|image|text|video)/[a-z+-]{2,30}"
)
_MAX_JOINED = 6  # Zeek joins a connection's services with commas.
_MAX_NUMBER_LENGTH = 6


def is_standard(word: str) -> bool:
    """Whether a value, in canonical spelling, is one of these public names or a short list of them."""
    parts = re.split("[,;]", word)
    return len(parts) <= _MAX_JOINED and all(map(_is_standard_part, parts))


def is_protocol_word(word: str) -> bool:
    """Whether a value, in canonical spelling, names a protocol, a service or the state of a connection."""
    return word in _PROTOCOL_WORDS


def is_plain_number(word: str) -> bool:
    """Whether a value is missing, or a number as short as a port's. Histograms count such numbers in any case."""
    return len(word) <= _MAX_NUMBER_LENGTH and as_number(word) is not None


def _is_standard_part(part: str) -> bool:
    return part in _WORDS or bool(_PATTERNS.fullmatch(part) or TCP_FLAGS.fullmatch(part))
