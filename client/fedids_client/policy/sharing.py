"""`[sharing]` in site.toml: the names that may leave a site."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from pydantic import Field

from fedids.errors import InputError
from fedids.records.labels.class_names import name_problem
from fedids.records.labels.labels import label_key
from fedids.storage.versioned_json import Stored
from fedids.types import Strict

LOGGED_FILE = "approved.json"
_TEMPLATE = Path(__file__).with_name("sharing.toml.template")
_MAX_LINE_CHARS = 100


class Sharing(Strict):
    """The approved class names, columns and category values. sharing.toml.template explains each key."""

    attacks: list[str] = Field(default_factory=list)
    benign: list[str] = Field(default_factory=list)
    withdrawn: list[str] = Field(default_factory=list)
    columns: list[str] = Field(default_factory=list)
    standard_words: list[str] = Field(default_factory=list)
    values: dict[str, list[str]] = Field(default_factory=dict)

    def with_class(self, name: str, *, is_benign: bool) -> Self:
        """With this class approved, unless it is listed already, was withdrawn, or cannot be shared."""
        listed_keys = map(label_key, [*self.attacks, *self.benign, *self.withdrawn])
        if label_key(name) in listed_keys or name_problem(name):
            return self
        if is_benign:
            return self.replace(benign=[*self.benign, name])
        return self.replace(attacks=[*self.attacks, name])

    def as_toml(self) -> str:
        """The tables `[sharing]` and `[sharing.values]`, with their comments."""
        lists = {key: _toml_literal(names) for key, names in self.model_dump(exclude={"values"}).items()}
        values = [f"{_toml_literal(column)} = {_toml_literal(words)}\n" for column, words in self.values.items()]
        return _TEMPLATE.read_text().format(**lists) + "".join(values)


class LoggedSharing(Stored):
    """approved.json: the approvals as the audit log last had them. It shows what was changed by hand since."""

    sharing: Sharing


def logged_sharing(folder: Path) -> Sharing | None:
    """None if approved.json is missing or damaged. Every approval is then logged again."""
    try:
        logged = LoggedSharing.read(folder / LOGGED_FILE)
    except InputError:
        return None
    return logged.sharing if logged else None


def shareable_by_key(class_names: Iterable[str]) -> dict[str, str]:
    """By `label_key`, one spelling of each class that may be shared. Listing a name by hand does not lift the rules."""
    return {label_key(name): name for name in class_names if not name_problem(name)}


def _toml_literal(value: str | list[str]) -> str:
    """JSON's strings and lists are also TOML's, but for the control character DEL."""
    text = json.dumps(value, ensure_ascii=False)
    if len(text) > _MAX_LINE_CHARS:
        text = json.dumps(value, ensure_ascii=False, indent=4)
    return text.replace("\x7f", "\\u007f")
