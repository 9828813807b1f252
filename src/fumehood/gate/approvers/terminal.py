"""Ask the person at this process's terminal."""

from fumehood.audit.trail import account
from fumehood.gate.approvers.prompt import prompting
from fumehood.gate.asking import Approval, Request, Silence, is_someone_else


class TerminalApprover:
    """Asks on /dev/tty, one question at a time, and answers in the name of the account."""

    def __call__(self, request: Request) -> Approval:
        if request.second_person and not is_someone_else(account(), request.user):
            raise Silence(
                f"approvals.second_person needs an approver other than {request.user}, whose terminal "
                "this is; use the queue or a webhook"
            )
        with prompting(request.over.is_set) as prompt:
            return Approval(bool(prompt.ask(headed(request.id, str(request)))), account())


def headed(id: str, text: str) -> str:
    return f"fumehood: request {id} needs approval\n{text}"
