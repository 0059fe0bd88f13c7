"""`fedids status`."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from fedids_cli.options import Folder


def status(
    folder: Folder,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    check: Annotated[
        bool, Option("--check", help="Exit with 1 unless it is running and, if a site, connected.")
    ] = False,
) -> None:
    """Show the state of a coordinator or a site."""
    from fedids.errors import InputError
    from fedids_certs.authority import is_federation
    from fedids_certs.site import is_site
    from fedids_cli.terminal import say

    if not is_federation(folder) and not is_site(folder):
        raise InputError(f"{folder}: it is neither a federation's folder nor a site's")
    facts = _coordinator(folder) if is_federation(folder) else _site(folder)
    if as_json:
        print(json.dumps({"format_version": 1} | facts, indent=1))
    else:
        for key, value in facts.items():
            entries = [f"  {_words(entry)}" for entry in value] if isinstance(value, list) else []
            say(f"{key.replace('_', ' ')}: {len(value) if isinstance(value, list) else _words(value)}", *entries)
    if check and not facts.get("connected", facts["running"]):
        raise Exit(1)


def _words(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key}: {_words(each)}" for key, each in value.items())
    return ("yes" if value else "no") if isinstance(value, bool) else "none" if value is None else str(value)


def _coordinator(folder: Path) -> dict[str, Any]:
    from fedids.running import is_running
    from fedids_certs.authority import Authority
    from fedids_client.service.models import CURRENT, stored_version
    from fedids_server.service import orders

    authority, running, training = Authority(folder), is_running(folder), orders.latest(folder)
    presence, roster = orders.Presence.read(folder / "presence.json"), authority.roster()
    present = presence.sites if presence and running else []
    shown = {"state", "stage", "trips", "failure"}
    return {
        "role": "coordinator",
        "running": running,
        "address": authority.invitation.address,
        "fingerprint": authority.invitation.fingerprint,
        "certificate_expires": f"{authority.server_expires:%Y-%m-%d}",
        "authority_expires": f"{authority.invitation.expires:%Y-%m-%d}",
        "model_version": stored_version(folder / CURRENT, authority.invitation),
        "training": training and {"number": training.number} | training.report.model_dump(include=shown),
        "sites": [{"name": s.name, "connected": s.name in present, "fingerprint": s.fingerprint} for s in roster.sites],
        "revoked": [site.name for site in roster.revoked],
    }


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
