"""A running detector's allowlist, which is read again when its file changes."""

import logging
from pathlib import Path

from fedids.errors import InputError
from fedids.model import Model
from fedids_detect.alerts.allowlist import Allowlist
from fedids_detect.state.store import MODEL_CLASSES, StateKey, Store
from fedids_detect.watched_file import WatchedFile

# An allowlist may name an earlier model's class, so that a rollback cannot stop the detector.
_ALL_ATTACK_CLASSES = StateKey[list[str]]("all_classes")

log = logging.getLogger("fedids")


class WatchedAllowlist:
    """The last usable content of an allowlist file.

    Attributes:
        current: The allowlist in use, or None if the detector has none.
        problem: Why the file's latest content is not in use, if so.
    """

    def __init__(self, path: Path | None, store: Store, model: Model) -> None:
        """Read the file, if there is one. At the start, a file that cannot be used raises InputError."""
        self._path = path
        self._store = store
        self._file = WatchedFile(path)
        last_attack_classes = store.get(MODEL_CLASSES, [])[1:]
        self._attack_classes = store.get(_ALL_ATTACK_CLASSES, last_attack_classes)
        self.current = self._load(model)
        self.problem: str | None = None

    def reload_if_changed(self, model: Model) -> None:
        """Take up a changed file. One that cannot be used sets `problem` instead."""
        if self._file.has_changed():
            self._reload(model)

    def retry_with(self, new_model: Model) -> None:
        """Try a refused file again, since it may have named a class that only the new model has."""
        if self.problem:
            self._reload(new_model)

    def save(self) -> None:
        """Store the classes that an allowlist may name."""
        self._store.put(_ALL_ATTACK_CLASSES, self._attack_classes)

    def confirm(self) -> None:
        """Do nothing, since `save` always writes all the classes."""

    def _reload(self, model: Model) -> None:
        try:
            self.current = self._load(model)
        except InputError as error:
            log.warning("Going on as before: %s", error)
            self.problem = f"the earlier allowlist stays in use: {error}"
        else:
            log.info("Took up the changed allowlist.")
            self.problem = None

    def _load(self, model: Model) -> Allowlist | None:
        self._attack_classes = list(dict.fromkeys([*self._attack_classes, *model.classes[1:]]))
        return Allowlist(self._path, model, self._attack_classes) if self._path else None
