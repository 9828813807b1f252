"""One stage of a policy's filters, applied to plain data. Its caller does the asking and refusing."""

import json
import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from fumehood import scan
from fumehood.decision import Decision
from fumehood.errors import FumehoodError, PolicyError, Unsupported
from fumehood.policy import Secret
from fumehood.policy.actions import Filter
from fumehood.scan import known
from fumehood.scan.document import Document
from fumehood.scan.finding import SEVERITIES, Finding

_UNREVIEWED = "unreviewed"
_MOST_NAMED = 5
_NONE: Mapping[str, Secret] = {}


class Screened(NamedTuple):
    data: Any
    verdicts: list[Decision]
    """One for each filter that found something. A flag and a redaction allow."""
    is_changed: bool = False
    is_suspect: bool = False
    """Whether it seems to hold an injection."""


class Screen:
    def __init__(
        self, stage: str, filters: tuple[Filter, ...], secrets: Mapping[str, Secret] = _NONE
    ) -> None:
        """Loads what the filters need, and raises `PolicyError` for whatever is missing or wrong."""
        self._stage, self._secrets = stage, secrets
        self._filters = [(each, _prepared(stage, each)) for each in filters]

    def apply(self, data: object, tool: str | None = None, spared: Iterable[str] = ()) -> Screened:
        """Every filter sees the data as it came, but a model sees it redacted. A filter that fails, blocks.

        `spared` are the keys of a table that hold personal data on purpose.
        """
        screened = Screened(data, [])
        for uses_models in (False, True):
            due = [
                pair for pair in self._filters if pair[0].is_for(tool) and pair[0].uses_models == uses_models
            ]
            if due and not any(verdict.effect == "deny" for verdict in screened.verdicts):
                screened = self._round(screened, due, spared)
        return screened

    def redactions(self, text: str) -> list[Finding]:
        """For a stream, which cannot be taken back: all that does more than flag."""
        found = (self._find(f, scanner, text) for f, scanner in self._filters if _holds_streams(f))
        return [finding for findings in found for finding in findings]

    def check_streams(self) -> None:
        for each, _ in self._filters:
            if _holds_streams(each) and (each.uses_models or each.scan == "code"):
                raise Unsupported(
                    f"filters.{self._stage}: this {each.scan} filter judges whole results, so output cannot "
                    "be streamed; wait for the result, or limit the filter with tools = [...]"
                )

    def _round(self, earlier: Screened, due: list[tuple[Filter, Any]], spared: Iterable[str]) -> Screened:
        verdicts, redactions, is_suspect = list(earlier.verdicts), [], earlier.is_suspect
        rule = f"filters.{self._stage}"
        try:
            document = Document(earlier.data)
            for each, scanner in due:
                rule = f"filters.{self._stage}: {each.scan}"
                found = self._find(each, scanner, document.data if each.scan == "schema" else document.text)
                if each.scan == "pii" and spared:
                    spans = document.spans(spared)
                    found = [one for one in found if not any(one.start in span for span in spans)]
                if judged := [finding for finding in found if finding.kind != _UNREVIEWED]:
                    verdicts.append(_verdict(rule, each.action, judged))
                    redactions += judged * (each.action == "redact")
                    is_suspect |= each.scan == "injection"
                if len(judged) < len(found):
                    why = next(finding.detail for finding in found if finding.kind == _UNREVIEWED)
                    verdicts.append(Decision("ask", rule, f"it could not be reviewed: {why}"))
            data = document.redacted(redactions) if redactions else earlier.data
        except Exception as error:
            failure = Decision.deny(rule, f"the filter failed with {type(error).__name__}")
            return earlier._replace(verdicts=[*verdicts, failure])
        return Screened(data, verdicts, earlier.is_changed or bool(redactions), is_suspect)

    def _find(self, each: Filter, scanner: Callable[..., list[Finding]], subject: object) -> list[Finding]:
        ours = {"values": known.values(self._secrets).values()} if each.scan == "secrets" else {}
        found = scanner(subject, **ours)
        wanted = SEVERITIES[SEVERITIES.index(each.severity) :]
        return [finding for finding in found if finding.severity in wanted or finding.kind == _UNREVIEWED]


def _holds_streams(each: Filter) -> bool:
    return each.action != "flag" and each.is_for(None)


def _verdict(rule: str, action: str, findings: list[Finding]) -> Decision:
    """It names kinds and rules, and never the text."""
    names = Counter(f"{one.kind} ({one.detail})" if one.detail else one.kind for one in findings)
    said = [name + f" {count} times" * (count > 1) for name, count in names.most_common(_MOST_NAMED)]
    found = ", ".join(said) + " and more" * (len(names) > _MOST_NAMED)
    if action in ("flag", "redact"):
        return Decision("allow", rule, f"{'flagged' if action == 'flag' else 'redacted'} {found}")
    remedy = 'to let such text pass, set the filter\'s action to "flag"'
    return Decision("ask" if action == "ask" else "deny", rule, f"it holds {found}; {remedy}")


def _prepared(stage: str, each: Filter) -> Callable[..., list[Finding]]:
    try:
        return _scanner(each, tuple(os.environ.get(name) for name in each.variables))
    except (ValueError, TypeError, OSError, FumehoodError) as error:
        raise PolicyError(f"filters.{stage}: {each.scan}: {error}") from None


@lru_cache(maxsize=64)
def _scanner(each: Filter, keys: tuple[str | None, ...]) -> Callable[..., list[Finding]]:
    """A model is loaded once, however many sessions use it."""
    options, models = dict(each.options), dict[str, object]()
    if missing := [name for name, key in zip(each.variables, keys, strict=True) if not key]:
        raise ValueError(f"the variable {missing[0]} is not set, or is empty")
    if model := options.pop("classifier", None):
        models["classifier"] = scan.Classifier(model.name, labels=model.labels, threshold=model.threshold)
    if reviews := options.pop("reviewers", None):
        reviewers = [
            scan.Reviewer(r.url, r.model, key=r.key and os.environ[r.key], timeout=r.timeout) for r in reviews
        ]
        models["reviewers"] = scan.Reviewers(reviewers, options.pop("quorum", None))
    if each.scan == "schema":
        path = options.get("schema_file")
        options = {"schema": json.loads(Path(path).read_bytes() if path else options["schema"])}
    if each.scan == "code":
        options.setdefault("language", "python")
    scanner = partial(getattr(scan, each.scan), **options)
    scanner(
        "", **({"categories": ()} if models and "categories" in options else {})
    )  # Are the options sound?
    return partial(scanner, **models)
