"""Print lines, tables and logs. Text from users' files stays text, with no markup and no control characters."""

import logging
from collections.abc import Mapping

import rich.box
import rich.table
from rich.console import Console
from rich.text import Text

from fedids.errors import printable
from fedids_report.summary import Table

_MIN_FILE_WIDTH = 160  # A file has no width of its own, and rich would assume 80.


def print_lines(*lines: str) -> None:
    """Print each line at once, with its control characters spelt out."""
    for line in lines:
        print(printable(line), flush=True)


def show_table(table: Table) -> None:
    """Print a table under its title, or nothing if it has no rows."""
    if not table.rows:
        return
    drawn = rich.table.Table(box=rich.box.SIMPLE_HEAD)
    holds_figures = len(table.header) > 2  # A table of two columns is a list of names and descriptions.
    for position, name in enumerate(table.header):
        drawn.add_column(name, justify="right" if holds_figures and position > 0 else "left", overflow="fold")
    for row in table.rows:
        drawn.add_row(*(Text(printable(cell)) for cell in row))
    console = Console()
    if not console.is_terminal:
        console.width = max(console.width, _MIN_FILE_WIDTH)
    print_lines("", table.title)
    console.print(drawn)


def show_fields(fields: Mapping[str, object]) -> None:
    """Print a JSON object for a person: a line for each key, and for a list its length and a line for each entry."""
    for key, value in fields.items():
        name = key.replace("_", " ")
        if isinstance(value, list):
            print_lines(f"{name}: {len(value)}", *(f"  {_as_text(entry)}" for entry in value))
        else:
            print_lines(f"{name}: {_as_text(value)}")


def _as_text(value: object) -> str:
    match value:
        case dict():
            return ", ".join(f"{key}: {_as_text(each)}" for key, each in value.items())
        case list():
            return ", ".join(map(_as_text, value)) or "none"
        case bool():
            return "yes" if value else "no"
        case None:
            return "none"
        case _:
            return str(value)


class _PrintableFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


def log_to_stderr() -> None:
    """Send the log of a long-running command to stderr, with the time on each line."""
    handler = logging.StreamHandler()
    handler.setFormatter(_PrintableFormatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    log = logging.getLogger("fedids")
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
