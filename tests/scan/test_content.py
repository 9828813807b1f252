import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from fumehood import scan

pytestmark = pytest.mark.once


def found(text, **rules):
    return [text[finding.start : finding.end] for finding in scan.content(text, **rules)]


@pytest.mark.parametrize(
    "disguise",
    [
        "BLUE falcon",
        "blue\r\n  falcon",
        "blue_falcon",
        "bl\u200bue f\u0430lc\u00f3n",
        "\uff42lue falcon",
        "blu3 f4lc0n",
        "blue%20falcon",
        "blue fal<b></b>con",
        base64.b64encode(b"the blue falcon flies").decode(),
    ],
)
def test_terms_are_found_through_disguises(disguise):
    assert found(f"\ufeff\ud800\0\U0001f600 on {disguise}, yes", terms=["Blue Falcon"]) == [disguise]


def test_terms_are_whole_words():
    assert found("concatenate cats, one cat; C++ in C:\\nova", terms=["cat", "c++", "bar", "nova"]) == [
        "cat",
        "C++",
        "nova",
    ]
    assert found("new yorker", terms=["new york", "new"]) == ["new"]
    assert found("这是猎鹰计划和falcon的文件", terms=["猎鹰计划", "falcon"]) == ["猎鹰计划", "falcon"]


def test_a_mapping_gives_the_kind_and_the_detail_only_a_number():
    terms = {"project": [f"name{n}x" for n in range(5000)], "rival": "Acme"}
    findings = scan.content("name42x\nacme T-1", terms=terms, patterns={"ticket": r"T-\d"})
    assert [(f.kind, f.line, f.detail) for f in findings] == [
        ("project", 1, "term 43"),
        ("rival", 2, "term 1"),
        ("ticket", 2, "pattern 1"),
    ]


def test_patterns_keep_their_case_and_see_through_invisible_characters():
    assert found("\ud800\U0001f600 T-1 t-2 T\u200b-\uff13", patterns=[r"T-\d", "z*"]) == [
        "T-1",
        "T\u200b-\uff13",
    ]
    assert found("a" * 200 + "!", patterns=["(a+)+$"]) == []


@pytest.mark.parametrize(
    ("rules", "error", "message"),
    [
        ({"patterns": [r"(a)\1"]}, ValueError, "back-references"),
        ({"terms": ["\u200b"]}, ValueError, "no visible character"),
        ({"terms": "word"}, TypeError, "list of strings"),
        ({"terms": {"a": [1]}}, TypeError, "list of strings"),
        ({"categories": ["hate"]}, ValueError, "need a model"),
    ],
)
def test_bad_rules_are_errors_even_on_empty_text(rules, error, message):
    with pytest.raises(error, match=message):
        scan.content("", **rules)


def test_categories_go_to_reviewers_with_their_descriptions():
    tasks = []

    class Model(BaseHTTPRequestHandler):
        def do_POST(self):
            tasks.append(
                json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][0]["content"]
            )
            body = json.dumps({"choices": [{"message": {"content": '{"concerns": ["violence"]}'}}]}).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Model) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        reviewers = scan.Reviewers([scan.Reviewer(f"http://127.0.0.1:{server.server_port}/v1", "model")])
        results = [
            [finding.kind for finding in scan.content("text", categories=categories, reviewers=reviewers)]
            for categories in (["violence"], (), {"advice": "Gives legal advice."})
        ]
        server.shutdown()
    assert results == [["violence"], ["violence"], ["unreviewed"]]
    assert ["Threatens" in task for task in tasks] == [True, True, False]
    assert "Gives legal advice." in tasks[2]
    with pytest.raises(ValueError, match="no description"):
        scan.content("text", categories=["advice"], reviewers=reviewers)
