"""Post a request to a URL, and take the answer from a signed reply or from the queue, whichever is first.

A reply is signed as a request is, but under the id "re_" + the request's. Ours all start with "msg_" and hold
the request's digest, so neither a message of ours nor the reply to another can pass for one.
"""

import hmac
import json
import re
import time
from concurrent.futures import Future
from contextlib import suppress
from urllib.parse import urlsplit

import msgspec

from fumehood import clock
from fumehood.audit.webhook import Reply, WebhookError, origin, post, signature
from fumehood.gate.approvers import slack
from fumehood.gate.approvers.queue import GLANCE, Queue, Ticket, Unanswerable
from fumehood.gate.asking import Approval, Request, Silence, is_someone_else

_CLOCK_SLACK = 300


class _Verdict(msgspec.Struct):
    id: str
    granted: bool
    by: str | None = None


class WebhookApprover:
    """Posts each request as a Slack message, signed with `secret`. Without one, only the queue can answer."""

    def __init__(self, url: str, secret: str | None = None) -> None:
        if not isinstance(url, str) or not isinstance(secret, str | None):
            raise TypeError("a webhook's URL and its secret are each a str")
        if "://" not in origin(url) or urlsplit(url).scheme not in ("http", "https"):
            raise ValueError("a webhook's URL starts with https:// or http://, and names a host")
        if secret == "":
            raise ValueError("the webhook's secret is empty; pass None to send unsigned messages")
        try:
            signature(secret or "", "", 0, b"")
        except WebhookError as error:
            raise ValueError(str(error)) from None
        self._url, self._secret, self._queue = url, secret, Queue()

    def __call__(self, request: Request) -> Approval:
        delivery: Future[None] = Future()
        with self._queue.holding(ticket := Ticket.of(request)):
            clock.detach(lambda: self._deliver(ticket, delivery))
            while not request.over.wait(GLANCE):
                if answer := self._queue.collect(ticket):
                    return answer
                if delivery.done():
                    delivery.result()
        return Approval(False)

    def _deliver(self, ticket: Ticket, delivery: Future[None]) -> None:
        """The receiver may keep its reply back for as long as the request lasts."""
        message_id = f"msg_{ticket.digest}"
        message = slack.message(ticket) | {"type": "approval.requested", "request": ticket.report()}
        patience = max(ticket.expires - time.time(), 0) + 1
        try:
            body = json.dumps(message).encode()
            reply = post(self._url, body, secret=self._secret, message_id=message_id, timeout=patience)
            if verdict := self._verdict(reply, ticket, message_id):
                with suppress(Unanswerable):  # It came second, or too late.
                    self._queue.answer(ticket, verdict.granted, verdict.by or "")
        except WebhookError as error:
            delivery.set_exception(Silence(f"The webhook failed: {error}"))
        except Exception as error:
            delivery.set_exception(error)

    def _verdict(self, reply: Reply, ticket: Ticket, message_id: str) -> _Verdict | None:
        """None for a mere acknowledgement. A reply may quote the URL, so no message quotes a reply."""
        if not 200 <= reply.status < 300:
            redirect = ", and redirects are not followed" * (300 <= reply.status < 400)
            raise WebhookError(f"{origin(self._url)} replied with status {reply.status}{redirect}")
        try:
            if "granted" not in msgspec.json.decode(reply.body, type=dict[str, msgspec.Raw]):
                return None
        except (msgspec.MsgspecError, ValueError, RecursionError):
            return None
        if not self._is_signed(reply, f"re_{message_id}"):
            raise WebhookError("its answer is not signed for this request with the webhook's secret")
        try:
            verdict = msgspec.json.decode(reply.body, type=_Verdict)
        except msgspec.MsgspecError:
            raise WebhookError('its answer needs a text "id" and a "granted" of true or false') from None
        if verdict.id != ticket.id:
            raise WebhookError("its answer names another request")
        if len(by := verdict.by or "") > 200 or not by.isprintable():
            raise WebhookError('the "by" of its answer is not a name of at most 200 printable characters')
        if verdict.granted and ticket.second_person and not is_someone_else(by, ticket.user):
            raise WebhookError(f"approvals.second_person needs a named approver other than {ticket.user}")
        return verdict

    def _is_signed(self, reply: Reply, reply_id: str) -> bool:
        timestamp = reply.headers.get("webhook-timestamp", "")
        if not self._secret or not re.fullmatch("[0-9]{1,12}", timestamp):
            return False
        wanted = signature(self._secret, reply_id, timestamp, reply.body).encode()
        offered = reply.headers.get("webhook-signature", "").encode(errors="replace").split()
        is_fresh = abs(time.time() - int(timestamp)) <= _CLOCK_SLACK
        return is_fresh and any(hmac.compare_digest(wanted, one) for one in offered)
