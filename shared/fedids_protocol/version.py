"""Protocol numbers: which ones this release speaks, and how two parties agree on one.

A release with number N also speaks N - 1, so the coordinator and the sites may upgrade on different days, in any
order. fedids 0.1.0 has no number. `fedids --version` imports this module, so it imports only the standard library.
"""

import re
from collections.abc import Mapping

# Raise it for any change to what crosses the network, but at most once between two entries of the changelog.
PROTOCOL = 1

# Every call and every response lists its sender's numbers in this HTTP header, as "2,3". That form never changes.
HEADER = "fedids-protocols"
_HEADER_VALUE = re.compile(r"[0-9]{1,6}(,[0-9]{1,6}){0,15}")

Protocols = frozenset[int]  # The numbers that one party speaks.


def spoken() -> Protocols:
    """The numbers that this release speaks."""
    return frozenset({max(PROTOCOL - 1, 1), PROTOCOL})


def to_headers(protocols: Protocols) -> dict[str, str]:
    """The HTTP headers in which a party states its numbers."""
    return {HEADER: ",".join(map(str, sorted(protocols)))}


def from_headers(headers: Mapping[str, str]) -> Protocols:
    """The numbers that the other party states. fedids 0.1.0 states none."""
    value = headers.get(HEADER, "")
    if not _HEADER_VALUE.fullmatch(value):
        return frozenset()
    return frozenset(map(int, value.split(",")))


def common_with(theirs: Protocols) -> Protocols:
    """The numbers that both this release and the other party speak. Without one, they cannot work together."""
    return spoken() & theirs


def describe(protocols: Protocols) -> str:
    """A party's numbers in words, to follow "speaks"."""
    if not protocols:
        return "only the protocol of fedids 0.1.0"
    noun = "protocol" if len(protocols) == 1 else "protocols"
    return f"{noun} {' and '.join(map(str, sorted(protocols)))}"


def upgrade_advice(*, site: Protocols, coordinator: Protocols) -> str:
    """Tell two parties without a common number which of them must upgrade.

    A site on fedids 0.1.0 shows only the first 200 bytes of a refusal, so this must stay shorter than that.
    """
    is_site_older = max(site, default=0) < max(coordinator, default=0)
    older = "site" if is_site_older else "coordinator"
    return (
        f"the {older} must upgrade fedids:"
        f" the site speaks {describe(site)}, and the coordinator speaks {describe(coordinator)}"
    )
