"""`--scores`: a CSV file with every record's score, as `fedids score` writes it."""

import os
from pathlib import Path

from fedids.errors import InputError, error_context
from fedids.model import scores_csv
from fedids_detect.scoring import ScoredBatch
from fedids_detect.state.store import StateKey, Store


class ScoreLog:
    """Writes each score exactly once.

    The file's length is committed with the input position. Whatever lies beyond that length is from a transaction
    that failed, and is cut off before the next write.
    """

    def __init__(self, path: Path, store: Store) -> None:
        """Create the file if need be, and raise InputError if it cannot be written."""
        self._path = path
        self._store = store
        self._length_key = StateKey[int](f"length of {path.resolve()}")
        with error_context(path):
            if path.exists() and not path.is_file():
                raise InputError("--scores needs a regular file")
            path.touch()
            self._committed_bytes = min(store.get(self._length_key, 0), path.stat().st_size)
        self._written_bytes = self._committed_bytes
        self._unsaved: list[bytes] = []

    def add(self, scored: ScoredBatch) -> None:
        """Buffer a line for each input row that the batch completes."""
        self._unsaved.append(scores_csv.as_csv(scored.input_predictions.to_frame(scored.model.classes)))

    def save(self) -> None:
        """Append the buffered lines, force them to disk, and store the new length."""
        has_header = self._committed_bytes > 0
        if has_header and not self._unsaved:
            return
        with self._path.open("ab") as file:
            start = min(self._committed_bytes, file.tell())  # The file may have been rotated or emptied.
            file.truncate(start)
            header = scores_csv.HEADER if start == 0 else b""
            self._written_bytes = start + file.write(b"".join([header, *self._unsaved]))
            file.flush()
            os.fsync(file.fileno())
        self._store.put(self._length_key, self._written_bytes)

    def confirm(self) -> None:
        """Forget the lines that are now committed."""
        self._committed_bytes = self._written_bytes
        self._unsaved = []
