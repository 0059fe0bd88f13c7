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
        bool, Option("--check", help="Exit with 1 unless it is running, connected, and not stalled.")
    ] = False,
) -> None:
    """Show the state of a coordinator, a site or a detector."""
    from fedids.errors import InputError
    from fedids_cli.terminal import say
    from fedids_detect import health, store

    facts: dict[str, Any] = {}
    if (folder / store.NAME).exists():
        facts = {"role": "detector"} | health.status(folder)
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
    detector = facts.get("detector", facts)
    if check and (not facts.get("connected", facts["running"]) or detector.get("stalled") or detector.get("problem")):
        raise Exit(1)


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
        from fedids_server.service.overview import overview

        return overview(folder)
    if not is_site(folder):
        return detector
    return _site(folder) | ({"detector": detector, "drift": detector.get("drift")} if detector else {})


def _site(folder: Path) -> dict[str, Any]:
    from fedids.running import is_running
    from fedids_certs.site import SiteIdentity
    from fedids_client.service.models import CANDIDATE, CURRENT, stored_version
    from fedids_client.service.state import Connection

    identity, running = SiteIdentity(folder), is_running(folder)
    connection = Connection.read(folder / "connection.json") if running else None
    return {
        "role": "site",
        "running": running,
        "connected": bool(connection and connection.is_connected),
        "connection": connection and connection.line,
        "fingerprint": identity.request.fingerprint,
        "federation": identity.invitation.fingerprint,
        "authority_expires": f"{identity.invitation.expires:%Y-%m-%d}",
        "model_version": stored_version(folder / CURRENT, identity.invitation),
        "waiting_for_approval": stored_version(folder / CANDIDATE, identity.invitation),
        "peers": [{"name": name, "fingerprint": pinned} for name, pinned in identity.peers.pinned.items()],
    }
