"""The file of plans, and the sums that rest on it."""

import re
from datetime import UTC, datetime
from pathlib import Path

import pytest

from fumehood import PolicyError
from fumehood.egress.models import Usage
from fumehood.policy import Rate
from fumehood.server.quotas import books, plans, prices


@pytest.fixture
def load(tmp_path):
    def load(text):
        (path := tmp_path / "plans.toml").write_text(text)
        return plans.load(str(path))

    return load


def test_the_default_plans():
    assert {name: plan[:5] for name, plan in plans.load(None).items()} == {
        "free": (Rate(100, 3600), Rate(60, 60), 1 << 30, 60, 10),
        "pro": (Rate(1000, 3600), Rate(300, 60), 10 << 30, 600, 50),
        "enterprise": (Rate(10_000, 3600), Rate(1000, 60), 100 << 30, 6000, 500),
    }


def test_a_file_changes_and_adds_plans(load):
    found = load('[plans.team]\nextends = "pro"\nstorage = "none"\n[plans.pro]\nbudget = 5\n[plans.new]')
    assert found["pro"] == plans.load(None)["pro"]._replace(budget=5)
    assert found["team"] == found["pro"]._replace(storage=None)
    assert found["new"] == found["free"]


def test_the_manuals_example_loads(load):
    manual = (Path(__file__).parents[2] / "docs/server/quotas.md").read_text()
    found = load("\n".join(re.findall(r"```toml\n(.*?)```", manual, re.DOTALL)))
    assert found["team"].budget == 250 and found["team"].models.prices


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("[plans.a]\nsandbox = 1", ':2: plans.a.sandbox: unknown key; did you mean "sandboxes"'),
        ("[plans.a]\napi_calls = 60", 'like "60/min"'),
        ("[plans.a]\nbudget = nan", "a number from 0 up"),
        ('[plans.a]\nbudget = "$5"', "with no unit"),
        ("[plans.a]\nsandboxes = -1", "a whole number"),
        ('[plans.a]\nextends = "a"', 'no plan "a"'),
        ('[plans."a b"]', "a plan's name"),
        ("plans = 3", "expected a table"),
        ('[models]\nhosts = ["https://llm.test/v1"]', "is a URL"),
        ("[prices.m]\ninput = 1", "both input and output"),
        ("[plans", "TOML"),
    ],
)
def test_a_mistake_is_named(load, text, error):
    with pytest.raises(PolicyError, match=re.escape(error)):
        load(text)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(PolicyError, match=r"cannot read the plans in .*none"):
        plans.load(str(tmp_path / "none"))


@pytest.mark.parametrize(("model", "cost"), [("Own-1", 3), ("gpt-4o", 12.5), ("unheard-of", 30), ("", 30)])
def test_a_price_is_the_operators_then_the_lists_then_the_fallback(load, model, cost):
    text = '[models]\nunknown_price = {input = 10, output = 20}\n[prices]\n"own-*" = {input = 1, output = 2}'
    models = load(text)["free"].models
    assert prices.cost_of(models, "llm.test", Usage(model, 1000, 1000)) == pytest.approx(cost / 1000)


def test_a_month_is_the_calendars_in_utc():
    december, january = (datetime(*day, tzinfo=UTC).timestamp() for day in ((2027, 12, 1), (2028, 1, 1)))
    assert books.month_of(december) == books.month_of(january - 0.001) == (december, january)
    assert books.month_of(january)[0] == january
