"""Keys as PEM files and text, and their fingerprints."""

import hashlib
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from fedids.storage.atomic import write_file
from fedids_certs.documents import IdentityError

_FINGERPRINT_BYTES = 16


def new_signing_key() -> ec.EllipticCurvePrivateKey:
    """A key on P-256, which both TLS and Flower's node authentication accept."""
    return ec.generate_private_key(ec.SECP256R1())


def private_pem(key: PrivateKeyTypes) -> bytes:
    """The key in PKCS #8, unencrypted."""
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def public_pem(key: ec.EllipticCurvePublicKey) -> str:
    """The key in the one spelling by which the roster and Flower compare keys."""
    return key.public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo).decode()


def write_key(path: Path, key: PrivateKeyTypes) -> None:
    """Write a private key to a file that only its owner can read."""
    write_file(path, private_pem(key), mode=0o600)


def read_signing_key(path: Path) -> ec.EllipticCurvePrivateKey:
    """Read the authority's key or a site's login key, or raise `IdentityError`."""
    key = _read_key(path)
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise IdentityError(f"{path}: it is not a signing key")
    return key


def read_mask_key(path: Path) -> X25519PrivateKey:
    """Read the key with which a site agrees masks, or raise `IdentityError`."""
    key = _read_key(path)
    if not isinstance(key, X25519PrivateKey):
        raise IdentityError(f"{path}: it is not an X25519 key")
    return key


def _read_key(path: Path) -> PrivateKeyTypes:
    try:
        return serialization.load_pem_private_key(path.read_bytes(), password=None)
    except (OSError, ValueError, TypeError) as error:
        raise IdentityError(f"{path}: the key is missing, unreadable or damaged") from error


def fingerprint(public: bytes) -> str:
    """128 bits of SHA-256, in groups of four digits that people can read to each other."""
    return hashlib.sha256(public).digest()[:_FINGERPRINT_BYTES].hex("-", 2)
