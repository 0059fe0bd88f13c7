"""Who belongs to the federation."""

import re
import time
from typing import Self

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PublicKey
from pydantic import Field, field_validator

from fedids_certs.documents import Document, IdentityError, fingerprint

_NAME = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$"


def checked_name(name: str) -> str:
    if not re.fullmatch(_NAME, name):
        raise IdentityError(f"{name!r} cannot name a site: use letters, digits, dots and dashes, with --name")
    return name


def login_pem(key: ec.EllipticCurvePublicKey) -> str:
    return key.public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo).decode()


class JoinRequest(Document):
    """A site's public keys."""

    name: str = Field(pattern=_NAME)
    federation: str  # The fingerprint of the authority that it was invited by.
    login_key: str  # Signs its calls to the coordinator. PEM.
    mask_key: str = Field(pattern="^[0-9a-f]{64}$")  # Agrees masks with its peers. X25519.

    @field_validator("login_key")
    @classmethod
    def _is_a_key(cls, pem: str) -> str:
        key = serialization.load_pem_public_key(pem.encode())
        if not isinstance(key, ec.EllipticCurvePublicKey):
            raise ValueError("it is not on an elliptic curve")
        return login_pem(key)

    @property
    def fingerprint(self) -> str:
        return fingerprint((self.login_key + self.mask_key).encode())

    @property
    def mask_public_key(self) -> X25519PublicKey:
        return X25519PublicKey.from_public_bytes(bytes.fromhex(self.mask_key))


class Roster(Document):
    serial: int = 0  # Rises with each change, so that a site can refuse an older one.
    sites: tuple[JoinRequest, ...] = ()
    revoked: tuple[JoinRequest, ...] = ()

    def reissued(self) -> Self:
        """The serial follows the clock, so that it also passes those that a restored coordinator has lost."""
        now_ms = time.time_ns() // 1_000_000
        return self.model_copy(update={"serial": max(self.serial + 1, now_ms)})

    def with_site(self, site: JoinRequest) -> Self:
        if site in self.sites:
            return self
        for other in (*self.sites, *self.revoked):
            if other.login_key == site.login_key or other.mask_key == site.mask_key:
                fate = "was revoked; make new ones with site init" if other in self.revoked else "is on the roster"
                raise IdentityError(f"these are the keys of {other.name}, which {fate}")
        if site.name.casefold() in (other.name.casefold() for other in self.sites):
            raise IdentityError(f"another site is called {site.name}; choose another --name, or revoke that one")
        return self.reissued().model_copy(update={"sites": (*self.sites, site)})

    def without_site(self, name: str) -> Self:
        leaving = tuple(site for site in self.sites if name.casefold() in (site.name.casefold(), site.fingerprint))
        if not leaving:
            names = ", ".join(site.name for site in self.sites) or "empty"
            raise IdentityError(f"no site called {name!r} is on the roster ({names})")
        staying = tuple(site for site in self.sites if site not in leaving)
        return self.reissued().model_copy(update={"sites": staying, "revoked": self.revoked + leaving})
