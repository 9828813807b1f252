"""Secrets that never enter: a sandbox holds a placeholder, and the proxy exchanges it on the way out.

`inject` judges only the target. Its caller must have verified that target's certificate, and must pass the
reply through `redactor`.
"""

from __future__ import annotations

import os
import re
import threading
from base64 import b64decode, b64encode
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from fumehood.egress.rules import Target, matches
from fumehood.egress.secrets.lease import Lease
from fumehood.egress.secrets.local import Command, File, Variable
from fumehood.egress.secrets.source import Source
from fumehood.errors import SandboxError
from fumehood.scan import known
from fumehood.scan.redactor import Redactor

if TYPE_CHECKING:
    from fumehood.policy import Secret

Headers = list[tuple[bytes, bytes]]

# A server parses these or sends them back, and so may return a value in a spelling that no scrubbing knows.
_NEVER_EXCHANGED = re.compile(
    rb"host|connection|keep-alive|te|trailer|transfer-encoding|upgrade|expect|content-.*"  # Framing.
    rb"|(x-)?forwarded(-.*)?|x-(original|rewrite|real|envoy)-.*|via|origin|referr?er"  # Made into links.
    rb"|x-(host|scheme|url-scheme|script-name|http-.*|method-override)|.*(client|connecting)-ip|destination"
    rb"|accept.*|range|if-.*|cache-control|pragma|prefer|priority|date|link|max-forwards"  # Negotiation.
    rb"|user-agent|from|x-requested-with|access-control-.*"
    rb"|sec-(websocket-(key|version|extensions)|(ch|fetch)-.*)"
    rb"|.*(request|correlation|trace|span|event)-?id|trace(parent|state)|baggage|b3|x-b3-.*"  # Echoed.
    rb"|x-cloud-trace-context|sentry-trace|.*idempotency-key"
)
_MOST_USES = 32  # A value can be hundreds of times as long as its placeholder.


class Secrets:
    """One sandbox's secrets. `writable` holds the real host folders that its workload can change."""

    def __init__(self, secrets: Mapping[str, Secret], writable: Iterable[str] = ()) -> None:
        self.placeholders = {name: f"fumehood_{os.urandom(16).hex()}" for name in secrets}
        self._hosts = {name: secret.hosts for name, secret in secrets.items()}
        self._origins = {name: secret.source for name, secret in secrets.items()}
        self._redactors = {same_length: Redactor({}, same_length) for same_length in (False, True)}
        self._learning = threading.Lock()
        folders = tuple(writable)
        sources = {name: _source(secret.source, folders) for name, secret in secrets.items()}
        self._leases = {name: Lease(name, sources[name], secrets[name].ttl, self._learn) for name in secrets}
        self.files, self.variables = kept_out(secrets)

    def covers(self, target: Target) -> bool:
        return bool(self._meant_for(target))

    async def inject(self, target: Target, headers: Headers) -> Headers:
        """Raises SandboxError if a value that the request needs has expired and cannot be read again."""
        for name in self._meant_for(target):
            placeholder = self.placeholders[name].encode()
            texts = (text for key, text in headers if _may_carry(key))
            uses = sum((text + _credentials(text)).count(placeholder) for text in texts)
            if uses > _MOST_USES:
                raise SandboxError(f"secrets.{name}: one request may use it at most {_MOST_USES} times")
            if uses:
                value = await self._leases[name].value()
                headers = [
                    (key, _exchange(text, placeholder, value) if _may_carry(key) else text)
                    for key, text in headers
                ]
        return headers

    def redactor(self, same_length: bool = False) -> Redactor:
        """A new stream that hides every value read so far, and any that is read while it lasts."""
        return self._redactors[same_length].fresh()

    def _meant_for(self, target: Target) -> list[str]:
        return [name for name, rules in self._hosts.items() if any(matches(rule, target) for rule in rules)]

    def _learn(self, name: str, value: bytes) -> None:
        known.report(self._origins[name], value)
        with self._learning:
            for redactor in self._redactors.values():
                redactor.learn({value: self.placeholders[name].encode()})


def kept_out(secrets: Mapping[str, Secret]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The host's files and variables that hold a value or a way to one. Nothing is read."""
    sources = [_source(secret.source, ()) for secret in secrets.values()]
    files = dict.fromkeys(path for source in sources for path in source.files)
    return tuple(files), tuple(dict.fromkeys(name for source in sources for name in source.variables))


def _source(source: str, writable: tuple[str, ...]) -> Source:
    kind, _, where = source.partition(":")
    if kind == "vault":
        from fumehood.egress.secrets.vault import Vault

        return Vault(where, writable)
    if kind == "aws":
        from fumehood.egress.secrets.aws import SecretsManager

        return SecretsManager(where, writable)
    return {"env": Variable, "file": File, "command": Command}[kind](where, writable)


def _may_carry(header: bytes) -> bool:
    return not _NEVER_EXCHANGED.fullmatch(header.lower().replace(b"_", b"-"))  # CGI reads the two alike.


def _exchange(text: bytes, placeholder: bytes, value: bytes) -> bytes:
    if placeholder in (credentials := _credentials(text)):
        return text[:6] + b64encode(credentials.replace(placeholder, value))
    return text.replace(placeholder, value)


def _credentials(text: bytes) -> bytes:
    """What a header's Basic authentication holds, if it has any."""
    if text[:6].lower() != b"basic ":
        return b""
    encoded = text[6:].strip().rstrip(b"=")
    try:
        return b64decode(encoded + b"=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        return b""
