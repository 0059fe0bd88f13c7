"""Columns whose names say that they are no features. The survey finds others by what they do."""

import re

from fedids.records import known_datasets

_END = "(src|scr|source|dst|des|dest|destination|client|server|orig|resp|remote|local|s|d)?"
_NUMBER = "(id|no|num|number)"
_NEVER_FEATURES = {  # Matched against the name without its punctuation.
    known_datasets.ADDRESS: (
        rf"(ipv[46])?{_END}(ip(v[46])?|(ip|mac)?addr(ess)?|mac|host(name)?)",
        rf"(ip|mac|eth){_END}|id(orig|resp)h|arp{_END}protoipv4",
    ),
    "a source port": (r"(l4|tcp|udp)?(src|scr|source|client|orig|s)(transport)?port|srcpt|portsrc|idorigp",),
    known_datasets.TIME: (
        r"ts|date|datetime|[sl]?time|(start|end)(time|date)|.*timestamp|(date)?(first|last)(seen|switched)",
        r"flow(start|end)((milli|micro|nano)?seconds)?|(frametime)?epoch|frametime(relative)?|rel(ative)?time",
    ),
    known_datasets.IDENTIFIER: (
        rf"u{{0,2}}id|index|(row|flow|record|session|event|frame|packet|stream){_NUMBER}|(unnamed|indexlevel)\d+",
        r"(ip|tcp|udp|icmp)?(checksum|chksum)|(tcp|udp)stream|[sd]?ipid|.*trans(action)?id",
        rf"(tcp|icmp)?(seq|sequence)(raw|le|{_NUMBER})?|(tcp)?ack(raw|number)",
    ),
    known_datasets.LABEL: (
        r"attack.*|(binary|detailed|det|sub|true)?label\d*|is(attack|malicious|benign)|groundtruth",
    ),
    known_datasets.FROM_THE_LABEL: (r"difficulty(level|score)?",),
}


def reason_by_name(name: str) -> str | None:
    bare = re.sub(r"[\W_]", "", name)
    return next((why for why, patterns in _NEVER_FEATURES.items() if re.fullmatch("|".join(patterns), bare)), None)
