"""`fedids site share`."""

from typing import Annotated

from typer import Option

from fedids_cli.options import Folder


def share(
    folder: Folder,
    classes: Annotated[list[str] | None, Option("--class", metavar="NAME", help="A class's name.")] = None,
    columns: Annotated[
        list[str] | None, Option("--column", metavar="COL", help="A new column, with the values that init would list.")
    ] = None,
    values: Annotated[list[str] | None, Option("--value", metavar="COL=VALUE", help="One category value.")] = None,
    all_values_of: Annotated[
        list[str] | None, Option("--values", metavar="COL", help="All the common values that a column has today.")
    ] = None,
    withdraw: Annotated[bool, Option("--withdraw", help="Take these approvals back.")] = False,
) -> None:
    """Approve names that may leave this site. Each option can be repeated, and the audit log has each change."""
    from fedids.errors import InputError
    from fedids_cli.federation import share_flags
    from fedids_cli.output.sharing import show_approvals

    if not (classes or columns or values or all_values_of):
        raise InputError("name what to share, with --class, --column, --value or --values")
    names = share_flags.Names(
        classes=classes or [],
        columns=columns or [],
        values=[share_flags.ColumnValue.parse(text) for text in values or []],
        all_values_of=all_values_of or [],
    )
    edit = share_flags.withdraw if withdraw else share_flags.approve
    show_approvals(edit(folder, names))
