"""Printing. Text from users' files stays text: no markup, no control characters."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rich import box, progress, table
from rich.console import Console
from rich.text import Text

from fedids.errors import printable
from fedids.evaluation.results import Results
from fedids.records.records import NOT_IN_FLOW_RECORD
from fedids_report import summary
from fedids_report.summary import Table


def say(*lines: str) -> None:
    for line in lines:
        print(printable(line), flush=True)


def show(content: Table) -> None:
    if not content.rows:
        return
    drawn = table.Table(box=box.SIMPLE_HEAD)
    for position, name in enumerate(content.header):
        drawn.add_column(name, justify="right" if position and len(content.header) > 2 else "left", overflow="fold")
    for row in content.rows:
        drawn.add_row(*(Text(printable(cell)) for cell in row))
    say("", content.title)
    console = Console()
    console.width = console.width if console.is_terminal else max(console.width, 160)  # A file has no width.
    console.print(drawn)


def show_results(results: Results, folder: Path) -> None:
    if reasons := [f"{name} ({why})" for name, why in results.left_out.items() if why != NOT_IN_FLOW_RECORD]:
        say(f"Left out: {', '.join(reasons)}.")
    say("", summary.headline(results), *summary.cautions(results), *results.notes)
    for content in (summary.caught, summary.sites, summary.gains, summary.comparison):
        show(content(results))
    say(summary.cost(results), f"Wrote model.fedids, metrics.json and report.html to {folder}.")


class _PrintableLines(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


def log_to_stderr() -> None:
    handler, log = logging.StreamHandler(), logging.getLogger("fedids")
    handler.setFormatter(_PrintableLines("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False


@contextmanager
def round_progress() -> Iterator[Callable[[str, int, int], None]]:
    """A bar on a terminal. Elsewhere a line for each stage after the survey, which is where bad input shows."""
    console = Console(stderr=True)
    columns = progress.TextColumn("{task.description}"), progress.BarColumn(), progress.MofNCompleteColumn()
    with progress.Progress(
        *columns, "round trips", console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("reading", total=None)
        announced = {"survey"}

        def update(stage: str, rounds: int, expected: int) -> None:
            bar.update(task, description=stage, completed=rounds, total=max(rounds, expected))
            if not console.is_terminal and stage not in announced:
                announced.add(stage)
                print(f"{stage} (after {rounds} round trips)", flush=True)

        yield update
