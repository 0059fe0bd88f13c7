"""A site's state, for `fedids status`."""

from pathlib import Path
from typing import Any

from fedids.running import is_running
from fedids_certs.site import SiteIdentity
from fedids_client.service.models import CANDIDATE, CURRENT, stored_version
from fedids_client.service.state import Connection


def overview(folder: Path) -> dict[str, Any]:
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
