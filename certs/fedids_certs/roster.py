"""The roster: the names and public keys of the sites that belong to the federation."""

import re
import time
from typing import Self

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PublicKey
from pydantic import Field, field_validator

from fedids_certs import keys
from fedids_certs.documents import Document, IdentityError

_SITE_NAME = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$"


def check_site_name(name: str) -> None:
    """Raise `IdentityError` unless a site can have this name."""
    if not re.fullmatch(_SITE_NAME, name):
        raise IdentityError(f"{name!r} cannot name a site: use letters, digits, dots and dashes, with --name")


class JoinRequest(Document):
    """A site's request.json, which becomes its entry on the roster.

    Attributes:
        federation: The fingerprint of the authority that invited it.
        login_key: The public key with which it signs its calls to the coordinator, as PEM.
        mask_key: The X25519 public key with which it agrees masks with its peers, in hexadecimal.
    """

    name: str = Field(pattern=_SITE_NAME)
    federation: str
    login_key: str
    mask_key: str = Field(pattern="^[0-9a-f]{64}$")

    @classmethod
    def noun(cls) -> str:
        """As in the file's name."""
        return "request"

    @field_validator("login_key")
    @classmethod
    def _canonical_pem(cls, pem: str) -> str:
        key = serialization.load_pem_public_key(pem.encode())
        if not isinstance(key, ec.EllipticCurvePublicKey):
            raise ValueError("it is not on an elliptic curve")
        return keys.public_pem(key)

    @property
    def fingerprint(self) -> str:
        return keys.fingerprint((self.login_key + self.mask_key).encode())

    @property
    def mask_public_key(self) -> X25519PublicKey:
        return X25519PublicKey.from_public_bytes(bytes.fromhex(self.mask_key))


class Roster(Document):
    """The admitted sites, and those that were revoked."""

    serial: int = 0  # Rises with each change, so that a site can refuse an older roster.
    sites: tuple[JoinRequest, ...] = ()
    revoked: tuple[JoinRequest, ...] = ()

    def reissued(self) -> Self:
        """With a higher serial. It follows the clock, so it also passes those that a restored coordinator has lost."""
        now_ms = time.time_ns() // 1_000_000
        return self.replace(serial=max(self.serial + 1, now_ms))

    def with_site(self, site: JoinRequest) -> Self:
        """With this site admitted.

        Raises:
            IdentityError: Its name is taken, or one of its keys is another site's or was revoked.
        """
        if site in self.sites:
            return self
        for other in (*self.sites, *self.revoked):
            if other.login_key == site.login_key or other.mask_key == site.mask_key:
                state = "was revoked; make new ones with site init" if other in self.revoked else "is on the roster"
                raise IdentityError(f"these are the keys of {other.name}, which {state}")
        if site.name.casefold() in (other.name.casefold() for other in self.sites):
            raise IdentityError(f"another site is called {site.name}; choose another --name, or revoke that one")
        return self.reissued().replace(sites=(*self.sites, site))

    def without_site(self, name: str) -> Self:
        """With the site of this name or fingerprint revoked.

        Raises:
            IdentityError: There is no such site.
        """
        leaving = tuple(site for site in self.sites if name.casefold() in (site.name.casefold(), site.fingerprint))
        if not leaving:
            names = ", ".join(site.name for site in self.sites) or "empty"
            raise IdentityError(f"no site called {name!r} is on the roster ({names})")
        staying = tuple(site for site in self.sites if site not in leaving)
        return self.reissued().replace(sites=staying, revoked=self.revoked + leaving)
