"""What an analyst may give as a verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches

from fedids.errors import InputError, listed
from fedids.limits import MAX_NAME_BYTES
from fedids.model.model import UNKNOWN
from fedids.records.labels.class_names import ATTACK, BENIGN, may_mean_benign, name_problem
from fedids.records.labels.labels import USUAL_BENIGN, label_key
from fedids_detect.state.store import Store

__all__ = ["ATTACK", "BENIGN", "NO_VERDICT", "KnownNames", "stored_verdict"]

NO_VERDICT = "none"
_ALSO_BENIGN = ("false", "false alarm", "false positive", "false-positive", "fp", "0")
# These cannot be slips or notes, so a verdict may use them at once. They too leave a site only if it approves them.
_COMMON_ATTACKS = (
    *("backdoor", "beacon", "botnet", "brute force", "c2", "cryptomining", "ddos", "dos", "exfiltration", "exploit"),
    *("flood", "injection", "malware", "mitm", "password", "port scan", "ransomware", "replay", "scan", "spoofing"),
)
_OWN_CLASSES = "own_classes"  # A fact: the classes that analysts have added here.
_PLAIN_VERDICTS = (
    dict.fromkeys(map(label_key, (*USUAL_BENIGN, *_ALSO_BENIGN)), BENIGN)
    | dict.fromkeys((ATTACK, "1", UNKNOWN), ATTACK)
    | {NO_VERDICT: NO_VERDICT}
)


@dataclass(frozen=True)
class KnownNames:
    """The classes that a verdict may name."""

    benign: Sequence[str] = ()
    attacks: Sequence[str] = ()
    renamed: Mapping[str, str] = field(default_factory=dict)  # The site's name for a class: the federation's.
    withdrawn: Sequence[str] = ()  # Not offered as choices.

    def with_those_of(self, store: Store) -> "KnownNames":
        model = store.fact("classes") or []
        alerted = [row[0] for row in store.execute("SELECT DISTINCT class FROM alerts") if row[0] != UNKNOWN]
        attacks = [*self.attacks, *model[1:], *alerted, *store.fact(_OWN_CLASSES, [])]
        fit = [name for name in attacks if not name_problem(name) and label_key(name) not in _PLAIN_VERDICTS]
        withdrawn = [*self.withdrawn, *withdrawn_classes(store)]
        return KnownNames([*self.benign, *model[:1]], list(dict.fromkeys(fit)), self.renamed, withdrawn)

    def find(self, typed: str) -> str | None:
        """The verdict that this stands for, in its usual spelling, or None if it is not known."""
        key = label_key(typed)
        if key != NO_VERDICT and key in map(label_key, self.benign):
            return BENIGN
        if key in _PLAIN_VERDICTS:
            return _PLAIN_VERDICTS[key]
        new_keys = {label_key(old): label_key(new) for old, new in self.renamed.items()}
        verdicts = {label_key(name): name for name in reversed(self.attacks)}
        verdicts |= dict.fromkeys(map(label_key, (*self.benign, BENIGN)), BENIGN)
        return verdicts.get(key) or verdicts.get(new_keys.get(key, key))

    def new_class(self, typed: str, *, is_deliberate: bool) -> str:
        """The name for a class that `find` does not know."""
        name = " ".join(typed.split())
        if _new_name_problem(name) or not (is_deliberate or label_key(name) in map(label_key, _COMMON_ATTACKS)):
            raise self._refusal(name)
        return name

    def _refusal(self, typed: str) -> InputError:
        withdrawn = set(map(label_key, self.withdrawn))
        choices = [BENIGN, ATTACK, NO_VERDICT, *(name for name in self.attacks if label_key(name) not in withdrawn)]
        by_key = {label_key(name): name for name in (*_COMMON_ATTACKS, *choices, *self.benign)}
        near = [by_key[key] for key in get_close_matches(label_key(typed), by_key, 1, 0.7)]
        if may_mean_benign(typed):
            near = [BENIGN]
        advice = f"Did you mean {near[0]!r}? " if near else ""
        advice += f"Choose from {listed(choices, 30)}."
        if problem := _new_name_problem(typed):
            advice += f" Nor can it name a new class: {problem}."
        else:
            advice += " To make it a new class, whose name other sites may get to see, add --new-class."
        return InputError(f"{typed[:60]!r} is no verdict. {advice}")


def _new_name_problem(name: str) -> str | None:
    return name_problem(name) or ("it could mean that there was no attack" if may_mean_benign(name) else None)


def add_own_class(store: Store, name: str) -> None:
    with store.transaction():
        store.set_fact(_OWN_CLASSES, list(dict.fromkeys([*store.fact(_OWN_CLASSES, []), name])))


def withdrawn_classes(store: Store) -> list[str]:
    """The classes that analysts have added here, and that no verdict names any more."""
    in_use = {label_key(row[0]) for row in store.execute("SELECT DISTINCT verdict FROM alerts WHERE verdict > ''")}
    return [name for name in store.fact(_OWN_CLASSES, []) if label_key(name) not in in_use]


def stored_verdict(typed: str, alert_class: str) -> str | None:
    """`typed` is benign, a class, attack for the alert's own class, or none."""
    name, key = " ".join(typed.split()), label_key(typed)
    if not key or len(name.encode()) > MAX_NAME_BYTES:
        raise InputError(f"a verdict is benign, attack, none, or a class name of at most {MAX_NAME_BYTES} bytes")
    verdict = _PLAIN_VERDICTS.get(key, name)
    if verdict == ATTACK and alert_class != UNKNOWN:
        return alert_class
    return None if verdict == NO_VERDICT else verdict
