"""A `Flow` and a `Meter` whose memory is a ledger."""

import json
import time
from collections.abc import Iterable, Sequence
from decimal import Decimal

from fumehood.gate.flow import UNTRUSTED, Flow
from fumehood.gate.ledger import Ledger
from fumehood.gate.meter import Account, Charge, Meter


def recalled(ledger: Ledger) -> Flow:
    """A copy to judge by. Trusted text matters only once there is a label."""
    flow = Flow("")
    flow.labels = ledger.labels()
    if flow.labels:
        for prompt in ledger.trusted("prompt"):
            flow.trust(prompt)
        for result, arguments in ledger.trusted("result"):
            flow.vouch(result, arguments)
    return flow


class RecordingFlow(Flow):
    """It writes to the ledger whatever it is told, and is not for judging by."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        super().__init__("")
        self.labels = ledger.labels()

    def trust(self, text: str) -> None:
        if text:
            self._ledger.trust("prompt", text)

    def mark(self, source: str, labels: Iterable[str], result: object = None) -> None:
        self._ledger.mark(source, labels)
        self.labels = self._ledger.labels()

    def vouch(self, result: object, arguments: object) -> None:
        self._ledger.trust("result", [result, arguments if UNTRUSTED in self.labels else None])


class LedgerMeter(Meter):
    """Hold `Ledger.alone` from the last look to the spending."""

    def __init__(self, ledger: Ledger) -> None:
        super().__init__(time.time)
        self._ledger = ledger

    def book(self, user: str, charges: Sequence[Charge], call: str, hold: float | None) -> None:
        """With `hold`, they lapse after that many seconds, unless the call has run."""
        for charge in charges:
            if charge.cost:
                self._ledger.spend(_name(user, charge), str(charge.cost), charge.seconds, call, hold)

    def _account(self, user: str, charge: Charge) -> Account:
        account = Account()
        for frees, cost in self._ledger.spent(_name(user, charge)):
            account.total += Decimal(cost)
            if frees:
                account.entries.append((frees, Decimal(cost)))
        return account


def _name(user: str, charge: Charge) -> str:
    return json.dumps([user, charge.rule, charge.limit])
