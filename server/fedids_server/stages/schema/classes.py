"""The federation's classes, from the sites' labels."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from fedids.errors import InputError
from fedids.limits import MAX_CLASSES
from fedids.records.labels.class_names import UNNAMED_ATTACK
from fedids.records.labels.labels import BENIGN_KEY, label_key
from fedids.types import Array
from fedids_protocol.queries.schema import NameKind
from fedids_protocol.query import MIN_ROWS

GENERAL_ATTACK = "attack"


@dataclass(frozen=True)
class Classes:
    names: list[str]  # The first is benign, even where no site has such rows.
    rows: list[int]
    class_of: dict[str, int]  # By label, as in the bag of names.
    folded: list[str]


def merge_classes(labels: list[str], counts: Array, known: Sequence[str] = ()) -> Classes:
    """Merge spellings under the commonest, and fold classes too small to learn or to hide in into a general one.

    The classes that a model already has are `known`. They keep their places, with or without rows.
    """
    rows, distinct = (dict(zip(labels, column.tolist(), strict=True)) for column in counts.T)
    groups: dict[str, list[str]] = defaultdict(list, {BENIGN_KEY: []})
    for label in sorted(labels, key=lambda label: -rows[label]):
        groups[label_key(label[1:]) if label[0] == NameKind.ATTACK else BENIGN_KEY].append(label)
    if disputed := sorted({label_key(label[1:]) for label in groups[BENIGN_KEY]} & set(groups)):
        raise InputError(f"the sites disagree on whether {disputed[0]!r} is benign")

    names = {BENIGN_KEY: "benign", GENERAL_ATTACK: GENERAL_ATTACK}
    names |= {key: group[0][1:] for key, group in groups.items() if group}
    earlier: dict[str, str] = {}
    for position, name in enumerate(known):
        key = label_key(name) if position else BENIGN_KEY
        # A model of an earlier release can have two spellings as two classes. The second keeps its place, unused.
        earlier[f"{key} {position}" if key in earlier else key] = name
    names |= earlier
    if unnamed := groups.pop(label_key(UNNAMED_ATTACK), None):
        groups[GENERAL_ATTACK] += unnamed
    small = [key for key, group in groups.items() if sum(distinct[label] for label in group) < MIN_ROWS]
    folded = sorted(set(small) - {BENIGN_KEY, GENERAL_ATTACK, *earlier})
    for key in folded:
        groups[GENERAL_ATTACK] += groups.pop(key)
    if len(keys := [*earlier, *sorted(groups.keys() - earlier)]) > MAX_CLASSES:
        raise InputError(f"the sites have {len(keys):,} classes, and the limit is {MAX_CLASSES}")
    return Classes(
        names=[names[key] for key in keys],
        rows=[sum(rows[label] for label in groups[key]) for key in keys],
        class_of={label: position for position, key in enumerate(keys) for label in groups[key]},
        folded=[names[key] for key in folded],
    )
