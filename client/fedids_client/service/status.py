"""A site's state, for `fedids status`."""

from pathlib import Path
from typing import Literal, TypedDict

from fedids.storage.process_lock import is_running
from fedids_certs.site import SiteIdentity
from fedids_client.service import readiness
from fedids_client.state import models
from fedids_client.state.daemon_state import CONNECTION_FILE, ConnectionStatus
from fedids_client.state.model_registry import ModelRegistry
from fedids_detect.monitoring.health import join_problems
from fedids_protocol import version
from fedids_protocol.messages import Decision
from fedids_protocol.model_versions import can_open


class PinnedPeer(TypedDict):
    """Another site, as this one knows it."""

    name: str
    fingerprint: str


class SiteOverview(TypedDict):
    """The keys of `fedids status --json` at a site."""

    role: Literal["site"]
    running: bool
    connected: bool
    connection: str | None  # The log's last line about the connection.
    problem: str | None
    not_shared: list[str]
    protocol: int  # The newest that the installed release speaks.
    fingerprint: str
    federation: str  # The authority's fingerprint.
    authority_expires: str
    model_version: int | None
    waiting_for_approval: int | None
    peers: list[PinnedPeer]


def overview(folder: Path) -> SiteOverview:
    """Read a site's state from its folder, whether or not it is running."""
    identity = SiteIdentity(folder)
    invitation = identity.invitation
    running = is_running(folder)
    connection = ConnectionStatus.read(folder / CONNECTION_FILE) if running else None
    data = readiness.assess(folder)
    in_use = models.stored_number(folder / models.CURRENT, invitation)
    return SiteOverview(
        role="site",
        running=running,
        connected=connection is not None and connection.is_connected,
        connection=connection.line if connection else None,
        problem=join_problems([data.problem, data.misfit, _model_problem(ModelRegistry.load(folder), in_use)]),
        not_shared=list(data.not_shared),
        protocol=version.PROTOCOL,
        fingerprint=identity.request.fingerprint,
        federation=invitation.fingerprint,
        authority_expires=f"{invitation.expires:%Y-%m-%d}",
        model_version=in_use,
        waiting_for_approval=models.stored_number(folder / models.CANDIDATE, invitation),
        peers=[PinnedPeer(name=name, fingerprint=pinned) for name, pinned in identity.peers.pinned.items()],
    )


def _model_problem(registry: ModelRegistry, in_use: int | None) -> str | None:
    """Why the site does not use the federation's model. A pin is a person's choice to stay behind, and no problem."""
    number = registry.federation_model
    if not number or registry.pinned or (in_use or 0) > number:
        return None
    if not can_open(version.spoken(), registry.federation_model_protocol):
        return (
            f"model {number}, which the other sites use, needs protocol {registry.federation_model_protocol};"
            " upgrade fedids at this site"
        )
    if registry.decision_on(number) is Decision.REFUSED:
        return (
            f"it refused model {number}, which the other sites use, because {registry.reviewed[number].reason};"
            f" take it with: fedids models use DIR {number}, or stay with: fedids models pin DIR {in_use}"
        )
    return None
