"""presence.json: which sites are calling a running coordinator, for `fedids status`."""

from pydantic import Field

from fedids.storage.versioned_json import Stored, with_new_defaults

PRESENCE_FILE = "presence.json"
PRESENT_S = 15  # A site counts as present for so long after its last call.


class Presence(Stored):
    """What the coordinator knows from the sites' calls alone.

    Attributes:
        sites: The sites that are connected.
        site_protocols: The protocol numbers of each site that calls, also of one that is refused for them.
        coordinator_protocols: Those of the running coordinator, which may be older than the installed release.
    """

    migrations = (with_new_defaults,)  # 2: the protocol numbers.

    sites: list[str]
    site_protocols: dict[str, list[int]] = Field(default_factory=dict)
    coordinator_protocols: list[int] = Field(default_factory=list)
