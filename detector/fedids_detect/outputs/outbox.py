"""Sends alerts from the store, so that an output which is down loses none."""

import logging
import time

from fedids_detect.alerts.alert import Alert
from fedids_detect.incidents.alarm import Severity
from fedids_detect.outputs.formats import Format
from fedids_detect.outputs.sinks import AlertLine, BusyError, Sink
from fedids_detect.state.store import Store

_PAGE_ALERTS = 500
_BUSY_PAUSE_S = 0.05

log = logging.getLogger("fedids")


class Outbox:
    """Moves alerts to the table `outbox` a page at a time, and deletes a page once the sink has taken it.

    Attributes:
        problem: Why alerts cannot be sent, if the last attempt failed.
    """

    def __init__(self, store: Store, alert_format: Format, sink: Sink, retry_s: float) -> None:
        """After a failure, `send` leaves the sink alone for `retry_s` seconds."""
        self._store = store
        self._format = alert_format
        self._sink = sink
        self._retry_s = retry_s
        self._next_try_s = 0.0
        self._may_be_repeat = True  # An earlier process may have died between sending a page and deleting it.
        self.problem: str | None = None

    def send(self) -> None:
        """Send everything that waits, unless the output failed a moment ago."""
        if time.monotonic() >= self._next_try_s:
            self._try_sending()

    def finish(self) -> None:
        """Send the last alerts. It waits for a slow reader, and raises OSError if the output is down."""
        while isinstance(self._try_sending(), BusyError):
            time.sleep(_BUSY_PAUSE_S)
        if self.problem:
            raise OSError(self.problem)

    def _try_sending(self) -> OSError | None:
        """Send all pages, and return the error if that fails."""
        try:
            self._send_pages()
        except OSError as error:
            if isinstance(error, BrokenPipeError) and not self._store.is_persistent:
                raise  # The reader has gone, and there is nowhere to keep alerts for the next.
            if not self.problem:
                log.warning("Alerts cannot be sent, and wait in the store: %s", error)
            self._may_be_repeat = True
            self._next_try_s = time.monotonic() + self._retry_s
            self.problem = f"alerts cannot be sent: {error}"
            return error
        self.problem = None
        return None

    def _send_pages(self) -> None:
        lines = self._next_page()
        # At the start and after a failure, even an empty page is sent: it creates a file, or shows that a sink works.
        while lines or self._may_be_repeat:
            self._sink.send(lines, may_be_repeat=self._may_be_repeat)
            self._store.execute("DELETE FROM outbox")
            self._may_be_repeat = False
            lines = self._next_page()
        self._sink.check()

    def _next_page(self) -> list[AlertLine]:
        """A line is fixed once it is in the outbox, although its incident may grow, so a repeat can be recognised."""
        store = self._store
        if queued := store.execute("SELECT severity, line FROM outbox ORDER BY id").fetchall():
            return [AlertLine(Severity(row["severity"]), row["line"]) for row in queued]

        rows = store.execute("SELECT * FROM alerts WHERE NOT is_queued ORDER BY id LIMIT ?", [_PAGE_ALERTS]).fetchall()
        alerts = [Alert.from_row(row) for row in rows]
        lines = [AlertLine(alert.severity, self._format.line(alert)) for alert in alerts]
        if alerts:
            with store.transaction():
                store.execute_each("INSERT INTO outbox (severity, line) VALUES (?, ?)", lines)
                store.execute_each("UPDATE alerts SET is_queued = 1 WHERE id = ?", [[alert.id] for alert in alerts])
        return lines


def count_unsent(store: Store) -> int:
    """How many alerts wait in the store."""
    query = "SELECT (SELECT count(*) FROM alerts WHERE NOT is_queued) + (SELECT count(*) FROM outbox)"
    return int(store.execute(query).fetchone()[0])
