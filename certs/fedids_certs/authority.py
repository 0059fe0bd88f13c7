"""The federation's own certificate authority, which lives in the coordinator's folder."""

import ipaddress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Self

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding
from filelock import FileLock
from pydantic import ValidationError

from fedids_certs.documents import Document, IdentityError, key_pem, read_key, write_key, write_whole
from fedids_certs.invitation import SIGNATURE, Invitation, Signed, signed_bytes
from fedids_certs.roster import JoinRequest, Roster, checked_name

_AUTHORITY_DAYS = 3653
_SERVER_DAYS = 397
_ISSUER = x509.Name.from_rfc4514_string("CN=fedids authority")


def is_federation(folder: Path) -> bool:
    return (folder / "authority.key").exists()


def check_federation(folder: Path) -> None:
    if not is_federation(folder):
        raise IdentityError(f"{folder}: it is not a federation's folder; make one with fedids federation init")


def read_roster(folder: Path, invitation: Invitation) -> Roster:
    return invitation.verified(Roster, Signed.read(folder / "roster.json"))


def server_expiry(folder: Path) -> datetime:
    try:
        return x509.load_pem_x509_certificate((folder / "server.pem").read_bytes()).not_valid_after_utc
    except (OSError, ValueError) as error:
        cause = "it is missing, unreadable or damaged; fedids federation renew makes another"
        raise IdentityError(f"{folder / 'server.pem'}: {cause}") from error


class Authority:
    def __init__(self, folder: Path) -> None:
        check_federation(folder)
        self.folder = folder
        self.server_pem = folder / "server.pem"  # Key and certificate in one file, so that they change together.
        self._key = _authority_key(folder)
        if not (folder / "invitation.json").exists():
            raise IdentityError(f"{folder}: it has a key but no invitation; restore it with fedids federation init")
        self.invitation = Invitation.read(folder / "invitation.json")

    @classmethod
    def create(cls, folder: Path, host: str, port: int) -> Self:
        """Where the folder holds a backup of authority.key, the same federation is set up again around it."""
        if (folder / "invitation.json").exists():
            raise IdentityError(f"{folder}: it already holds keys, which would be lost")
        key = _authority_key(folder) if is_federation(folder) else ec.generate_private_key(ec.SECP256R1())
        invitation = _invitation(key, host, port)
        folder.mkdir(parents=True, exist_ok=True)
        write_key(folder / "authority.key", key)
        invitation.write(folder / "invitation.json")
        authority = cls(folder)
        authority.renew()
        return authority

    def renew(self) -> None:
        """New certificates under the same authority key, so that the sites need do nothing.

        The roster is issued again too, so that sites accept one that comes from a backup.
        """
        with FileLock(self.folder / "roster.lock"):
            roster = self.roster() if (self.folder / "roster.json").exists() else Roster()
            self.sign(roster.reissued()).write(self.folder / "roster.json")
        self.invitation = _invitation(self._key, self.invitation.host, self.invitation.port)
        self.invitation.write(self.folder / "invitation.json")
        key = ec.generate_private_key(ec.SECP256R1())
        try:
            name: x509.GeneralName = x509.IPAddress(ipaddress.ip_address(self.invitation.host))
        except ValueError:
            name = x509.DNSName(self.invitation.host)
        certificate = (
            _draft(x509.Name.from_rfc4514_string("CN=fedids coordinator"), key, self._key, _SERVER_DAYS)
            .add_extension(x509.SubjectAlternativeName([name]), critical=False)
            .add_extension(x509.ExtendedKeyUsage([x509.oid.ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
            .sign(self._key, hashes.SHA256())
        )
        write_whole(self.server_pem, key_pem(key) + certificate.public_bytes(Encoding.PEM), 0o600)

    @property
    def server_expires(self) -> datetime:
        return server_expiry(self.folder)

    def sign(self, document: Document) -> Signed:
        content = document.model_dump_json()
        return Signed(content=content, signature=self._key.sign(signed_bytes(type(document), content), SIGNATURE).hex())

    def roster(self) -> Roster:
        return read_roster(self.folder, self.invitation)

    def admit(self, request_file: Path, name: str | None = None) -> JoinRequest:
        request = JoinRequest.read(request_file)
        if request.federation != self.invitation.fingerprint:
            raise IdentityError(f"{request_file}: it answers the invitation of another federation")
        site = request.model_copy(update={"name": checked_name(name or request.name)})
        with FileLock(self.folder / "roster.lock"):
            self.sign(self.roster().with_site(site)).write(self.folder / "roster.json")
        return site

    def revoke(self, name: str) -> JoinRequest:
        with FileLock(self.folder / "roster.lock"):
            roster = self.roster().without_site(name)
            self.sign(roster).write(self.folder / "roster.json")
        return roster.revoked[-1]


def _authority_key(folder: Path) -> ec.EllipticCurvePrivateKey:
    key = read_key(folder / "authority.key")
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise IdentityError(f"{folder / 'authority.key'}: it is not the key of a federation's authority")
    return key


def _invitation(key: ec.EllipticCurvePrivateKey, host: str, port: int) -> Invitation:
    signs_only = x509.KeyUsage(True, False, False, False, False, True, True, False, False)
    certificate = (
        _draft(_ISSUER, key, key, _AUTHORITY_DAYS)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(signs_only, critical=True)
        .sign(key, hashes.SHA256())
    )
    try:
        if ":" in host:
            ipaddress.IPv6Address(host)
        return Invitation(host=host, port=port, authority=certificate.public_bytes(Encoding.PEM).decode())
    except (ValidationError, ipaddress.AddressValueError) as error:
        raise IdentityError(f"--host {host}: give a host name or an address alone, and a --port up to 65535") from error


def _draft(
    subject: x509.Name, key: ec.EllipticCurvePrivateKey, issuer: ec.EllipticCurvePrivateKey, days: int
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder(_ISSUER, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=days))
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer.public_key()), critical=False)
    )
