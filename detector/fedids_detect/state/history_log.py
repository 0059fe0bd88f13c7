"""Each host's recent past in the store, so that scores after a restart are those without one."""

from typing import Any

import numpy as np

from fedids.features.host_history import History
from fedids.features.input_spec import InputSpec
from fedids.features.schema import FeatureSchema
from fedids.model import Stream
from fedids_detect.state.store import Store

_CODES = "codes"
_MIN_ROWS_TO_COMPACT = 100_000
_ROWS_A_WRITE = 50  # What one entry costs to replay, however few rows it has.


class HistoryLog:
    """Appends the records that entered the host tables, and now and then writes the tables afresh."""

    def __init__(self, store: Store, stream: Stream) -> None:
        self._store, self._stream, self._rows, self._is_stale = store, stream, 0, True
        self._compacted_rows = self._written = 0
        if stored := store.fact("history"):
            self._replay(InputSpec.model_validate(stored["view"]), FeatureSchema.model_validate(stored["space"]))
        for history in self._histories().values():
            history.unsaved = [] if store.is_persistent else None

    def follow(self, stream: Stream) -> None:
        """A new model's stream takes over the hosts' past."""
        earlier, self._stream, self._is_stale = self._stream, stream, True
        if stream.model.input_spec.is_same_input(earlier.model.input_spec) and stream.model.input_spec.has_hosts:
            stream.extractor.continue_from(earlier.extractor)
            for hosts, bin_ids in earlier.binner.history.contents():
                stream.binner.history.remember(
                    hosts, stream.model.feature_schema.rebin(bin_ids, earlier.model.feature_schema)
                )
        for history in self._histories().values():
            history.unsaved = [] if self._store.is_persistent else None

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
            for hosts, records in history.contents() if must_compact else history.unsaved or ():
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
            history.unsaved = []

    def _must_compact(self) -> bool:
        return self._is_stale or self._rows > max(_MIN_ROWS_TO_COMPACT, self._compacted_rows)

    def _histories(self) -> dict[str, History[Any]]:
        if not self._stream.model.input_spec.has_hosts:
            return {}
        return {**self._stream.extractor.histories, _CODES: self._stream.binner.history}

    def _replay(self, earlier_spec: InputSpec, earlier: FeatureSchema) -> None:
        input_spec = self._stream.model.input_spec
        if not input_spec.is_same_input(earlier_spec):
            return
        histories, feature_schema = self._histories(), self._stream.model.feature_schema
        self._is_stale = earlier != feature_schema or earlier_spec != input_spec
        for name, hosts, content in self._store.execute("SELECT name, hosts, records FROM history ORDER BY id"):
            if name not in histories:  # It belongs to a later feature version than this model's.
                continue
            hosts = np.frombuffer(hosts)
            if name == _CODES:
                bin_ids = np.frombuffer(content, np.uint8).reshape(len(hosts), -1)
                histories[name].remember(hosts, feature_schema.rebin(bin_ids, earlier))
            else:
                histories[name].remember(hosts, np.frombuffer(content, np.float64).reshape(len(hosts), -1))
            self._rows += len(hosts) + _ROWS_A_WRITE
