"""The command's entry point. Commands import what they need when they run, so that `--help` is quick."""

import sys

import typer

from fedids_cli import files, training

app = typer.Typer(
    help="A federated intrusion detector for IoT and smart-grid networks.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (training.demo, files.generate, files.inspect, training.simulate, files.score):
    app.command()(command)


def main() -> None:
    try:
        app()
    except Exception as error:
        from fedids.errors import InputError
        from fedids_cli.terminal import printable
        from fedids_protocol.errors import ProtocolError

        if not isinstance(error, InputError | ProtocolError | OSError):
            raise
        print(f"fedids: {printable(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
