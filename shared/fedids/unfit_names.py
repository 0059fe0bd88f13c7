"""Columns whose names say that they are no features."""

import re

from fedids import datasets

_END = "(src|source|dst|dest|destination|client|server|orig|resp|remote|local|s|d)?"
_NEVER_FEATURES = {  # Matched against the name without its punctuation.
    datasets.ADDRESS: (
        rf"(ipv[46])?{_END}(ip(v[46])?|(ip|mac)?addr(ess)?|mac|host(name)?)|(ip|mac|eth){_END}|id(orig|resp)h"
    ),
    "a source port": r"(l4|tcp|udp)?(src|source|client|orig|s)port|idorigp",
    datasets.TIME: r"ts|date|datetime|[sl]?time|(start|end)(time|date)|.*timestamp|(first|last)seen",
    datasets.IDENTIFIER: r"u{0,2}id|index|(row|flow|record|session|event)(id|no|num|number)|(unnamed|indexlevel)\d+",
    datasets.LABEL: r"(attack|binary|detailed|det)?label|attack(cat|category|type)|isattack",
}


def reason_by_name(name: str) -> str | None:
    bare = re.sub(r"[\W_]", "", name)
    return next((reason for reason, pattern in _NEVER_FEATURES.items() if re.fullmatch(pattern, bare)), None)
