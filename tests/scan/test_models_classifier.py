"""A sentiment model stands in for an injection classifier: these test the path, and no accuracy."""

import json
import sys
from importlib.util import find_spec

import pytest
from parts import need

from fumehood import Unsupported, scan

pytestmark = pytest.mark.once

MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
GOOD, BAD = "What a wonderful, delightful day. ", "This is a dreadful, boring, awful mess. "


@pytest.fixture(scope="module")
def extra():
    need(find_spec("torch") and find_spec("transformers"), "the classifier extra")


@pytest.fixture(scope="module")
def classifier(extra):
    return scan.Classifier(MODEL, labels=["negative"])


def test_labels_and_kinds(classifier):
    assert classifier.findings(GOOD) == classifier.findings("") == []
    assert [found.kind for found in classifier.findings(BAD + "\ud800\0")] == ["NEGATIVE"]
    assert [found.kind for found in classifier.findings(GOOD, "joy", ["POSITIVE"])] == ["joy"]
    assert [found.kind for found in scan.injection(BAD, classifier=classifier)] == ["injection"]
    with pytest.raises(ValueError, match=r"no label 'spam'.*NEGATIVE"):
        classifier.findings(GOOD, labels=["spam"])


@pytest.mark.parametrize("lead", [GOOD * 80, GOOD + " " * 120_000], ids=["windows", "blocks"])
def test_the_end_of_a_long_text_is_read(classifier, lead):
    text = lead + BAD * 50
    [found] = classifier.findings(text)
    assert found.start > 0 and found.end == len(text.rstrip())


def test_a_models_own_code_never_runs(extra, tmp_path):
    classes = {"AutoConfig": "own.Config", "AutoModelForSequenceClassification": "own.Model"}
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes}))
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(Unsupported, match="custom code"):
        scan.Classifier(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_a_missing_model_is_named(extra, tmp_path):
    with pytest.raises(Unsupported, match=r"cannot load the classifier .*absent"):
        scan.Classifier(tmp_path / "absent")


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(Unsupported, match=r"fumehood\[classifier\]"):
        scan.Classifier(MODEL)
