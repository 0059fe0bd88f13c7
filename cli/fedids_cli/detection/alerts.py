"""`fedids alerts`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from fedids_cli.options import AsJson, State

if TYPE_CHECKING:
    from fedids_detect.alerts.alert import Alert

_FIELDS = (
    *("id", "time", "severity", "class", "source", "destination", "port", "flows", "score", "verdict", "reasons"),
    *("sources", "destinations", "ports", "source_count", "destination_count", "port_count", "follows"),
)
_LISTS = {"source": "from {:,} hosts", "destination": "to {:,} hosts", "port": "on {:,} ports"}
_BECAUSE = {
    "severity": "more serious than",
    "size": "far larger than the records of",
    "rate": "a surge in",
    "persistence": "the busy part of",
}
_UNITS_S = {"m": 60, "h": 3600, "d": 86_400}


def list_(
    folder: State,
    name: Annotated[str | None, Option("--class", metavar="NAME", help="Only this class.")] = None,
    host: Annotated[str | None, Option(metavar="ADDRESS", help="Only from or to this host or network.")] = None,
    severity: Annotated[int, Option(min=1, max=3, metavar="N", help="Only this serious or more; 1 is the most.")] = 3,
    since: Annotated[str | None, Option(metavar="TIME", help="A date or a time, or such as 30m, 12h or 7d.")] = None,
    verdict: Annotated[str | None, Option(metavar="NAME", help="Only with this verdict, or none.")] = None,
    limit: Annotated[int | None, Option(min=1, metavar="N", help="The latest so many. A table shows 50.")] = None,
    in_full: Annotated[bool, Option("--full", help="Name all of an alert's hosts and ports, not only 20.")] = False,
    as_json: AsJson = False,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV.")] = False,
) -> None:
    """List alerts, the latest last."""
    import csv
    import json
    import sys

    from fedids.errors import printable
    from fedids.model.scores_csv import as_text_cell
    from fedids_detect.alerts import triage
    from fedids_detect.state.store import Store

    wanted = triage.AlertFilter(name, host, severity, _since_s(since) if since else 0, verdict)
    store = Store.existing(folder, read_only=True)
    found = triage.find_alerts(store, wanted, limit or (None if as_json or as_csv else 50), in_full=in_full)
    if as_json:
        print(json.dumps([alert.to_dict() for alert in found], indent=1))
    elif as_csv:
        rows = ([as_text_cell(printable(cell)) for cell in _cells(alert).values()] for alert in found)
        csv.writer(sys.stdout, lineterminator="\n").writerows([_FIELDS, *rows])
    else:
        show_alerts(found, f"{len(found)} alerts")
    if grown := triage.not_yet_shown(store, found):
        _note_as_shown(folder, grown)


def _note_as_shown(folder: Path, grown: list["Alert"]) -> None:
    """Listing must work without write access, and on a full disk."""
    import logging

    from fedids.errors import InputError
    from fedids_detect.alerts import triage
    from fedids_detect.state.store import Store

    try:
        triage.note_as_shown(Store.existing(folder), grown)
    except (InputError, OSError) as error:
        logging.getLogger("fedids").warning("A verdict will label only the records that were shown before: %s", error)


def show_alerts(found: list["Alert"], title: str) -> None:
    from fedids_cli.terminal import say

    say(title)
    for alert in found:
        cells = _cells(alert)
        ends = " > ".join(
            filter(None, (cells["source"], " port ".join(filter(None, (cells["destination"], cells["port"])))))
        )
        parts = (
            f"#{cells['id']}",
            cells["time"],
            cells["severity"],
            cells["class"],
            ends,
            f"{alert.flows:,} record{'s' * (alert.flows > 1)}",
        )
        say("  ".join(filter(None, (*parts, cells["verdict"] and f"verdict: {cells['verdict']}"))))
        say(*(f"    {line}" for line in (*_extent(alert), *alert.evidence.reasons)))


def _extent(alert: "Alert") -> list[str]:
    """What an alert covers beyond its first record."""
    lines = [f"{_BECAUSE[alert.because]} #{alert.follows}"] if alert.because else []
    for role, endpoints in alert.coverage.by_role.items():
        names = endpoints.names
        count = endpoints.count
        if count > 1:
            more = f" and {count - len(names):,} more" if count > len(names) else ""
            lines.append(f"{_LISTS[role].format(count)}: {', '.join(names)}{more}")
    if not alert.coverage.is_complete:
        lines.append("not all of its hosts were kept")
    return lines


def _cells(alert: "Alert") -> dict[str, str]:
    from datetime import datetime

    from fedids_detect.incidents.community_id import PORT_PROTOCOLS

    port = (
        alert.evidence.flow.get("destination_port")
        if alert.evidence.flow.get("protocol", "tcp") in PORT_PROTOCOLS
        else None
    )
    worded = {
        "time": datetime.fromtimestamp(alert.time_s).astimezone().isoformat(" ", "seconds"),
        "severity": alert.severity.label,
        "port": "" if port is None else f"{port:g}",
        "verdict": alert.verdict or "",
        "reasons": "; ".join(alert.evidence.reasons),
        "follows": alert.follows or "",
    }
    worded |= {f"{role}s": " ".join(endpoints.names) for role, endpoints in alert.coverage.by_role.items()}
    cells = alert.to_dict() | worded
    return {field: str(cells[field]) for field in _FIELDS}


def _since_s(text: str) -> float:
    import time

    import pyarrow as pa

    from fedids.errors import InputError
    from fedids.parsing import times

    if text[:-1].isdecimal() and text[-1].lower() in _UNITS_S:
        return time.time() - int(text[:-1]) * _UNITS_S[text[-1].lower()]
    try:
        return float(times.parse_user_times(pa.chunked_array([[text]]), "--since")[0])
    except InputError as error:
        raise InputError(f"--since {text}: write a time such as 2024-01-31 12:00, or 30m, 12h or 7d") from error
