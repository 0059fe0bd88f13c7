"""The two X.509 certificates of a federation: its authority's, and the coordinator's for TLS."""

import ipaddress
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey
from cryptography.hazmat.primitives.serialization import Encoding

_AUTHORITY_NAME = x509.Name.from_rfc4514_string("CN=fedids authority")
_SERVER_NAME = x509.Name.from_rfc4514_string("CN=fedids coordinator")
_AUTHORITY_LIFETIME = timedelta(days=3653)
_SERVER_LIFETIME = timedelta(days=397)
_CLOCK_SKEW = timedelta(days=1)

_SIGNING_ONLY = x509.KeyUsage(
    digital_signature=True,
    content_commitment=False,
    key_encipherment=False,
    data_encipherment=False,
    key_agreement=False,
    key_cert_sign=True,
    crl_sign=True,
    encipher_only=False,
    decipher_only=False,
)


def authority_certificate(key: EllipticCurvePrivateKey) -> bytes:
    """The authority's self-signed certificate, as PEM."""
    certificate = (
        _builder(_AUTHORITY_NAME, key, key, _AUTHORITY_LIFETIME)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(_SIGNING_ONLY, critical=True)
        .sign(key, hashes.SHA256())
    )
    return certificate.public_bytes(Encoding.PEM)


def server_certificate(host: str, key: EllipticCurvePrivateKey, authority_key: EllipticCurvePrivateKey) -> bytes:
    """The certificate of a TLS server with this key, at a host name or an address, as PEM."""
    certificate = (
        _builder(_SERVER_NAME, key, authority_key, _SERVER_LIFETIME)
        .add_extension(x509.SubjectAlternativeName([_alternative_name(host)]), critical=False)
        .add_extension(x509.ExtendedKeyUsage([x509.oid.ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(authority_key, hashes.SHA256())
    )
    return certificate.public_bytes(Encoding.PEM)


def _alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _builder(
    subject: x509.Name, key: EllipticCurvePrivateKey, authority_key: EllipticCurvePrivateKey, lifetime: timedelta
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder(_AUTHORITY_NAME, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - _CLOCK_SKEW)
        .not_valid_after(now + lifetime)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key()), critical=False)
    )
