"""The federation's own certificate authority, which lives in the coordinator's folder."""

import ipaddress
from datetime import datetime
from pathlib import Path
from typing import Self

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey
from filelock import FileLock
from pydantic import ValidationError

from fedids.storage.atomic import write_file
from fedids_certs import certificates, keys
from fedids_certs.documents import Document, IdentityError
from fedids_certs.invitation import INVITATION_FILE, SIGNATURE_ALGORITHM, Invitation, Signed, signed_bytes
from fedids_certs.roster import JoinRequest, Roster, check_site_name

KEY_FILE = "authority.key"
ROSTER_FILE = "roster.json"
SERVER_FILE = "server.pem"  # The TLS key and its certificate in one file, so that they change together.


def is_federation(folder: Path) -> bool:
    """Whether this is a coordinator's folder."""
    return (folder / KEY_FILE).exists()


def check_federation(folder: Path) -> None:
    """Raise `IdentityError` unless this is a coordinator's folder."""
    if not is_federation(folder):
        raise IdentityError(f"{folder}: it is not a federation's folder; make one with fedids federation init")


def read_roster(folder: Path, invitation: Invitation) -> Roster:
    """Read the roster and check its signature. This needs no access to the authority's key."""
    return invitation.verified(Roster, Signed.read(folder / ROSTER_FILE))


def server_expiry(folder: Path) -> datetime:
    """When the coordinator's TLS certificate expires. This needs no access to the authority's key."""
    try:
        return x509.load_pem_x509_certificate((folder / SERVER_FILE).read_bytes()).not_valid_after_utc
    except (OSError, ValueError) as error:
        cause = "it is missing, unreadable or damaged; fedids federation renew makes another"
        raise IdentityError(f"{folder / SERVER_FILE}: {cause}") from error


class Authority:
    """Signs the roster, the models and the coordinator's TLS certificate."""

    def __init__(self, folder: Path) -> None:
        check_federation(folder)
        self.folder = folder
        self.server_pem = folder / SERVER_FILE
        self._key = keys.read_signing_key(folder / KEY_FILE)
        if not (folder / INVITATION_FILE).exists():
            raise IdentityError(f"{folder}: it has a key but no invitation; restore it with fedids federation init")
        self.invitation = Invitation.read(folder / INVITATION_FILE)

    @classmethod
    def create(cls, folder: Path, host: str, port: int) -> Self:
        """Set up a federation whose sites reach the coordinator at this host and port.

        If the folder holds a backup of authority.key, the same federation is set up again around it.
        """
        if (folder / INVITATION_FILE).exists():
            raise IdentityError(f"{folder}: it already holds keys, which would be lost")
        key = keys.read_signing_key(folder / KEY_FILE) if is_federation(folder) else keys.new_signing_key()
        invitation = _new_invitation(key, host, port)
        keys.write_key(folder / KEY_FILE, key)
        invitation.write(folder / INVITATION_FILE)
        authority = cls(folder)
        authority.renew()
        return authority

    def renew(self) -> None:
        """Issue new certificates under the same authority key, so that the sites need do nothing.

        The roster is issued again too, so that sites accept one that comes from a backup.
        """
        with self._roster_lock():
            roster = self.roster() if (self.folder / ROSTER_FILE).exists() else Roster()
            self._save_roster(roster.reissued())
        self.invitation = _new_invitation(self._key, self.invitation.host, self.invitation.port)
        self.invitation.write(self.folder / INVITATION_FILE)
        server_key = keys.new_signing_key()
        certificate = certificates.server_certificate(self.invitation.host, server_key, self._key)
        write_file(self.server_pem, keys.private_pem(server_key) + certificate, mode=0o600)

    @property
    def server_expires(self) -> datetime:
        return server_expiry(self.folder)

    def sign(self, document: Document) -> Signed:
        """The document with a signature that `Invitation.verified` accepts."""
        content = document.model_dump_json()
        signature = self._key.sign(signed_bytes(type(document), content), SIGNATURE_ALGORITHM)
        return Signed(content=content, signature=signature.hex())

    def roster(self) -> Roster:
        """The roster as it is on disk now."""
        return read_roster(self.folder, self.invitation)

    def admit(self, request_file: Path, name: str | None = None) -> JoinRequest:
        """Put a site on the roster, under `name` or the one that it asks for, and return its entry."""
        request = JoinRequest.read(request_file)
        if request.federation != self.invitation.fingerprint:
            raise IdentityError(f"{request_file}: it answers the invitation of another federation")
        name = name or request.name
        check_site_name(name)
        site = request.replace(name=name)
        with self._roster_lock():
            self._save_roster(self.roster().with_site(site))
        return site

    def revoke(self, name: str) -> JoinRequest:
        """Take the site with this name or fingerprint off the roster, and return its entry."""
        with self._roster_lock():
            roster = self.roster().without_site(name)
            self._save_roster(roster)
        return roster.revoked[-1]

    def _roster_lock(self) -> FileLock:
        return FileLock(self.folder / "roster.lock")

    def _save_roster(self, roster: Roster) -> None:
        self.sign(roster).write(self.folder / ROSTER_FILE)


def _new_invitation(key: EllipticCurvePrivateKey, host: str, port: int) -> Invitation:
    try:
        if ":" in host:  # Refuses HOST:PORT.
            ipaddress.IPv6Address(host)
        return Invitation(host=host, port=port, authority=certificates.authority_certificate(key).decode())
    except (ValidationError, ipaddress.AddressValueError) as error:
        raise IdentityError(f"--host {host}: give a host name or an address alone, and a --port up to 65535") from error
