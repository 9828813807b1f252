"""Files and variables that make a sandbox's programs trust more certificates, beside the system's.

Most variables replace a program's roots, so their bundle holds the system's too. Node's adds to them, and
Node parses that file at every start, so it gets a short one. Only certificates are copied from any file.
"""

import os
import re
import stat
import struct
from binascii import a2b_base64
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from hashlib import sha1

Entry = tuple[str, str, bytes]
_Certificates = dict[bytes, bytes]
"""From DER to PEM."""

_BUNDLE, _ADDED, _KEYSTORE = ".fumehood-ca/bundle.pem", ".fumehood-ca/added.pem", ".fumehood-ca/java.jks"
_SYSTEM_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
)
BUNDLE_VARIABLES = {
    "SSL_CERT_FILE": _BUNDLE,  # OpenSSL, and so Python and Ruby; httpx, uv, Go.
    "CURL_CA_BUNDLE": _BUNDLE,
    "GIT_SSL_CAINFO": _BUNDLE,
    "REQUESTS_CA_BUNDLE": _BUNDLE,
    "PIP_CERT": _BUNDLE,
    "CARGO_HTTP_CAINFO": _BUNDLE,
    "AWS_CA_BUNDLE": _BUNDLE,
    "NIX_SSL_CERT_FILE": _BUNDLE,
    "npm_config_cafile": _BUNDLE,  # A `cafile` in any npmrc would replace Node's roots.
    "NODE_EXTRA_CA_CERTS": _ADDED,
    "DENO_CERT": _ADDED,
}
_PEM = re.compile(rb"-----BEGIN CERTIFICATE-----([A-Za-z0-9+/=\s]+)-----END CERTIFICATE-----")
_LARGEST_BUNDLE = 1 << 20


def trust(
    home: str, certificates: list[bytes], environment: Mapping[str, str]
) -> tuple[tuple[Entry, ...], dict[str, str]]:
    """`environment` is the sandbox's. The bundles that it names stay trusted, and Java's options stay set."""
    system = next(filter(None, map(_read, _SYSTEM_BUNDLES)), {})
    added: _Certificates = {}
    for path in dict.fromkeys([os.environ.get("SSL_CERT_FILE"), *map(environment.get, BUNDLE_VARIABLES)]):
        if path and path.startswith("/"):
            added |= {der: pem for der, pem in _read(path).items() if der not in system}
    added |= _parse(b"\n".join(certificates))
    files = {
        _BUNDLE: b"".join((system | added).values()),
        _ADDED: b"".join(added.values()),
        _KEYSTORE: _keystore(system | added),
    }
    variables = {name: f"{home}/{file}" for name, file in BUNDLE_VARIABLES.items()}
    store = f'"{home}/{_KEYSTORE}"' if re.search(r"[\s']", home) else f"{home}/{_KEYSTORE}"
    java = f"-Djavax.net.ssl.trustStore={store} -Djavax.net.ssl.trustStoreType=JKS"
    variables["JAVA_TOOL_OPTIONS"] = f"{environment.get('JAVA_TOOL_OPTIONS', '')} {java}".lstrip()
    return tuple((name, "file", data) for name, data in files.items()), variables


def _read(path: str) -> _Certificates:
    with suppress(OSError):
        found = os.stat(path)
        if stat.S_ISREG(found.st_mode):
            return _read_version(path, found.st_ino, found.st_size, found.st_ctime_ns)
    return {}


@lru_cache(maxsize=8)
def _read_version(path: str, *_version: int) -> _Certificates:
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        return _parse(file.read(_LARGEST_BUNDLE) or b"")


def _parse(text: bytes) -> _Certificates:
    found = {}
    for block in _PEM.finditer(text):
        with suppress(ValueError):
            found[a2b_base64(block[1])] = block[0] + b"\n"
    return found


def _keystore(certificates: Iterable[bytes]) -> bytes:
    """JKS: every Java reads it without a password, and writing it takes no parsing of certificates."""
    entries = [
        struct.pack(">IH8sQH5sI", 2, 8, b"ca%06d" % number, 0, 5, b"X.509", len(der)) + der
        for number, der in enumerate(certificates)
    ]
    body = struct.pack(">III", 0xFEEDFEED, 2, len(entries)) + b"".join(entries)
    salt = "changeit".encode("utf-16-be") + b"Mighty Aphrodite"  # Java's usual password, and the format's.
    return body + sha1(salt + body, usedforsecurity=False).digest()
