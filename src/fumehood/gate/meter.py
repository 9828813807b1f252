"""Rates and budgets: what each user has spent. Windows slide."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from decimal import Decimal
from math import ceil
from typing import TYPE_CHECKING, NamedTuple

from fumehood.decision import Decision

if TYPE_CHECKING:
    from fumehood.gate.steps import Wait

    Elsewhere = Callable[[str, Sequence["Charge"], Sequence[str], bool], Wait]
    """Given a user, charges, the rules that grants lift, and whether to spend, it gives the objections.

    If it is to spend, it does so unless one of them stands, and all at once.
    """


class Charge(NamedTuple):
    rule: str
    limit: str
    """As a policy spells it, with whatever else tells its account from another's."""
    most: Decimal
    seconds: float | None
    cost: Decimal


def overdrawn(user: str, charge: Charge, total: Decimal, wait: float | None) -> Decision:
    remedy = (
        f"raise {charge.rule}" if wait is None else f"try again in {ceil(wait)} s, or raise {charge.rule}"
    )
    spent = f"{user} has used {total.normalize():f} of {charge.limit}"
    return Decision.deny(charge.rule, f"{spent}, and this needs {charge.cost.normalize():f}; {remedy}")


class Account:
    def __init__(self) -> None:
        self.total = Decimal(0)
        self.entries: deque[tuple[float, Decimal]] = deque()


class Meter:
    elsewhere: "Elsewhere | None" = None
    """A server's accounts, which all its processes share. With them, nothing is kept here."""
    models: object = None
    """A server's, for the proxy of each sandbox."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._accounts: dict[tuple[str, str, str], Account] = {}
        self.lock = threading.RLock()
        """Held from the last look to the spending, so that two calls cannot both have the last turn."""

    def objection(self, user: str, charge: Charge) -> Decision | None:
        with self.lock:
            account, now = self._account(user, charge), self._clock()
            while account.entries and account.entries[0][0] <= now:
                account.total -= account.entries.popleft()[1]
            if (excess := account.total + charge.cost - charge.most) <= 0:
                return None
            for frees, cost in account.entries:
                if (excess := excess - cost) <= 0:
                    return overdrawn(user, charge, account.total, frees - now)
            return overdrawn(user, charge, account.total, None)

    def spend(self, user: str, charges: Sequence[Charge]) -> None:
        with self.lock:
            for charge in charges:
                account = self._account(user, charge)
                account.total += charge.cost
                if charge.seconds and charge.cost:
                    account.entries.append((self._clock() + charge.seconds, charge.cost))

    def _account(self, user: str, charge: Charge) -> Account:
        key = user, charge.rule, charge.limit
        return self._accounts.get(key) or self._accounts.setdefault(key, Account())
