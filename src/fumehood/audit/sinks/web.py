"""The two sinks that are reached by HTTP: a webhook, and OTLP's logs in their JSON encoding."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

from fumehood.audit.sinks.events import Event
from fumehood.audit.sinks.transport import Failure
from fumehood.audit.webhook import WebhookError, origin, post
from fumehood.escape import printable

_BYTES = 32768
_BUSY = (408, 429, 502, 503, 504)
_SEVERITIES = {True: (13, "WARN"), False: (9, "INFO")}
_ATTRIBUTES = ("seq", "user", "session", "task", "sandbox", "action", "effect", "rule", "limit")


class Webhook:
    batch = 1

    def __init__(self, url: str, secret: str | None) -> None:
        self._url, self._secret = url, secret

    def send(self, events: Sequence[Event], timeout: float) -> int:
        (event,) = events
        _post(self._url, event.encode(_BYTES), event.id, timeout, self._secret, {})
        return 0


class Otlp:
    batch = 50

    def __init__(self, url: str, authorization: str | None) -> None:
        parts = urlsplit(url)
        self._url = url if parts.path.strip("/") else parts._replace(path="/v1/logs").geturl()
        self._headers = {"authorization": authorization} if authorization else {}

    def send(self, events: Sequence[Event], timeout: float) -> int:
        resource = {"service.name": "fumehood", "host.name": events[0].host}
        scope = {"scope": {"name": "fumehood.audit"}, "logRecords": list(map(_log_record, events))}
        logs = {"resourceLogs": [{"resource": {"attributes": _attributes(resource)}, "scopeLogs": [scope]}]}
        reply = _post(self._url, json.dumps(logs).encode(), events[0].id, timeout, None, self._headers)
        try:
            return max(0, min(int(json.loads(reply)["partialSuccess"]["rejectedLogRecords"]), len(events)))
        except (ValueError, TypeError, LookupError, OverflowError, RecursionError):
            return 0


def _post(url: str, body: bytes, id: str, timeout: float, key: str | None, headers: dict[str, str]) -> bytes:
    """A reply's text is never repeated: it may quote the request's path or headers."""
    try:
        reply = post(url, body, secret=key, message_id=id, timeout=timeout, headers=headers)
    except WebhookError as error:
        raise Failure(str(error).removeprefix(f"{origin(url)}: ")) from None
    if 200 <= reply.status < 300:
        return reply.body
    asked = reply.headers.get("retry-after", "")[:9]
    pause = (float(asked) if asked.isdecimal() else 0) if reply.status in _BUSY else None
    note = ", and redirects are not followed" * (300 <= reply.status < 400)
    raise Failure(f"it answered with status {reply.status}{note}", pause)


def _log_record(event: Event) -> dict[str, object]:
    age = datetime.fromisoformat(event.record["time"]) - datetime.fromtimestamp(0, UTC)
    number, name = _SEVERITIES[event.is_warning]
    fields = {f"fumehood.{field}": event.record[field] for field in _ATTRIBUTES if field in event.record}
    return {
        "timeUnixNano": str(age // timedelta(microseconds=1) * 1000),
        "severityNumber": number,
        "severityText": name,
        "body": {"stringValue": event.encode(_BYTES).decode()},
        "attributes": _attributes({"log.record.uid": event.id, "fumehood.kind": event.kind} | fields),
    }


def _attributes(values: dict[str, object] | dict[str, str]) -> list[dict[str, object]]:
    return [{"key": key, "value": _any_value(value)} for key, value in values.items()]


def _any_value(value: object) -> dict[str, str]:
    return {"intValue": str(value)} if type(value) is int else {"stringValue": printable(str(value)[:256])}
