"""Sending a request to some sites, each in a protocol that it speaks."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from fedids_certs.roster import JoinRequest
from fedids_protocol import messages, version
from fedids_protocol.messages import Reply, Request
from fedids_protocol.transport.superlink import EmbeddedSuperLink
from fedids_server.service.auth import AuthMiddleware, Contact
from fedids_server.sites import Sites


class SiteLinks:
    """The coordinator's links to some of its sites.

    Args:
        superlink: Carries the messages.
        auth: Knows each site's last call.
        entries: The sites, from the roster. A name stands for the key that it has here, even if the roster changes.
        is_gone: Given a site and the seconds waited for its reply, whether to give up.
        poll_s: How often to look for replies.

    Attributes:
        sites: For the rounds of a training, in which every site gets the same bytes.
    """

    def __init__(
        self,
        superlink: EmbeddedSuperLink,
        auth: AuthMiddleware,
        entries: Iterable[JoinRequest],
        is_gone: Callable[[str, float], bool],
        poll_s: float = Sites.poll_s,
    ) -> None:
        self._superlink = superlink
        self._auth = auth
        self._keys = {site.name: site.login_key for site in entries}
        nodes = {name: superlink.node(key) for name, key in self._keys.items()}
        self.sites = Sites(nodes, is_gone, poll_s=poll_s, clock=auth.clock)

    def contact(self, site: str) -> Contact | None:
        """None if the site has not called since the coordinator started."""
        return self._auth.contacts.get(self._keys[site]) if site in self._keys else None

    def protocols(self, site: str) -> version.Protocols:
        """The numbers that the site stated in its last call. There are none before its first."""
        contact = self.contact(site)
        return contact.protocols if contact else frozenset()

    def is_revoked(self, site: str) -> bool:
        """Whether the site's key has been revoked by now."""
        return any(revoked.login_key == self._keys[site] for revoked in self._auth.roster.revoked)

    def ask(self, sites: Iterable[str], message_type: str, request: Request) -> Iterator[tuple[str, Reply | None]]:
        """Yield each site with its reply as it arrives, or with None if it has gone or cannot be reached.

        The request goes in its own protocol where both sides speak that, and else in their newest common one.
        """
        by_protocol = defaultdict(list)
        for site in sites:
            common = version.common_with(self.protocols(site))
            if not common:
                yield site, None
            else:
                by_protocol[request.protocol if request.protocol in common else max(common)].append(site)
        for protocol, group in by_protocol.items():
            serialised = messages.pack(request.replace(protocol=protocol))
            yield from self.sites.replies(self._superlink, group, message_type, serialised)
