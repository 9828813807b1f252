"""The gate, for a program that runs its own tools, asks its own user, and starts us afresh for each call."""

from collections.abc import Mapping, Sequence
from typing import NoReturn

from fumehood.decision import Decision
from fumehood.gate.asking import Request, Silence
from fumehood.gate.calls import Call
from fumehood.gate.flow import Flow
from fumehood.gate.gate import Gate
from fumehood.gate.ledger import Ledger
from fumehood.gate.meter import Charge
from fumehood.gate.recall import LedgerMeter, RecordingFlow, recalled
from fumehood.gate.session import Session
from fumehood.gate.steps import drive
from fumehood.gate.verdicts import TOP_TIER, Declared, declared
from fumehood.policy import Policy
from fumehood.policy.actions import Tool


class LastingSession(Session):
    """`trust` and `observe` write to the ledger. `built_in` lies beneath the policy's declarations."""

    def __init__(self, policy: Policy, ledger: Ledger, built_in: Mapping[str, Tool]) -> None:
        super().__init__(Gate(policy, _nobody), None, "", None, policy, (), id=ledger.session)
        self._ledger, self._built_in = ledger, built_in
        self._gate._tools.clear()
        self._gate._meter = self._meter = LedgerMeter(ledger)
        self._flow = RecordingFlow(ledger)

    def refer(
        self, name: str, arguments: Mapping[str, object], id: str, *, sends: bool, also: Decision
    ) -> tuple[Decision, Sequence[Decision]]:
        """The verdict, which may be to ask, and what filters flagged. Unless denied, the call is charged.

        The flow rules apply if it `sends`. `also` is the verdict of other rules, and is not a denial.
        """
        self._flow = recalled(self._ledger) if sends else Flow("")
        self._approved_once = self._ledger.approved()
        call = _Referred(self, name, arguments)
        if (decision := drive(call.judge())).effect == "deny":
            return decision, ()
        with self._ledger.alone():
            decision, charges, is_about_tier = call.weigh_again()
            if decision.effect == "deny":
                return decision, ()
            hold = self.policy.approvals.timeout if "ask" in (decision.effect, also.effect) else None
            self._meter.book(self._caller.user, charges, id, hold if id else None)
            if is_about_tier and id:
                self._ledger.asked(name, id)
        return decision, [flag for flag in call._findings if flag.effect == "allow"]

    def screen_failure(self, name: str, message: str) -> None:
        """It cannot be edited, so this raises `Denied` if `filters.output` would change it."""
        from fumehood.gate import filtering

        drive(filtering.result(self, self._trail, name, RuntimeError(message)))

    def _declared(self, name: str) -> Declared | Decision:
        return declared(self.policy, name, self._built_in.get(name))


class _Referred(Call):
    def weigh_again(self) -> tuple[Decision, list[Charge], bool]:
        """Since another process may have spent the last turn. And whether it asks about the tier."""
        decision = self._weigh()
        if decision.effect != "ask":
            return decision, self._charges, False
        if self._tool.tier == TOP_TIER and self._session.policy.approvals.second_person:
            reason = f"{decision.reason}. It needs a second person, and only the user can be asked here"
            return Decision.deny("approvals.second_person", reason), [], False
        return decision, self._charges, any(ask.rule == f"tools.{self._name}.tier" for ask in self._asks)


def _nobody(request: Request) -> NoReturn:
    raise Silence("Nobody can be asked about a prompt or a result here")
