"""`fedids status`."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from fedids_cli.options import AsJson, Folder


def status(
    folder: Folder,
    as_json: AsJson = False,
    check: Annotated[
        bool, Option("--check", help="Exit with 1 if it is stopped, stalled or failing, or has lost input.")
    ] = False,
    acknowledge: Annotated[bool, Option("--acknowledge", help="First clear a detector's list of losses.")] = False,
) -> None:
    """Show the state of a coordinator, a site or a detector."""
    from fedids.errors import InputError
    from fedids_cli.terminal import say
    from fedids_detect.monitoring.status import read_status
    from fedids_detect.state import losses, store

    if acknowledge:
        losses.acknowledge(store.Store.existing(folder))
    facts: dict[str, Any] = {}
    if (folder / store.NAME).exists():
        facts = {"role": "detector"} | read_status(folder)
    if (folder / "invitation.json").exists():  # The detector's slim install never gets here.
        facts = _party(folder, facts)
    if not facts:
        raise InputError(f"{folder}: it is not the folder of a federation, a site or a detector")
    if as_json:
        print(json.dumps({"format_version": 1} | facts, indent=1))
    else:
        for key, value in facts.items():
            entries = [f"  {_words(entry)}" for entry in value] if isinstance(value, list) else []
            say(f"{key.replace('_', ' ')}: {len(value) if isinstance(value, list) else _words(value)}", *entries)
    if check and not _is_well(facts):
        raise Exit(1)


def _is_well(facts: dict[str, Any]) -> bool:
    is_up = facts.get("connected", facts["running"])
    detector = facts.get("detector", facts)  # A site's folder may be its detector's too.
    has_stopped = detector.get("live") and not detector["running"]
    return bool(is_up) and not any(
        (facts.get("problem"), detector.get("problem"), detector.get("stalled"), has_stopped)
    )


def _words(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key}: {_words(each)}" for key, each in value.items())
    if isinstance(value, list):
        return ", ".join(map(_words, value)) or "none"
    return ("yes" if value else "no") if isinstance(value, bool) else "none" if value is None else str(value)


def _party(folder: Path, detector: dict[str, Any]) -> dict[str, Any]:
    from fedids_certs.authority import is_federation
    from fedids_certs.site import is_site

    if is_federation(folder):
        from fedids_server.service.status import overview as federation_overview

        return federation_overview(folder)
    if not is_site(folder):
        return detector
    from fedids_client.service.status import overview as site_overview

    return site_overview(folder) | ({"detector": detector, "drift": detector.get("drift")} if detector else {})
