"""Columns whose names say that they are no features. Schema discovery finds others by their values."""

import re

from fedids.records.exclusion import Exclusion

_SIDE = "(src|scr|source|dst|des|dest|destination|client|server|orig|resp|remote|local|s|d)?"
_NUMBER = "(id|no|num|number)"
# Each pattern must match the whole name, without its punctuation.
_PATTERNS = {
    Exclusion.ADDRESS: (
        rf"(ipv[46])?{_SIDE}(ip(v[46])?|(ip|mac)?addr(ess)?|mac|host(name)?)",
        rf"(ip|mac|eth){_SIDE}",
        r"id(orig|resp)h",
        rf"arp{_SIDE}protoipv4",
    ),
    Exclusion.SOURCE_PORT: (
        r"(l4|tcp|udp)?(src|scr|source|client|orig|s)(transport)?port",
        r"srcpt|portsrc|idorigp",
    ),
    Exclusion.TIME: (
        r"ts|date|datetime|[sl]?time|.*timestamp",
        r"(start|end)(time|date)",
        r"(date)?(first|last)(seen|switched)",
        r"flow(start|end)((milli|micro|nano)?seconds)?",
        r"(frametime)?epoch|frametime(relative)?|rel(ative)?time",
    ),
    Exclusion.IDENTIFIER: (
        r"u{0,2}id|index|(unnamed|indexlevel)\d+",
        rf"(row|flow|record|session|event|frame|packet|stream){_NUMBER}",
        r"(ip|tcp|udp|icmp)?(checksum|chksum)",
        r"(tcp|udp)stream|[sd]?ipid|.*trans(action)?id",
        rf"(tcp|icmp)?(seq|sequence)(raw|le|{_NUMBER})?",
        r"(tcp)?ack(raw|number)",
    ),
    Exclusion.OTHER_LABEL: (
        r"attack.*|groundtruth",
        r"(binary|detailed|det|sub|true)?label\d*",
        r"is(attack|malicious|benign)",
    ),
    Exclusion.FROM_THE_LABEL: (r"difficulty(level|score)?",),
}
_COMPILED = {exclusion: re.compile("|".join(patterns)) for exclusion, patterns in _PATTERNS.items()}


def exclusion_by_name(name: str) -> Exclusion | None:
    """Why a column with this normalised name is no feature, or None if its name does not say."""
    bare = re.sub(r"[\W_]", "", name)
    return next((exclusion for exclusion, pattern in _COMPILED.items() if pattern.fullmatch(bare)), None)
