import pytest

from fumehood import PolicyError, scan

pytestmark = pytest.mark.once
RULE = "[[rules]]\nid = 'acme'\nregex = 'acme-([a-z0-9]{6})'\n"
BOTH = ["abc123", "aaaaab"]


@pytest.fixture
def found(tmp_path):
    def found(rules, text="é\ud800 acme-abc123 live\n\nacme-aaaaab test"):
        (tmp_path / "rules.toml").write_text(rules)
        return [text[each.start : each.end] for each in scan.secrets(text, rules=tmp_path / "rules.toml")]

    return found


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ("", BOTH),
        ("entropy = 2", ["abc123"]),
        ("keywords = ['ACME']", BOTH),
        ("keywords = ['absent']", []),
        ("path = 'py$'", []),
        ("[rules.allowlist]\nstopwords = ['AAA']", ["abc123"]),
        ("[allowlist]\nregexes = ['^abc']", ["aaaaab"]),
        ("[[rules.allowlists]]\nregexTarget = 'match'\nregexes = ['^acme-ab']", ["aaaaab"]),
        ("[[rules.allowlists]]\nregexTarget = 'line'\nregexes = ['test$']", ["abc123"]),
        ("[[allowlists]]\ncondition = 'AND'\nregexes = ['^a']\nstopwords = ['123']", ["aaaaab"]),
        ("[[allowlists]]\ntargetRules = ['other']\nregexes = ['^a']", BOTH),
        (
            "[[rules.required]]\nid = 'b'\nwithinLines = 1\n"
            "[[rules]]\nid = 'b'\nregex = 'live'\nskipReport = true",
            ["abc123"],
        ),
    ],
)
def test_each_part_of_a_rule(found, more, expected):
    assert found(RULE + more) == expected


def test_a_file_extends_another_and_changes_are_seen(found, tmp_path):
    (tmp_path / "base.toml").write_text(RULE)
    assert found("[extend]\npath = 'base.toml'\n[[rules]]\nid = 'acme'\nentropy = 2.0") == ["abc123"]
    assert found(
        "[extend]\npath = 'base.toml'\ndisabledRules = ['acme']\n[[rules]]\nid='b'\nregex='live'"
    ) == ["live"]


def test_use_default_lets_an_allowlist_cover_the_built_in_rules(found):
    allowlist = "[allowlist]\nstopwords = ['hunter']\n"
    assert found(allowlist, "password=hunter2") == ["hunter2"]
    assert found(allowlist + "[extend]\nuseDefault = true", "password=hunter2") == []


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ("[[rules]]\nid = 'a'\nregex = '(?<=x)'", "rule 'a' has a bad pattern"),
        (RULE + "secretGroup = 2", "no group 2"),
        ("title = 'x'", "no .*rules"),
        ("[[rules", "rules.toml"),
    ],
)
def test_a_bad_file_names_its_fault(found, rules, cause):
    with pytest.raises(PolicyError, match=cause):
        found(rules)
