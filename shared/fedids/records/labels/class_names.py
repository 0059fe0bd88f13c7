"""What a class may be called, once its name goes to the coordinator and into every member's alerts."""

import re
from difflib import SequenceMatcher

from fedids.limits import MAX_NAME_BYTES
from fedids.parsing.cells import normalise_text
from fedids.parsing.private_text import is_address, mentions_a_machine
from fedids.records.labels.labels import label_key

BENIGN, ATTACK = "benign", "attack"  # Names that say nothing about a site.
UNNAMED_ATTACK = "unnamed attack"  # Stands in for a class that a site has not approved. It is learned as ATTACK.
_MAX_LETTERS = 40
_MAX_WORDS = 4
_MAX_DIGITS = 5  # Enough for a port or ms17-010.
_CVE = re.compile(r"cve-(19|20)\d\d-\d{4,6}")
_HEX_ADDRESS = re.compile(r"[0-9a-f]{8}|(?<![a-z])([0-9a-f]{2}[\W_]){3}[0-9a-f]{2}")
_BENIGN_WORDS = ("benign", "normal", "legitimate")
_NO_ATTACK = (
    r"false[ _-]?(alarm|alert|pos)|\b(no|non|not|not an?)[ _-](attack|threat|incident|malicious)"
    r"|\b(fp|ok|okay|fine|safe|harmless|innocent|legit|expected|authori[sz]ed|allowed|whitelisted|maintenance|ignore)\b"
)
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
    word = normalise_text(name)
    if word in _SURICATA_CATEGORIES or _CVE.fullmatch(word):
        return None
    if not label_key(name) or not name.isprintable():
        return "it is empty, or has characters that cannot be printed"
    # An address can be spelt with any separator, or as one number, but not with few digits.
    digit_groups = re.findall(r"\d+", word)
    has_many_digits = len(digit_groups) > 2 or len("".join(digit_groups)) > _MAX_DIGITS
    if is_address(word) or has_many_digits or _HEX_ADDRESS.search(word):
        return "it could hold an address"
    if digit_groups and mentions_a_machine(re.sub("win(32|64)", "", word)):
        return "it could hold the name of a machine"
    words = [part for part in word.split() if any(letter.isalnum() for letter in part)]
    if len(word) > _MAX_LETTERS or len(words) > _MAX_WORDS or len(name.encode()) > MAX_NAME_BYTES:
        return f"it is longer than {_MAX_WORDS} words or {_MAX_LETTERS} letters"
    if meant := misspelt_benign(name):
        return f"it looks like a slip for {meant!r}"
    return None


def misspelt_benign(name: str) -> str | None:
    """The word for benign that this is one slip away from, if there is one."""
    typed = label_key(name)
    for word in _BENIGN_WORDS:
        # The length keeps `abnormal` apart from `normal`.
        if typed != word and abs(len(typed) - len(word)) <= 1 and SequenceMatcher(None, typed, word).ratio() >= 0.8:
            return word
    return None


def may_mean_benign(text: str) -> bool:
    """Whether an analyst's free text could be saying that an alert was false."""
    if re.search(_NO_ATTACK, normalise_text(text)):
        return True
    return any(word in _BENIGN_WORDS or misspelt_benign(word) for word in re.findall(r"\w+", normalise_text(text)))
