"""`fedids status`."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from fedids_cli.options import AsJson, Folder

Status = dict[str, Any]  # The object that `--json` prints. Its keys depend on the role.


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
    from fedids_cli.output.terminal import show_fields
    from fedids_detect.monitoring.status import read_status
    from fedids_detect.state import losses, store

    if acknowledge:
        losses.acknowledge(store.Store.existing(folder))
    detector = None
    if (folder / store.NAME).exists():
        detector = {"role": "detector"} | read_status(folder)
    # The detector's own image cannot import what `_federation_status` needs, and never has an invitation.
    federation = _federation_status(folder, detector) if (folder / "invitation.json").exists() else None
    found = federation or detector
    if found is None:
        raise InputError(f"{folder}: it is not the folder of a federation, a site or a detector")

    if as_json:
        print(json.dumps({"format_version": 1} | found, indent=1))
    else:
        show_fields(found)
    if check and not _is_healthy(found):
        raise Exit(1)


def _federation_status(folder: Path, detector: Status | None) -> Status | None:
    """The status of the coordinator or the site that has this folder. A site's includes that of a detector there."""
    from fedids_certs.authority import is_federation
    from fedids_certs.site import is_site

    if is_federation(folder):
        from fedids_server.service.status import overview as coordinator_overview

        return dict(coordinator_overview(folder))
    if not is_site(folder):
        return None
    from fedids_client.service.status import overview as site_overview

    site: Status = dict(site_overview(folder))
    if detector:
        site |= {"detector": detector, "drift": detector.get("drift")}
    return site


def _is_healthy(found: Status) -> bool:
    is_up = found.get("connected", found["running"])  # Only a site has a connection.
    if not is_up or found.get("problem") or found.get("stalled"):
        return False
    detector = found.get("detector")
    if not detector:
        return True
    has_stopped = detector.get("live") and not detector["running"]  # One that replayed a file has simply finished.
    return not (has_stopped or detector.get("problem") or detector.get("stalled"))
