"""`fedids alerts mark`."""

from typing import Annotated

from typer import Argument, Option

from fedids_cli.options import State


def mark(
    folder: State,
    ids: Annotated[list[int], Argument(metavar="ID...", min=1, max=2**62)],
    verdict: Annotated[str, Option("--as", metavar="VERDICT", help="benign, attack, a class's name, or none.")],
) -> None:
    """Give a verdict, which labels the alerts' records in the next training."""
    from fedids_detect import review
    from fedids_detect.store import Store

    kept = review.mark(Store.existing(folder), ids, verdict)
    print(f"Marked {len(kept)} alert{'s' * (len(kept) > 1)}, with {sum(kept.values()):,} records.")
