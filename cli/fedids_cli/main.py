"""The command's entry point. Commands import what they need when they run, so that `--help` is quick."""

import sys
from collections.abc import Callable
from typing import Any

import typer
from typer.core import TyperGroup

from fedids_cli import files, status
from fedids_cli.detection import alerts, calibrate, detect, mark
from fedids_cli.federation import coordinator, models, share, site
from fedids_cli.simulation import compare, simulate


def _group(summary: str, *commands: Callable[..., None], default: str = "") -> typer.Typer:
    class Group(TyperGroup):
        def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
            """`fedids alerts DIR` is `fedids alerts list DIR`."""
            is_bare = default and args and args[0] not in (*self.commands, "--help")
            return super().parse_args(ctx, [default, *args] if is_bare else args)

    group = typer.Typer(
        cls=Group,
        help=summary,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for command in commands:
        group.command(command.__name__.rstrip("_"))(command)
    return group


app = _group(
    "A federated intrusion detector for IoT and smart-grid networks.",
    *(simulate.demo, files.generate, files.inspect, simulate.simulate, files.score),
    *(detect.detect, calibrate.calibrate, compare.compare, compare.partition),
    *(coordinator.coordinator, coordinator.train, coordinator.console, status.status),
)
app.add_typer(
    _group(
        "Set up a federation and keep its roster.",
        coordinator.init,
        coordinator.admit,
        coordinator.revoke,
        coordinator.renew,
    ),
    name="federation",
)
app.add_typer(
    _group("Take part in a federation.", site.init, site.run, site.preview, share.share, site.approve, site.trust),
    name="site",
)
app.add_typer(
    _group("List a detector's alerts, and give verdicts.", alerts.list_, mark.mark, default="list"), name="alerts"
)
app.add_typer(
    _group(
        "List, pin and roll back models.",
        models.list_,
        models.use,
        models.pin,
        models.unpin,
        models.rollback,
        default="list",
    ),
    name="models",
)


def main() -> None:
    try:
        app()
    except Exception as error:
        from fedids.errors import InputError, printable

        # By name, because the detector's slim install cannot import the packages that hold the other two.
        kinds = {kind.__name__ for kind in type(error).__mro__}
        is_bad_input = isinstance(error, InputError) or "IdentityError" in kinds
        if not (is_bad_input or isinstance(error, OSError) or "ProtocolError" in kinds):
            raise
        print(f"fedids: {printable(str(error))}", file=sys.stderr)
        sys.exit(2 if is_bad_input else 1)
