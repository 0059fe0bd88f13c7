"""`[sharing]` in site.toml: the names that a site has approved, and those that `site init` lists."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Self

from pydantic import Field

from fedids.errors import InputError
from fedids.features.binning import CategoryColumn, TokenColumn, value_hash
from fedids.model import model_file
from fedids.parsing.private_text import has_ip_or_mac
from fedids.records import Records
from fedids.records.labels.class_names import name_problem
from fedids.records.labels.labels import label_key
from fedids.storage.versioned_json import Stored
from fedids.types import Strict
from fedids_client.privacy import suggestions
from fedids_client.privacy.standard_words import is_standard
from fedids_client.state import models

_LONGEST_LINE = 100


class Sharing(Strict):
    """sharing.toml.template explains each key."""

    attacks: list[str] = Field(default_factory=list)
    benign: list[str] = Field(default_factory=list)
    withdrawn: list[str] = Field(default_factory=list)
    columns: list[str] = Field(default_factory=list)
    standard_words: list[str] = Field(default_factory=list)
    values: dict[str, list[str]] = Field(default_factory=dict)

    def with_class(self, name: str, *, is_benign: bool) -> Self:
        if label_key(name) in map(label_key, [*self.attacks, *self.benign, *self.withdrawn]) or name_problem(name):
            return self
        lists = {"benign": [*self.benign, name]} if is_benign else {"attacks": [*self.attacks, name]}
        return self.model_copy(update=lists)

    def as_toml(self) -> str:
        template = Path(__file__).with_name("sharing.toml.template").read_text()
        lists = {key: _as_toml(names) for key, names in self.model_dump(exclude={"values"}).items()}
        values = [f"{_as_toml(column)} = {_as_toml(words)}\n" for column, words in self.values.items()]
        return template.format(**lists) + "".join(values)


class LoggedSharing(Stored):
    """approved.json: the approvals as the audit log has them. It shows what was changed by hand since."""

    sharing: Sharing

    @classmethod
    def of(cls, folder: Path) -> Sharing | None:
        try:
            logged = cls.read(folder / "approved.json")
        except InputError:  # Everything is then logged again.
            return None
        return logged.sharing if logged else None


@dataclass(frozen=True)
class ModelNames:
    """What the federation's model holds, and every member therefore knows. All empty before the first model."""

    classes: tuple[str, ...] = ()  # The first is benign.
    known_attacks: tuple[str, ...] = ()  # Also those of a later model, which the site has refused or holds.
    features: frozenset[str] = frozenset()
    hashes: frozenset[tuple[str, int]] = frozenset()  # A column, and one of its values or words.


def federation_model(folder: Path) -> ModelNames:
    """Of the model that the site uses."""
    in_use, registry = _names_of(folder / models.CURRENT), models.ModelRegistry.of(folder)
    later = [
        _names_of(models.kept_file(folder, number)) for number in (registry.latest, registry.federation_model) if number
    ]
    attacks = dict.fromkeys(name for model in (in_use, *later) for name in model.classes[1:])
    return replace(in_use, known_attacks=tuple(attacks))


def _names_of(path: Path) -> ModelNames:
    try:
        found = path.stat()
        return _names_in(path.resolve(), (found.st_ino, found.st_mtime_ns, found.st_size))
    except (FileNotFoundError, InputError):  # A damaged model is replaced by the next training.
        return ModelNames()


@lru_cache(4)
def _names_in(path: Path, stamp: tuple[int, int, int]) -> ModelNames:
    """`stamp` changes with the file. Digests ask every few seconds, and loading a model is slow."""
    model = model_file.load(path, own_threshold=False)
    if model.number is None:  # Unsigned, so trained here. Its names have never left.
        return ModelNames()
    hashes: set[tuple[str, int]] = set()
    for column in model.feature_schema.columns:
        if isinstance(column, CategoryColumn):
            hashes.update((column.source, value) for value in column.hashes)
        elif isinstance(column, TokenColumn):
            hashes.add((column.source, column.hash))
    return ModelNames(tuple(model.classes), features=frozenset(model.feature_schema.names), hashes=frozenset(hashes))


def first_approvals(records: Records, model: ModelNames) -> Sharing:
    """What `site init` lists. A site that has already trained gets only those names that are in its model."""
    labels, words = records.labels.distinct, suggestions.word_columns(records)
    attacks = by_key(label.spelling for label in labels if label.is_attack)
    benign = by_key(label.spelling for label in labels if not label.is_attack)
    values = {column: sorted(suggestions.suggested_values(records, column, rows)) for column, rows in words.items()}
    if model.classes:
        attacks = {key: name for key, name in attacks.items() if key in by_key(model.classes)}
        for column, listed in values.items():
            values[column] = [word for word in listed if (column, value_hash(word)) in model.hashes]

    # A historian's tags can hold addresses, and the names of columns leave openly.
    columns = [
        name for name in records.inputs.columns.column_names if name in model.features or not has_ip_or_mac(name)
    ]
    if records.input_spec.kind == "flows":
        standard_words = [column for column in columns if column in suggestions.FLOW_CATEGORIES]
    else:
        standard_words = [column for column, rows in words.items() if has_standard_words(records, column, rows)]
    return Sharing(
        attacks=list(attacks.values()),
        benign=list(benign.values()),
        columns=columns if records.input_spec.kind == "table" else [],
        standard_words=standard_words,
        values={column: listed for column, listed in values.items() if listed},
    )


def has_standard_words(records: Records, column: str, rows: Mapping[str, int]) -> bool:
    return column not in records.text and any(map(is_standard, rows))


def by_key(class_names: Iterable[str]) -> dict[str, str]:
    """One spelling for each class, of those that may be shared. Listing a name by hand does not lift the rules."""
    return {label_key(name): name for name in class_names if not name_problem(name)}


def _as_toml(value: str | list[str]) -> str:
    """JSON's strings and lists are also TOML's, but for one control character."""
    line = json.dumps(value, ensure_ascii=False)
    text = line if len(line) <= _LONGEST_LINE else json.dumps(value, ensure_ascii=False, indent=4)
    return text.replace("\x7f", "\\u007f")
