"""A site's own keys, and the keys of its peers, which it pins on first use."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Self

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from pydantic import Field

from fedids_certs import keys
from fedids_certs.authority import is_federation
from fedids_certs.documents import Document, IdentityError
from fedids_certs.invitation import INVITATION_FILE, Invitation, Signed
from fedids_certs.roster import JoinRequest, Roster, check_site_name

_LOGIN_KEY_FILE = "login.key"
_MASK_KEY_FILE = "mask.key"
_REQUEST_FILE = "request.json"


class Peers(Document):
    """peers.json: the last roster that the site accepted, and each peer's pinned fingerprint, by name."""

    roster: Roster = Roster()
    pinned: dict[str, str] = Field(default_factory=dict)


def is_site(folder: Path) -> bool:
    """Whether this is a site's folder."""
    return (folder / _LOGIN_KEY_FILE).exists()


class SiteIdentity:
    """The keys and documents in a site's folder."""

    def __init__(self, folder: Path) -> None:
        if not is_site(folder):
            raise IdentityError(f"{folder}: it is not a site's folder; make one with fedids site init")
        self._peers_file = folder / "peers.json"
        self.invitation = Invitation.read(folder / INVITATION_FILE)
        self.request = JoinRequest.read(folder / _REQUEST_FILE)
        self.login_key = keys.read_signing_key(folder / _LOGIN_KEY_FILE)
        self.mask_key = keys.read_mask_key(folder / _MASK_KEY_FILE)

    @classmethod
    def create(cls, folder: Path, invitation: Invitation, name: str) -> Self:
        """Make a new site's keys, and its request to join."""
        if is_site(folder) or is_federation(folder):
            raise IdentityError(f"{folder}: it already holds keys, which would be lost")
        check_site_name(name)
        login_key = keys.new_signing_key()
        mask_key = X25519PrivateKey.generate()
        request = JoinRequest(
            name=name,
            federation=invitation.fingerprint,
            login_key=keys.public_pem(login_key.public_key()),
            mask_key=mask_key.public_key().public_bytes_raw().hex(),
        )
        invitation.write(folder / INVITATION_FILE)
        request.write(folder / _REQUEST_FILE)
        keys.write_key(folder / _MASK_KEY_FILE, mask_key)
        keys.write_key(folder / _LOGIN_KEY_FILE, login_key)  # Last, since it marks the folder as a site's.
        return cls(folder)

    @property
    def peers(self) -> Peers:
        return Peers.read(self._peers_file) if self._peers_file.exists() else Peers()

    def name_on(self, roster: Roster) -> str:
        """The name under which this site was admitted, which need not be the one that it asked for."""
        for site in roster.sites:
            if site.fingerprint == self.request.fingerprint:
                return site.name
        raise IdentityError("the roster does not hold this site's keys")

    def accept(self, signed: Signed) -> list[JoinRequest]:
        """Check a roster from the coordinator, keep it, and pin the keys of new peers.

        Returns:
            The sites whose keys were pinned just now.

        Raises:
            IdentityError: The roster is forged or outdated, lacks this site, or holds a changed or revoked key.
        """
        roster = self.invitation.verified(Roster, signed)
        known = self.peers
        if roster.serial < known.roster.serial:
            raise IdentityError(
                "the roster is older than one that this site has seen; if the coordinator was restored from a backup,"
                " repeat its later admissions and revocations, and run fedids federation renew"
            )
        self.name_on(roster)
        # A coordinator that was restored from a backup may have forgotten a revocation.
        revoked = {site.fingerprint: site for site in (*known.roster.revoked, *roster.revoked)}
        for site in roster.sites:
            _check_peer(site, revoked, known.pinned)

        pinned = known.pinned | {site.name: site.fingerprint for site in roster.sites}
        Peers(roster=roster.replace(revoked=tuple(revoked.values())), pinned=pinned).write(self._peers_file)
        return [site for site in roster.sites if site.name not in known.pinned]

    def trust(self, name: str, fingerprint: str) -> None:
        """Pin a known peer's new key."""
        known = self.peers
        if name not in known.pinned:
            raise IdentityError(f"this site has no peer called {name!r}")
        pinned = known.pinned | {name: fingerprint.strip().lower()}
        known.replace(pinned=pinned).write(self._peers_file)


def _check_peer(site: JoinRequest, revoked_fingerprints: Collection[str], pinned: Mapping[str, str]) -> None:
    if site.fingerprint in revoked_fingerprints:
        raise IdentityError(f"the roster holds the key of {site.name}, which was revoked; revoke it again")
    if pinned.get(site.name, site.fingerprint) != site.fingerprint:
        raise IdentityError(
            f"the key of its peer {site.name} has changed to {site.fingerprint};"
            f" if {site.name} confirms that, run: fedids site trust DIR {site.name} {site.fingerprint}"
        )
