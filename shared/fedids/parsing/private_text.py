"""Recognising text that may identify a machine or a person. Each function takes a result of `cells.normalise_text`.

No pattern finds every such text. These only catch the evident cases; a site's policy lists what may leave.
"""

import re

# As nfdump prints them. Without this exception, `...ap.sf` would count as a host name.
TCP_FLAGS = re.compile(r"([c.][e.])?[u.][a.][p.][r.][s.][f.]")

_IP_OR_MAC = re.compile(
    r"\d{1,3}(\.\d{1,3}){3}"  # IPv4, anywhere in the value.
    r"|[0-9a-f]*::[0-9a-f]|[0-9a-f]::|([0-9a-f]{1,4}:){3}"  # IPv6, and MAC with colons.
    r"|([0-9a-f]{2}-){5}[0-9a-f]{2}|([0-9a-f]{4}[.-]){2}[0-9a-f]{4}"  # MAC, as Windows and switches write it.
)
_NAMED_ADDRESS = re.compile(
    r"://"  # A URL.
    r"|\w@\w"  # A mail address.
    r"|[\w-]\.[a-z]{2}"  # A host name.
    r"|^/[^/]*/|\\"  # A path.
)
_MACHINE = re.compile(r"(plc|rtu|hmi|ied|srv|server|host|pc|ws|win|dc|gw|sw|fw|desktop|laptop|substation)\d*")
_ALPHANUMERIC_RUN = re.compile(r"[^\W_]+")
_MAX_CATEGORY_WORDS = 3
_MAX_CATEGORY_CHARS = 40


def has_ip_or_mac(text: str) -> bool:
    """Whether an IPv4, IPv6 or MAC address is anywhere in the text."""
    return bool(_IP_OR_MAC.search(text))


def is_address(text: str) -> bool:
    """Whether the text holds an IP or MAC address, a URL, a mail address, a host name or a path."""
    if has_ip_or_mac(text):
        return True
    return bool(_NAMED_ADDRESS.search(text)) and not TCP_FLAGS.fullmatch(text)


def mentions_a_machine(text: str) -> bool:
    """Whether a part of the text is a usual word in machines' names, as in `plc-north` and `win-dc01`."""
    return any(_MACHINE.fullmatch(part) for part in _ALPHANUMERIC_RUN.findall(text))


def is_free_text(text: str) -> bool:
    """Whether the text is too long to be the name of a category."""
    word_count = text.count(" ") + 1
    return len(text) > _MAX_CATEGORY_CHARS or word_count > _MAX_CATEGORY_WORDS
