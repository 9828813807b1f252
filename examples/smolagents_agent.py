"""A smolagents CodeAgent whose code runs in a sandbox and whose tools stay behind the gate.

The model is a script, so this needs no key. Put `InferenceClientModel()` or any other in its place.
"""

from smolagents import ChatMessage, CodeAgent, Model, tool

from fumehood import Policy
from fumehood.integrations.smolagents import FumehoodExecutor

POLICY = Policy.from_dict({"tools": {"price": {"tier": 0}, "order": {"tier": 3}}})
STEPS = [
    "total = sum(price(item) for item in basket)\nprint(total)",
    "order(basket)",
    "final_answer({'total': total, 'ordered': False})",
]


@tool
def price(item: str) -> float:
    """The price in euros.

    Args:
        item: What to look up.
    """
    return {"tea": 2.5, "cake": 4.0}[item]


@tool
def order(items: list[str]) -> str:
    """Place an order.

    Args:
        items: What to buy.
    """
    return f"ordered {items}"


class Script(Model):
    def generate(self, messages, **options):
        return ChatMessage("assistant", f"<code>{STEPS.pop(0)}</code>")


with CodeAgent([price, order], Script(), executor=FumehoodExecutor(POLICY)) as agent:
    print(agent.run("What does the basket cost?", additional_args={"basket": ["tea", "cake"]}))
