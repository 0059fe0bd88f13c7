"""What an analyst may give as a verdict."""

from fedids.errors import InputError
from fedids.labels import USUAL_BENIGN, label_key
from fedids.limits import MAX_NAME_BYTES
from fedids.model import UNKNOWN

BENIGN, ATTACK, NO_VERDICT = "benign", "attack", "none"
_ALSO_BENIGN = ("false", "false alarm", "false positive", "false-positive", "fp", "0")


def stored_verdict(typed: str, alert_class: str) -> str | None:
    """`typed` is benign, a class, attack for the alert's own class, or none."""
    verdict, key = " ".join(typed.split()), label_key(typed)
    if not key or len(verdict.encode()) > MAX_NAME_BYTES:
        raise InputError(f"a verdict is benign, attack, none, or a class name of at most {MAX_NAME_BYTES} bytes")
    said = dict.fromkeys((*USUAL_BENIGN, *_ALSO_BENIGN), BENIGN) | {NO_VERDICT: None}
    said |= dict.fromkeys((ATTACK, "1", UNKNOWN), ATTACK if alert_class == UNKNOWN else alert_class)
    return said.get(key, verdict)
