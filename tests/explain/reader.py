"""Read `explain --json` as docs/explain.md tells a user to. It shares no code with fumehood."""

from fnmatch import fnmatchcase
from pathlib import Path


def items(report, verb, kind, can=True):
    lines = (
        line for line in report["lines"] if (line["verb"], line["kind"], line["can"]) == (verb, kind, can)
    )
    return [item for line in lines for item in line["items"]]


def may(report, verb, path):
    holders = [
        (len(item), not line["can"])
        for line in report["lines"]
        if line["verb"] == verb
        for item in line["items"]
        if Path(path).resolve().is_relative_to(item)
    ]
    return bool(holders) and not max(holders)[1] and (verb == "read" or may(report, "read", path))


def may_request(report, host, port, method, path):
    def matches(rule):
        return (
            fnmatchcase(host, rule["host"])
            and any(low <= port <= high for low, high in rule["ports"])
            and (not rule["methods"] or method in rule["methods"])
            and (not rule["paths"] or any(fnmatchcase(path, pattern) for pattern in rule["paths"]))
        )

    rules = (line for line in report["lines"] if line["kind"] == "rule")
    return {line["can"] for line in rules if matches(line["detail"])} == {True}
