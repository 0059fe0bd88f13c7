"""`fedids models`."""

from typing import Annotated, Any

from typer import Argument

from fedids_cli.options import AsJson, Folder


def list_(folder: Folder, as_json: AsJson = False) -> None:
    """List a site's or a coordinator's models, with their figures."""
    import json
    import sys

    from fedids.errors import printable
    from fedids_certs.authority import is_federation
    from fedids_cli.terminal import say, show
    from fedids_report.summary import Table, percent
    from fedids_server.service import status

    problems = status.Problems()
    found = status.models(folder, problems)[::-1] if is_federation(folder) else _at_site(folder)
    for problem in problems:
        print(printable(problem), file=sys.stderr)
    if as_json:
        print(json.dumps(found, indent=1))
        return
    rows = [
        [str(each["version"]), _state(each), *map(percent, (each["caught"], each["false_alarm_rate"]))]
        for each in found
    ]
    show(Table("On held-back rows, at the alarm threshold", ["model", "state", "caught", "false alarms"], rows))
    say(*["There is no model yet."] * (not rows))


def pin(folder: Folder, version: Annotated[int, Argument(metavar="VERSION")]) -> None:
    """Use this model at a site until it is unpinned. Newer ones wait."""
    from fedids_certs.site import SiteIdentity
    from fedids_client.state import models

    models.switch(folder, SiteIdentity(folder).invitation, version, pin=True)
    print(f"Model {version} is now model.fedids, and is pinned.")


def use(folder: Folder, version: Annotated[int, Argument(metavar="VERSION")]) -> None:
    """Use this model at a site, also one that it refused, and go on taking newer ones."""
    from fedids_certs.site import SiteIdentity
    from fedids_client.state import models

    models.switch(folder, SiteIdentity(folder).invitation, version, pin=False)
    print(f"Model {version} is now model.fedids.")


def unpin(folder: Folder) -> None:
    """Take new models again. One that is waiting needs fedids site approve."""
    from fedids_certs.site import SiteIdentity
    from fedids_client.state import models

    SiteIdentity(folder)
    models.unpin(folder)
    print("No model is pinned.")


def rollback(folder: Folder) -> None:
    """Go back to a site's previous model, and pin it."""
    from fedids_certs.site import SiteIdentity
    from fedids_client.state import models

    print(f"Model {models.roll_back(folder, SiteIdentity(folder).invitation)} is now model.fedids, and is pinned.")


def _at_site(folder: Folder) -> list[dict[str, Any]]:
    from fedids_certs.site import SiteIdentity
    from fedids_client.state import models
    from fedids_client.state.model_registry import ModelRegistry

    current, registry = (
        models.stored_number(folder / models.CURRENT, SiteIdentity(folder).invitation),
        ModelRegistry.load(folder),
    )
    return [
        {"version": number, "in_use": number == current, "pinned": number == registry.pinned} | reviewed.model_dump()
        for number, reviewed in sorted(registry.reviewed.items())
    ]


def _state(model: dict[str, Any]) -> str:
    from fedids_report.console_page import model_state

    if "kind" in model:
        return f"{model['kind']} ({model['reason']}), {model_state(model)}"
    states = ["in use" if model["in_use"] else model["verdict"], "pinned" * model["pinned"], model["reason"]]
    return ", ".join(filter(None, states))
