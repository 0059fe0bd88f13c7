"""A site's state, for `fedids status`."""

from pathlib import Path
from typing import Any

from fedids.storage.process_lock import is_running
from fedids_certs.site import SiteIdentity
from fedids_client.service import readiness
from fedids_client.state.daemon_state import ConnectionStatus
from fedids_client.state.models import CANDIDATE, CURRENT, ModelRegistry, stored_version


def overview(folder: Path) -> dict[str, Any]:
    identity, running = SiteIdentity(folder), is_running(folder)
    connection = ConnectionStatus.read(folder / "connection.json") if running else None
    reading, in_use = readiness.assess(folder), stored_version(folder / CURRENT, identity.invitation)
    problems = (reading.problem, reading.misfit, _why_behind(ModelRegistry.of(folder), in_use))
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


def _why_behind(registry: ModelRegistry, in_use: int | None) -> str | None:
    """A pin is a person's choice to stay behind."""
    number = registry.federation_model
    reviewed = registry.reviewed.get(number or 0)
    if not number or not reviewed or reviewed.decision != "refused" or registry.pinned or (in_use or 0) > number:
        return None
    return (
        f"it refused model {number}, which the other sites use, because {reviewed.reason};"
        f" take it with: fedids models use DIR {number}, or stay with: fedids models pin DIR {in_use}"
    )
