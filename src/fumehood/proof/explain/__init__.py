"""The blast radius of a policy on this host, and what a change of policy widens.

`situation` takes the steps of a real start that change nothing: the plan, the protected files, the back end's
word and the judge. `radius` turns that into lines and `dangers` into warnings. `widening` compares two
policies, and needs no sandbox. `layout` arranges either result, and `styles` spells it for its reader.
"""

from fumehood.proof.explain.dangers import dangers
from fumehood.proof.explain.radius import lines, not_promised
from fumehood.proof.explain.report import Report
from fumehood.proof.explain.situation import Situation


def explain(situation: Situation) -> Report:
    found = lines(situation)
    return Report(
        backend=situation.backend,
        workspace=situation.plan.workspace if situation.plan.is_shared else None,
        digest=situation.policy.digest,
        refusals=situation.refusals,
        notes=situation.notes,
        lines=found,
        promises={id: situation.enforcement(id) for line in found for id in line.promises},
        warnings=dangers(situation),
        not_promised=not_promised(situation),
    )
