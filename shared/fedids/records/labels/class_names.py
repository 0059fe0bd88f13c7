"""What a class may be called, since its name goes to the coordinator and into every site's alerts."""

import re

from fedids.limits import MAX_NAME_BYTES
from fedids.parsing.cells import normalise_text
from fedids.parsing.private_text import is_address, mentions_a_machine
from fedids.records.labels.benign_words import misspelt_benign
from fedids.records.labels.labels import label_key

# Names that say nothing about a site.
BENIGN = "benign"
ATTACK = "attack"
UNNAMED_ATTACK = "unnamed attack"  # Stands in for a class that a site has not approved. It is learned as ATTACK.

_MAX_CHARS = 40
_MAX_WORDS = 4
# An address can be spelt with any separator, or as one number, but not with so few digits. A port or ms17-010 can.
_MAX_DIGITS = 5
_MAX_DIGIT_GROUPS = 2
_CVE = re.compile(r"cve-(19|20)\d\d-\d{4,6}")
_HEX_ADDRESS = re.compile(r"[0-9a-f]{8}|(?<![a-z])([0-9a-f]{2}[\W_]){3}[0-9a-f]{2}")
_PLATFORM = re.compile("win(32|64)")  # In the name of malware, and not of a machine.
# Suricata's stock categories that are longer than other names may be.
_SURICATA_CATEGORIES = {
    "a client was using an unusual port",
    "a network trojan was detected",
    "a suspicious filename was detected",
    "a suspicious string was detected",
    "a system call was detected",
    "a tcp connection was detected",
    "access to a potentially vulnerable web application",
    "an attempted login using a suspicious username was detected",
    "attempt to login by a default username and password",
    "crypto currency mining activity detected",
    "decode of an rpc query",
    "detection of a denial of service attack",
    "detection of a network scan",
    "detection of a non-standard protocol or event",
    "device retrieving external ip address detected",
    "domain observed used for c2 detected",
    "malware command and control activity detected",
    "targeted malicious activity was detected",
}


def name_problem(name: str) -> str | None:
    """Why no class may be shared under this name, or None if one may."""
    text = normalise_text(name)
    if text in _SURICATA_CATEGORIES or _CVE.fullmatch(text):
        return None
    if not label_key(name) or not name.isprintable():
        return "it is empty, or has characters that cannot be printed"
    if _may_hold_address(text):
        return "it could hold an address"
    if re.search(r"\d", text) and mentions_a_machine(_PLATFORM.sub("", text)):
        return "it could hold the name of a machine"
    if len(text) > _MAX_CHARS or _count_words(text) > _MAX_WORDS or len(name.encode()) > MAX_NAME_BYTES:
        return f"it is longer than {_MAX_WORDS} words or {_MAX_CHARS} letters"
    if meant := misspelt_benign(name):
        return f"it looks like a slip for {meant!r}"
    return None


def _may_hold_address(text: str) -> bool:
    digit_groups = re.findall(r"\d+", text)
    has_many_digits = len(digit_groups) > _MAX_DIGIT_GROUPS or sum(map(len, digit_groups)) > _MAX_DIGITS
    return has_many_digits or is_address(text) or bool(_HEX_ADDRESS.search(text))


def _count_words(text: str) -> int:
    """Punctuation between spaces is no word."""
    return sum(any(char.isalnum() for char in part) for part in text.split())
