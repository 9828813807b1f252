"""What each plan allows, which hosts are models, and what their tokens cost. None is no limit."""

import math
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from fumehood.errors import PolicyError
from fumehood.escape import printable
from fumehood.policy import Rate, Rule, formats, network, values
from fumehood.policy.mistakes import Mistake, shown, suggestion
from fumehood.policy.sections import EVERY_PORT

_GB = 1 << 30
_HOSTS = """
    api.openai.com *.api.openai.com *.openai.azure.com *.services.ai.azure.com *.cognitiveservices.azure.com
    api.anthropic.com generativelanguage.googleapis.com aiplatform.googleapis.com api.mistral.ai
    codestral.mistral.ai api.groq.com api.together.xyz api.together.ai api.fireworks.ai api.deepseek.com
    api.x.ai api.cerebras.ai api.cohere.com api.cohere.ai api.perplexity.ai api.moonshot.ai openrouter.ai
"""
_WELL_KNOWN = tuple(Rule(host, EVERY_PORT) for host in _HOSTS.split())


class Price(NamedTuple):
    """Dollars for a million tokens. Those of a cache cost as other input does, unless given."""

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None


class Models(NamedTuple):
    hosts: tuple[Rule, ...] = _WELL_KNOWN
    prices: tuple[tuple[str, Price], ...] = ()
    """By a pattern of the model's name. The first that matches holds."""
    unknown_price: Price = Price(15, 75)


class Plan(NamedTuple):
    model_calls: Rate | None
    api_calls: Rate | None
    storage: int | None
    compute_minutes: float | None
    sandboxes: int | None
    requests_in_flight: int | None
    oversight_calls: Rate | None = Rate(1000, 60)
    budget: float | None = None
    """Dollars a month."""
    models: Models = Models()


_DEFAULTS = {
    "free": Plan(Rate(100, 3600), Rate(60, 60), _GB, 60, 10, 100),
    "pro": Plan(Rate(1000, 3600), Rate(300, 60), 10 * _GB, 600, 50, 500),
    "enterprise": Plan(Rate(10_000, 3600), Rate(1000, 60), 100 * _GB, 6000, 500, 2000),
}


def load(path: str | None) -> dict[str, Plan]:
    """The plans by name. A fault in the file is a `PolicyError` that gives its line."""
    if path is None:
        return dict(_DEFAULTS)
    text = ""
    try:
        text = formats.read_text(path)
        return _read(formats.parse(text, path))
    except OSError as error:
        raise PolicyError(printable(f"cannot read the plans in {path}: {error.strerror}")) from None
    except Mistake as mistake:
        mistake.line = mistake.line or formats.line_of(mistake.key, text)
        raise mistake.at(path) from None


def _read(document: object) -> dict[str, Plan]:
    sections = {"plans": _each(_table(_PLAN)), "models": _table(_MODELS), "prices": _each(_price)}
    given = _table(sections)(document)
    said, usual = given.get("models", {}), Models()
    models = Models(
        (*said.get("hosts", ()), *(usual.hosts if said.get("well_known", True) else ())),
        tuple(given.get("prices", {}).items()),
        said.get("unknown_price", usual.unknown_price),
    )
    changes, plans = given.get("plans", {}), dict(_DEFAULTS)
    for name in sorted(changes, key=lambda name: name not in _DEFAULTS):
        if not re.fullmatch(r"[\w.-]{1,64}", name, re.ASCII):
            raise Mistake("a plan's name is up to 64 letters, digits and any of _.-", ("plans", name))
        base = changes[name].pop("extends", name if name in plans else "free")
        if base not in plans:
            problem = f"there is no plan {shown(base)} above this one; {suggestion(base, plans)}"
            raise Mistake(problem, ("plans", name, "extends"))
        plans[name] = plans[base]._replace(**changes[name])
    return {name: plan._replace(models=models) for name, plan in plans.items()}


def _mapping(value: object) -> Mapping[str, object]:
    if not isinstance(value, Mapping):
        raise Mistake(f"expected a table, not {shown(value)}")
    return value


def _table(readers: Mapping[str, Callable[[object], Any]]) -> Callable[[object], dict[str, Any]]:
    return lambda value: values.table(_mapping(value), readers)


def _each(read: Callable[[object], Any]) -> Callable[[object], dict[str, Any]]:
    return lambda value: _table(dict.fromkeys(_mapping(value), read))(value)


def _amount(value: object) -> float:
    try:
        amount = float(value) if isinstance(value, str) else float(shown(value))
    except ValueError:
        amount = math.nan
    if not 0 <= amount <= 1e12:
        raise Mistake(f"expected a number from 0 up, with no unit, not {shown(value)}")
    return amount


def _count(typed: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", typed):
        raise Mistake(f"expected a whole number from 0 up, not {shown(typed)}")
    return int(typed)


def _price(value: object) -> Price:
    fields = _table(dict.fromkeys(Price._fields, _amount))(value)
    if not {"input", "output"} <= fields.keys():
        raise Mistake("a price needs both input and output, in dollars for a million tokens")
    return Price(**fields)


def _host(value: object) -> Rule:
    if (rule := Rule(*network.endpoint(value, EVERY_PORT))).host == "*":
        raise Mistake("not every host can be a model; name them")
    return rule


_PLAN: dict[str, Callable[[object], Any]] = {
    "extends": values.text,
    "storage": values.size,
    **dict.fromkeys(("model_calls", "api_calls", "oversight_calls"), values.limit(network.rate)),
    **dict.fromkeys(("compute_minutes", "budget"), values.limit(_amount)),
    **dict.fromkeys(("sandboxes", "requests_in_flight"), values.limit(_count)),
}
_MODELS = {"hosts": values.list_of(_host), "well_known": values.boolean, "unknown_price": _price}
