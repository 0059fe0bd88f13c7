"""Text that may identify a machine or a person. The patterns take words in the form of `cells.plain`.

No pattern finds every such word. These only catch the evident ones; a site's policy lists what may leave.
"""

import re

_IP_OR_MAC = re.compile(
    r"\d{1,3}(\.\d{1,3}){3}"  # IPv4, anywhere in the value.
    r"|[0-9a-f]*::[0-9a-f]|[0-9a-f]::|([0-9a-f]{1,4}:){3}"  # IPv6, and MAC with colons.
    r"|([0-9a-f]{2}-){5}[0-9a-f]{2}|([0-9a-f]{4}[.-]){2}[0-9a-f]{4}"  # MAC, as Windows and switches write it.
)
_NAMED_ADDRESS = re.compile(r"://|\w@\w|[\w-]\.[a-z]{2}|^/[^/]*/|\\")  # URLs, mail, host names and paths.
TCP_FLAGS = re.compile(r"([c.][e.])?[u.][a.][p.][r.][s.][f.]")  # As nfdump prints them, which is like a host name.
_MACHINE = re.compile(r"(plc|rtu|hmi|ied|srv|server|host|pc|ws|win|dc|gw|sw|fw|desktop|laptop|substation)\d*")
_MAX_WORDS = 3
_MAX_LETTERS = 40


def has_ip_or_mac(word: str) -> bool:
    return bool(_IP_OR_MAC.search(word))


def is_address(word: str) -> bool:
    return has_ip_or_mac(word) or (bool(_NAMED_ADDRESS.search(word)) and not TCP_FLAGS.fullmatch(word))


def mentions_a_machine(word: str) -> bool:
    """As `plc-north` and `win-dc01` do."""
    return any(map(_MACHINE.fullmatch, re.findall(r"[^\W_]+", word)))


def is_free_text(word: str) -> bool:
    return len(word) > _MAX_LETTERS or word.count(" ") >= _MAX_WORDS
