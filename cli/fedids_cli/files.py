"""Commands that make, describe and score files."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fedids.choices import Choices
from fedids_cli.data_options import takes_data_options
from fedids_cli.options import (
    Seed,
)


def generate(
    flows: Annotated[int, Option(min=1, metavar="N", help="How many flows to write.")],
    out: Annotated[Path, Option(metavar="FILE", help="The Zeek log to write.")],
    seed: Seed = 0,
    attacks: Annotated[
        str, Option(metavar="NAMES", help="all, none, or some of scan,flood,password,beacon,exfiltration.")
    ] = "all",
) -> None:
    """Write synthetic, labelled IoT and smart-grid flows."""
    from fedids_sim.synthetic import traffic

    names = [name.strip() for name in attacks.casefold().split(",")]
    traffic.generate(out, flows, seed, None if names == ["all"] else [] if names == ["none"] else names)
    print(f"Wrote {flows:,} synthetic flows to {out}.")


@takes_data_options()
def inspect(
    file: Annotated[Path, Argument(metavar="FILE|DIR|MODEL")],
    *,
    choices: Choices,
) -> None:
    """Show how a data file is understood, or what a model holds."""
    from fedids.model import model_file
    from fedids.records.loading import read_records
    from fedids_cli import descriptions

    if model_file.is_model_file(file):
        if choices != Choices():
            print("The data options do not apply to a model.", file=sys.stderr)
        descriptions.describe_model(model_file.load(file))
    else:
        descriptions.describe_records(read_records(file, choices))


def score(
    model: Annotated[Path, Argument(metavar="MODEL")],
    file: Annotated[Path, Argument(metavar="FILE")],
    out: Annotated[Path, Option(metavar="FILE", help="The CSV to write: prediction, score and alert for each row.")],
    lines: Annotated[bool, Option("--lines", help="Begin each row with the number of its line in FILE.")] = False,
) -> None:
    """Score every row of a file."""
    import fedids
    from fedids.model.scores_csv import write_scores

    if out.exists() and any(given.exists() and out.samefile(given) for given in (model, file)):
        raise fedids.InputError(f"{out}: --out would overwrite an input")
    rows, alerts = write_scores(fedids.load(model).score_file(file), out, with_lines=lines)
    print(f"Scored {rows:,} rows, of which {alerts:,} raise an alert.", file=sys.stderr)
