"""Judge a cell by what `scan.code` finds in it. This is a signal; the sandbox is the boundary."""

from fumehood import scan
from fumehood.decision import Decision
from fumehood.policy.actions import LANGUAGES, Code

_MOST_NAMED = 3


def weighed(code: Code, source: str, language: str, otherwise: Decision) -> Decision:
    """A language that the policy adds has no scanner."""
    if language not in LANGUAGES:
        return otherwise
    findings = scan.code(source, language, modules=code.modules)
    if unlisted := [finding for finding in findings if finding.kind == "module"]:
        remedy = "to allow it, add the module to code.modules"
        return Decision.deny("code.modules", f"{_listed(unlisted)}; {remedy}")
    score = scan.score(findings)
    worst = sorted(findings, key=lambda finding: -scan.score([finding]))
    reason = f"the cell's risk score is {score}: {_listed(worst)}"
    if code.deny_at and score >= code.deny_at:
        return Decision.deny("code.deny_at", f"{reason}; to allow it, raise code.deny_at above that")
    if code.ask_at and score >= code.ask_at:
        reason += "; to run it unasked, raise code.ask_at above that"
        return Decision(
            "ask", "code.ask_at", reason + f". Also, {otherwise.reason}" * (otherwise.effect == "ask")
        )
    return otherwise


def _listed(findings: list[scan.Finding]) -> str:
    named = ", ".join(f"line {one.line} ({one.detail})" for one in findings[:_MOST_NAMED])
    return named + " and more" * (len(findings) > _MOST_NAMED)
