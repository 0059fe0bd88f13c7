"""A site's state, for `fedids status`."""

from pathlib import Path
from typing import Any

from fedids.running import is_running
from fedids_certs.site import SiteIdentity
from fedids_client.service import readiness
from fedids_client.service.models import CANDIDATE, CURRENT, Shelf, stored_version
from fedids_client.service.state import Connection


def overview(folder: Path) -> dict[str, Any]:
    identity, running = SiteIdentity(folder), is_running(folder)
    connection = Connection.read(folder / "connection.json") if running else None
    reading, in_use = readiness.assess(folder), stored_version(folder / CURRENT, identity.invitation)
    problems = (reading.problem, reading.misfit, _why_behind(Shelf.of(folder), in_use))
    return {
        "role": "site",
        "running": running,
        "connected": bool(connection and connection.is_connected),
        "connection": connection and connection.line,
        "problem": "; ".join(filter(None, problems)) or None,
        "not_shared": list(reading.not_shared),
        "fingerprint": identity.request.fingerprint,
        "federation": identity.invitation.fingerprint,
        "authority_expires": f"{identity.invitation.expires:%Y-%m-%d}",
        "model_version": in_use,
        "waiting_for_approval": stored_version(folder / CANDIDATE, identity.invitation),
        "peers": [{"name": name, "fingerprint": pinned} for name, pinned in identity.peers.pinned.items()],
    }


def _why_behind(shelf: Shelf, in_use: int | None) -> str | None:
    """A pin is a person's choice to stay behind."""
    number = shelf.federation_model
    judged = shelf.judged.get(number or 0)
    if not number or not judged or judged.verdict != "refused" or shelf.pinned or (in_use or 0) > number:
        return None
    return (
        f"it refused model {number}, which the other sites use, because {judged.reason};"
        f" take it with: fedids models use DIR {number}, or stay with: fedids models pin DIR {in_use}"
    )
