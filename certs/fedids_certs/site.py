"""A site's own keys, and what it knows of its peers'."""

from pathlib import Path
from typing import Self, cast

from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from pydantic import Field

from fedids_certs.documents import Document, IdentityError, read_key, write_key
from fedids_certs.invitation import Invitation, Signed
from fedids_certs.roster import JoinRequest, Roster, checked_name, login_pem


class Peers(Document):
    roster: Roster = Roster()  # The last that was accepted.
    pinned: dict[str, str] = Field(default_factory=dict)  # Name: fingerprint at first sight.


def is_site(folder: Path) -> bool:
    return (folder / "login.key").exists()


class SiteIdentity:
    def __init__(self, folder: Path) -> None:
        if not is_site(folder):
            raise IdentityError(f"{folder}: it is not a site's folder; make one with fedids site init")
        self._peers_file = folder / "peers.json"
        self.invitation = Invitation.read(folder / "invitation.json")
        self.request = JoinRequest.read(folder / "request.json")
        self.login_key = cast(ec.EllipticCurvePrivateKey, read_key(folder / "login.key"))
        self.mask_key = cast(X25519PrivateKey, read_key(folder / "mask.key"))

    @classmethod
    def create(cls, folder: Path, invitation: Invitation, name: str) -> Self:
        if is_site(folder) or (folder / "authority.key").exists():
            raise IdentityError(f"{folder}: it already holds keys, which would be lost")
        login_key, mask_key = ec.generate_private_key(ec.SECP256R1()), X25519PrivateKey.generate()
        request = JoinRequest(
            name=checked_name(name),
            federation=invitation.fingerprint,
            login_key=login_pem(login_key.public_key()),
            mask_key=mask_key.public_key().public_bytes_raw().hex(),
        )
        folder.mkdir(parents=True, exist_ok=True)
        invitation.write(folder / "invitation.json")
        request.write(folder / "request.json")
        write_key(folder / "mask.key", mask_key)
        write_key(folder / "login.key", login_key)
        return cls(folder)

    @property
    def peers(self) -> Peers:
        return Peers.read(self._peers_file) if self._peers_file.exists() else Peers()

    def name_on(self, roster: Roster) -> str:
        for site in roster.sites:
            if site.fingerprint == self.request.fingerprint:
                return site.name
        raise IdentityError("the roster does not hold this site's keys")

    def accept(self, signed: Signed) -> list[JoinRequest]:
        """Take a roster, and return the sites that are new on it."""
        roster, known = self.invitation.verified(Roster, signed), self.peers
        if roster.serial < known.roster.serial:
            raise IdentityError(
                "the roster is older than one that this site has seen; if the coordinator was restored from a backup,"
                " repeat its later admissions and revocations, and run fedids federation renew"
            )
        self.name_on(roster)
        # A coordinator that was restored from a backup may have forgotten a revocation.
        revoked = {site.fingerprint: site for site in (*known.roster.revoked, *roster.revoked)}
        for site in roster.sites:
            if site.fingerprint in revoked:
                raise IdentityError(f"the roster holds the key of {site.name}, which was revoked; revoke it again")
            if known.pinned.get(site.name, site.fingerprint) != site.fingerprint:
                raise IdentityError(
                    f"the key of its peer {site.name} has changed to {site.fingerprint};"
                    f" if {site.name} confirms that, run: fedids site trust DIR {site.name} {site.fingerprint}"
                )
        pinned = known.pinned | {site.name: site.fingerprint for site in roster.sites}
        with_all_revoked = roster.model_copy(update={"revoked": tuple(revoked.values())})
        Peers(roster=with_all_revoked, pinned=pinned).write(self._peers_file)
        return [site for site in roster.sites if site.name not in known.pinned]

    def trust(self, name: str, fingerprint: str) -> None:
        known = self.peers
        if name not in known.pinned:
            raise IdentityError(f"this site has no peer called {name!r}")
        known.model_copy(update={"pinned": known.pinned | {name: fingerprint.strip().lower()}}).write(self._peers_file)
