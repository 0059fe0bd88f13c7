"""`fedids alerts mark`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from fedids_cli.options import State

if TYPE_CHECKING:
    from fedids_detect.alerts.verdict_names import KnownNames


def mark(
    folder: State,
    ids: Annotated[list[int], Argument(metavar="ID...", min=1, max=2**62)],
    verdict: Annotated[str, Option("--as", metavar="VERDICT", help="benign, attack, a class's name, or none.")],
    new_class: Annotated[
        bool, Option("--new-class", help="VERDICT is a new class, and other sites may get to see its name.")
    ] = False,
) -> None:
    """Give a verdict, which labels the alerts' records in the next training."""
    from fedids_cli.terminal import say
    from fedids_detect.alerts import verdict_names, verdicts
    from fedids_detect.state.store import Store

    store = Store.existing(folder)
    site, site_names = _site_of(folder)
    known = site_names.including_stored(store)
    found = known.find(verdict)
    name = found or known.new_class(verdict, is_deliberate=new_class)

    withdrawn_before = verdict_names.withdrawn_classes(store)
    kept = verdicts.mark(store, ids, name)
    say(f"Marked {len(kept)} {'alert' if len(kept) == 1 else 'alerts'}, with {sum(kept.values()):,} records.")
    if found is None:
        verdict_names.add_own_class(store, name)
    if new_class and (found is None or found in known.attacks):
        say(_approve(site, name))
    elif found is None:
        say(f"{name!r} is a new class. To other sites it is just an attack, unless you add --new-class.")
    for withdrawn in sorted(set(verdict_names.withdrawn_classes(store)) - set(withdrawn_before)):
        say(f"No verdict names {withdrawn!r} any more. The next model drops it, unless a site has its rows.")


def _site_of(state: Path) -> tuple[Path | None, "KnownNames"]:
    """The site whose folder is or holds this detector's state, and the classes of its policy."""
    from fedids.errors import InputError
    from fedids_detect.alerts.verdict_names import KnownNames

    state = state.resolve()
    for folder in (state, *state.parents):
        if not (folder / "site.toml").exists():
            continue
        try:
            from fedids_client.policy.sharing import Sharing
            from fedids_client.policy.site_policy import Policy
            from fedids_client.state.model_names import model_names

            policy = Policy.read(folder)
        except (ImportError, InputError):  # The detector's slim install, or a broken policy, must not stop an analyst.
            continue
        if (folder / policy.detector.state).resolve() == state:
            sharing, classes = policy.sharing or Sharing(), model_names(folder).classes
            benign = [*policy.data.benign, *sharing.benign, *classes[:1]]
            return folder, KnownNames(benign, [*classes[1:], *sharing.attacks], policy.classes, sharing.withdrawn)
    return None, KnownNames()


def _approve(site: Path | None, name: str) -> str:
    import shlex

    if site is None:
        return f"A site shares this name only after: fedids site share SITE --class {shlex.quote(name)}"
    from fedids_client.policy import approvals, sharing_edits

    approvals.change(site, "alerts mark --new-class", lambda sharing: sharing_edits.with_class(sharing, name))
    return (
        f"{name!r} is approved in {site / 'site.toml'}. The next training tells it to the coordinator and all members."
    )
