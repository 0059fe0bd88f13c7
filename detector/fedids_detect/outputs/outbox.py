"""Alerts are stored first and sent afterwards, so that an output which is down loses none."""

import logging
import time

from fedids_detect.alerts.triage import as_alert
from fedids_detect.outputs.formats import Format
from fedids_detect.outputs.sinks import BusyError, Sink
from fedids_detect.state.store import Store

_PAGE = 500

log = logging.getLogger("fedids")


class Outbox:
    def __init__(self, store: Store, form: Format, sink: Sink, retry_s: float) -> None:
        self._store, self._format, self._sink = store, form, sink
        self._retry_s = retry_s
        self._may_be_repeat, self._next_try_s = True, 0.0
        self.problem: str | None = None

    def send(self) -> None:
        """Everything that waits, unless the output failed a moment ago."""
        if time.monotonic() >= self._next_try_s:
            self._try_sending()

    def finish(self) -> None:
        """At the end of the input. It waits for a slow reader, and raises OSError if the output is down."""
        while isinstance(self._try_sending(), BusyError):
            time.sleep(0.05)
        if self.problem:
            raise OSError(self.problem)

    def _try_sending(self) -> OSError | None:
        try:
            while (lines := self._page()) or self._may_be_repeat:
                self._sink.send(lines, may_be_repeat=self._may_be_repeat)
                self._store.execute("DELETE FROM outbox")
                self._may_be_repeat = False
            self._sink.check()
        except OSError as error:
            if isinstance(error, BrokenPipeError) and not self._store.is_persistent:
                raise
            if not self.problem:
                log.warning("Alerts cannot be sent, and wait in the store: %s", error)
            self._may_be_repeat, self._next_try_s = True, time.monotonic() + self._retry_s
            self.problem = f"alerts cannot be sent: {error}"
            return error
        self.problem = None
        return None

    def _page(self) -> list[tuple[int, bytes]]:
        """A line is fixed once it is in the outbox, although its incident may grow, so a repeat can be recognised."""
        store = self._store
        if lines := store.execute("SELECT severity, line FROM outbox ORDER BY id").fetchall():
            return list(map(tuple, lines))
        rows = store.execute(f"SELECT * FROM alerts WHERE NOT is_queued ORDER BY id LIMIT {_PAGE}").fetchall()
        lines = [(row["severity"], self._format.line(as_alert(row))) for row in rows]
        if rows:
            with store.transaction():
                store.execute_each("INSERT INTO outbox VALUES (NULL, ?, ?)", lines)
                store.execute_each("UPDATE alerts SET is_queued = 1 WHERE id = ?", [[row["id"]] for row in rows])
        return lines


def unsent(store: Store) -> int:
    query = "SELECT (SELECT count(*) FROM alerts WHERE NOT is_queued) + (SELECT count(*) FROM outbox)"
    return int(store.execute(query).fetchone()[0])
