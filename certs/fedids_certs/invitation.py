"""What a site needs in order to find its coordinator and to check what the federation signs."""

from datetime import datetime
from typing import TypeVar, cast

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from pydantic import Field, field_validator

from fedids_certs.documents import Document, IdentityError, fingerprint

SIGNATURE = ec.ECDSA(hashes.SHA256())
Content = TypeVar("Content", bound=Document)


class Signed(Document):
    content: str  # A document's JSON, kept as text so that its bytes cannot change.
    signature: str = Field(pattern="^([0-9a-f]{2})+$")


class Release(Document):
    """What the signature in a model file vouches for. The manifest holds the checksums of all other parts."""

    version: int
    manifest_sha256: str


def signed_bytes(kind: type[Document], content: str) -> bytes:
    return f"fedids {kind.__name__}\n{content}".encode()


class Invitation(Document):
    host: str = Field(pattern=r"^[A-Za-z0-9._:-]{1,253}$")
    port: int = Field(ge=1, le=65535)
    authority: str  # Its certificate, as PEM.

    @field_validator("authority")
    @classmethod
    def _is_a_certificate(cls, pem: str) -> str:
        # Only what the fingerprint covers is kept: TLS would trust a second certificate appended to the first.
        certificate = x509.load_pem_x509_certificate(pem.encode())
        if not isinstance(certificate.public_key(), ec.EllipticCurvePublicKey):
            raise ValueError("its key is not on an elliptic curve")
        return certificate.public_bytes(serialization.Encoding.PEM).decode()

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def expires(self) -> datetime:
        return self._certificate.not_valid_after_utc

    @property
    def fingerprint(self) -> str:
        return fingerprint(
            self._key.public_bytes(serialization.Encoding.X962, serialization.PublicFormat.CompressedPoint)
        )

    def verified(self, kind: type[Content], signed: Signed) -> Content:
        try:
            self._key.verify(bytes.fromhex(signed.signature), signed_bytes(kind, signed.content), SIGNATURE)
        except InvalidSignature as error:
            raise IdentityError(f"the {kind.__name__.lower()} is not signed by this federation's authority") from error
        return kind.parse(signed.content, f"the {kind.__name__.lower()}")

    @property
    def _certificate(self) -> x509.Certificate:
        return x509.load_pem_x509_certificate(self.authority.encode())

    @property
    def _key(self) -> ec.EllipticCurvePublicKey:
        return cast(ec.EllipticCurvePublicKey, self._certificate.public_key())
