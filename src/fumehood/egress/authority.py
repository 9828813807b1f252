"""The certificate authority that one sandbox trusts, and nothing else does.

Its key is never serialised. `ssl` loads a leaf's key only from a path, so that one passes through a file that
has no name, or where there are no such files, through one that is encrypted with a password used once.
"""

import ipaddress
import os
import ssl
from datetime import UTC, datetime, timedelta
from functools import lru_cache, partial

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

_MOST_CONTEXTS = 128  # Under a wildcard rule, the workload chooses the names.
_LONGEST_COMMON_NAME = 64
_Key = ec.EllipticCurvePrivateKey


class Authority:
    def __init__(self) -> None:
        key = ec.generate_private_key(ec.SECP256R1())
        name = _name(f"fumehood sandbox {os.urandom(6).hex()}")
        root = (
            _draft(name, key, name, days=3650)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(_usage(is_authority=True), critical=True)
            .sign(key, hashes.SHA256())
        )
        self.certificate = root.public_bytes(Encoding.PEM)
        self._contexts = lru_cache(_MOST_CONTEXTS)(partial(_context, key, name))

    def context_for(self, host: str) -> ssl.SSLContext:
        """The server's side of TLS for a normalised name or an address."""
        return self._contexts(host)


def _context(signer: _Key, issuer: x509.Name, host: str) -> ssl.SSLContext:
    key = ec.generate_private_key(ec.SECP256R1())
    leaf = (
        _draft(_name(host if len(host) <= _LONGEST_COMMON_NAME else "fumehood"), key, issuer, days=365)
        .add_extension(x509.SubjectAlternativeName([_alternative_name(host)]), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(_usage(is_authority=False), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), False)
        .sign(signer, hashes.SHA256())
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.set_alpn_protocols(["http/1.1"])
    _load(context, leaf.public_bytes(Encoding.PEM), key)
    return context


def _load(context: ssl.SSLContext, leaf: bytes, key: _Key) -> None:
    if hasattr(os, "memfd_create") and os.path.isdir("/proc/self/fd"):
        with open(os.memfd_create("leaf"), "wb", buffering=0) as file:
            file.write(
                leaf + key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, serialization.NoEncryption())
            )
            context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
        return
    from tempfile import NamedTemporaryFile

    lock = serialization.BestAvailableEncryption(password := os.urandom(32).hex().encode())
    with NamedTemporaryFile(buffering=0) as named:
        named.write(leaf + key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, lock))
        context.load_cert_chain(named.name, password=password)


def _draft(subject: x509.Name, key: _Key, issuer: x509.Name, days: int) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=days))
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host.strip("[]")))
    except ValueError:
        return x509.DNSName(host)


def _usage(is_authority: bool) -> x509.KeyUsage:
    return x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=is_authority,
        crl_sign=is_authority,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
