"""Every record's score as `fedids score` writes it, each once: the store knows how long the file should be."""

import os
from pathlib import Path

from fedids.errors import InputError, error_context
from fedids.model import scores_csv
from fedids_detect.scoring import Scored
from fedids_detect.state.store import Store


class ScoreLog:
    def __init__(self, path: Path | None, store: Store) -> None:
        self._path, self._store, self._waiting = path, store, list[bytes]()
        self._fact = f"length of {path and path.resolve()}"
        self._length = self._written = 0
        if path:
            with error_context(path):
                if path.exists() and not path.is_file():
                    raise InputError("--scores needs a regular file")
                path.touch()
                self._length = min(store.fact(self._fact, 0), path.stat().st_size)

    def add(self, scored: Scored) -> None:
        if self._path:
            self._waiting.append(scores_csv.as_csv(scored.of_records.to_frame(scored.model.classes)))

    def save(self) -> None:
        if not self._path or (self._length and not self._waiting):
            self._written = self._length
            return
        with self._path.open("ab") as file:
            file.truncate(length := min(self._length, file.tell()))
            self._written = length + file.write(b"".join([scores_csv.HEADER * (not length), *self._waiting]))
            file.flush()
            os.fsync(file.fileno())
        self._store.set_fact(self._fact, self._written)

    def confirm(self) -> None:
        self._length, self._waiting = self._written, []
