"""The command's entry point. Commands import what they need when they run, so that `--help` is quick."""

import sys
from collections.abc import Callable

import typer

from fedids_cli import federation, files, site, status, training


def _group(summary: str, *commands: Callable[..., None]) -> typer.Typer:
    group = typer.Typer(
        help=summary, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
    )
    for command in commands:
        group.command()(command)
    return group


app = _group(
    "A federated intrusion detector for IoT and smart-grid networks.",
    *(training.demo, files.generate, files.inspect, training.simulate, files.score),
    *(federation.coordinator, federation.train, status.status),
)
app.add_typer(
    _group(
        "Set up a federation and keep its roster.",
        federation.init,
        federation.admit,
        federation.revoke,
        federation.renew,
    ),
    name="federation",
)
app.add_typer(
    _group("Take part in a federation.", site.init, site.run, site.preview, site.approve, site.trust), name="site"
)


def main() -> None:
    try:
        app()
    except Exception as error:
        from fedids.errors import InputError
        from fedids_certs.documents import IdentityError
        from fedids_cli.terminal import printable
        from fedids_protocol.errors import ProtocolError

        if not isinstance(error, InputError | IdentityError | ProtocolError | OSError):
            raise
        print(f"fedids: {printable(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError | IdentityError) else 1)
