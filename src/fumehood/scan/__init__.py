"""Text in, findings out. Scanners are signals: they can be wrong either way, and are no boundary.

Each is imported on first use.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from fumehood.scan.conformance import schema
    from fumehood.scan.credentials import secrets
    from fumehood.scan.fencing import fence
    from fumehood.scan.finding import Finding
    from fumehood.scan.instructions import injection
    from fumehood.scan.models import Classifier, Reviewer, Reviewers
    from fumehood.scan.personal import pii
    from fumehood.scan.redaction import redact
    from fumehood.scan.risks import code, score
    from fumehood.scan.stream import Stream
    from fumehood.scan.terms import content
    from fumehood.scan.urls import links

__all__ = [
    "Classifier",
    "Finding",
    "Reviewer",
    "Reviewers",
    "Stream",
    "code",
    "content",
    "fence",
    "injection",
    "links",
    "pii",
    "redact",
    "schema",
    "score",
    "secrets",
]

_HOMES = {
    "conformance": "schema",
    "credentials": "secrets",
    "fencing": "fence",
    "finding": "Finding",
    "instructions": "injection",
    "models": "Classifier Reviewer Reviewers",
    "personal": "pii",
    "redaction": "redact",
    "risks": "code score",
    "stream": "Stream",
    "terms": "content",
    "urls": "links",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names.split():
                globals()[name] = value = getattr(__import__(f"{__name__}.{home}", fromlist=[name]), name)
                return value
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return list(__all__)
