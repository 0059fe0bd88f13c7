"""The invitation, with which a site finds its coordinator and checks what the federation signs."""

from datetime import datetime
from typing import TypeVar

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from pydantic import Field, field_validator

from fedids_certs import keys
from fedids_certs.documents import Document, IdentityError

INVITATION_FILE = "invitation.json"
SIGNATURE_ALGORITHM = ec.ECDSA(hashes.SHA256())
_Content = TypeVar("_Content", bound=Document)


class Signed(Document):
    """Another document, with the authority's signature."""

    content: str  # The document's JSON, kept as text so that its bytes cannot change.
    signature: str = Field(pattern="^([0-9a-f]{2})+$")


class Release(Document):
    """What the signature in a model file vouches for. The manifest holds the hashes of all the file's other parts."""

    version: int  # The model's number.
    manifest_sha256: str


def signed_bytes(kind: type[Document], content: str) -> bytes:
    """The bytes that a signature covers.

    They name the document's class, so that one kind cannot pass for another. A signed class must keep its name.
    """
    return f"fedids {kind.__name__}\n{content}".encode()


class Invitation(Document):
    """invitation.json: the coordinator's address and the authority's certificate. It holds no secret."""

    host: str = Field(pattern=r"^[A-Za-z0-9._:-]{1,253}$")
    port: int = Field(ge=1, le=65535)
    authority: str  # The certificate, as PEM.

    @field_validator("authority")
    @classmethod
    def _first_certificate(cls, pem: str) -> str:
        # Only what the fingerprint covers is kept: TLS would trust a second certificate appended to the first.
        certificate = x509.load_pem_x509_certificate(pem.encode())
        _public_key(certificate)
        return certificate.public_bytes(Encoding.PEM).decode()

    @property
    def address(self) -> str:
        """Host and port as in a URL."""
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def expires(self) -> datetime:
        return self._certificate.not_valid_after_utc

    @property
    def fingerprint(self) -> str:
        """Of the authority's key, so it outlasts a renewal."""
        key = _public_key(self._certificate)
        return keys.fingerprint(key.public_bytes(Encoding.X962, PublicFormat.CompressedPoint))

    def verified(self, kind: type[_Content], signed: Signed) -> _Content:
        """The document inside `signed`.

        Raises:
            IdentityError: This federation's authority did not sign it as a document of this kind.
        """
        key = _public_key(self._certificate)
        try:
            key.verify(bytes.fromhex(signed.signature), signed_bytes(kind, signed.content), SIGNATURE_ALGORITHM)
        except InvalidSignature as error:
            raise IdentityError(f"the {kind.noun()} is not signed by this federation's authority") from error
        return kind.parse(signed.content, f"the {kind.noun()}")

    @property
    def _certificate(self) -> x509.Certificate:
        return x509.load_pem_x509_certificate(self.authority.encode())


def _public_key(certificate: x509.Certificate) -> ec.EllipticCurvePublicKey:
    key = certificate.public_key()
    if not isinstance(key, ec.EllipticCurvePublicKey):
        raise ValueError("its key is not on an elliptic curve")
    return key
