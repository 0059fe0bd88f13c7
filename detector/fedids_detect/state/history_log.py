"""Each host's recent past in the store, so that scores after a restart are those without one."""

import numpy as np

from fedids.features.host_history import History
from fedids.features.schema import FeatureSchema
from fedids.model import Stream
from fedids_detect.state.store import Store

_CONTEXT, _CODES = "context", "codes"
_MIN_ROWS_TO_COMPACT = 100_000
_ROWS_A_WRITE = 50  # What one entry costs to replay, however few rows it has.


class HistoryLog:
    """Appends the records that entered the host tables, and now and then writes the tables afresh."""

    def __init__(self, store: Store, stream: Stream) -> None:
        self._store, self._stream, self._rows, self._is_stale = store, stream, 0, True
        self._compacted_rows = self._written = 0
        if (stored := store.fact("history")) and stored["view"] == stream.model.input_spec.model_dump():
            self._replay(FeatureSchema.model_validate(stored["space"]))
        for history in self._histories().values():
            history.entered = [] if store.is_persistent else None

    def follow(self, stream: Stream) -> None:
        """A new model's stream takes over the hosts' past."""
        earlier, self._stream, self._is_stale = self._stream, stream, True
        if stream.model.input_spec == earlier.model.input_spec and stream.model.input_spec.has_hosts:
            stream.extractor = earlier.extractor
            for hosts, bin_ids in earlier.binner.history.contents():
                stream.binner.history.remember(
                    hosts, stream.model.feature_schema.translated(bin_ids, earlier.model.feature_schema)
                )
        for history in self._histories().values():
            history.entered = [] if self._store.is_persistent else None

    def save(self) -> None:
        """Within a transaction, which may be tried again."""
        if not self._store.is_persistent:
            return
        if must_compact := self._must_compact():
            self._store.execute("DELETE FROM history")
            model = self._stream.model
            self._store.set_fact(
                "history", {"view": model.input_spec.model_dump(), "space": model.feature_schema.model_dump()}
            )
        self._written = 0
        for name, history in self._histories().items():
            for hosts, records in history.contents() if must_compact else history.entered or ():
                row = (name, hosts.tobytes(), records.tobytes())
                self._store.execute("INSERT INTO history VALUES (NULL, ?, ?, ?)", row)
                self._written += len(hosts) + _ROWS_A_WRITE

    def confirm(self) -> None:
        if not self._store.is_persistent:
            return
        if self._must_compact():
            self._rows, self._compacted_rows, self._is_stale = 0, self._written, False
        else:
            self._rows += self._written
        for history in self._histories().values():
            history.entered = []

    def _must_compact(self) -> bool:
        return self._is_stale or self._rows > max(_MIN_ROWS_TO_COMPACT, self._compacted_rows)

    def _histories(self) -> dict[str, History]:
        context = self._stream.extractor.history
        return {_CONTEXT: context, _CODES: self._stream.binner.history} if context else {}

    def _replay(self, earlier: FeatureSchema) -> None:
        histories, feature_schema = self._histories(), self._stream.model.feature_schema
        self._is_stale = earlier != feature_schema
        for name, hosts, content in self._store.execute("SELECT name, hosts, records FROM history ORDER BY id"):
            hosts = np.frombuffer(hosts)
            records = np.frombuffer(content, np.uint8 if name == _CODES else np.float64).reshape(len(hosts), -1)
            histories[name].remember(hosts, feature_schema.translated(records, earlier) if name == _CODES else records)
            self._rows += len(hosts) + _ROWS_A_WRITE
