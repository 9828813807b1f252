"""Arrange a report or a comparison as a heading and blocks of rows."""

import os

from fumehood.hostpaths import within
from fumehood.proof.explain.report import Comparison, Enforcement, Line, Report
from fumehood.proof.explain.styles import Block, Row

Page = tuple[str, list[Block]]

_MOST_ITEMS = {"system": 2, "toolchains": 2, "installation": 2, "protected": 4}
_USUALLY_MOST = 10


def of_report(report: Report, name: str, in_full: bool) -> Page:
    where = f"on the {report.backend} back end" if report.backend else "with no back end"
    rows: list[Row] = []
    said: set[str] = set()
    for line in report.lines:
        means = _means(line, report.promises, set() if in_full else said)
        rows.append(_row(line, report.workspace, in_full)._replace(aside=means))
    blocks = [
        Block("No sandbox would start here", [Row("", text) for text in report.refusals]),
        Block("A hijacked agent", rows, ("It", "What", "Enforced by")),
        Block("Warnings", _warnings(report, in_full)),
        Block("Notes", [Row("", text) for text in report.notes]),
        Block("Not promised", [Row("", text) for text in report.not_promised.values()]),
    ]
    return f"Policy {name} ({report.digest}), {where}", [block for block in blocks if block.rows]


def of_comparison(comparison: Comparison, old: str, new: str) -> Page:
    blocks = [
        Block(title, [Row(change.key, change.text) for change in changes])
        for title, changes in (
            ("Widens: a hijacked agent can now", comparison.widens),
            ("Narrows: it can no longer", comparison.narrows),
        )
        if changes
    ]
    verdict = "is wider than" if comparison.wider else "is narrower than" if blocks else "allows the same as"
    return f"Policy {new} {verdict} {old}", blocks


def _row(line: Line, workspace: str | None, in_full: bool) -> Row:
    label = f"{'CAN' if line.can else 'cannot':7}{line.verb}"
    if line.kind == "rule":
        return Row(label, "", line.items, after=f" ({line.text})")
    base = None if line.kind == "workspace" else workspace
    most = len(line.items) if in_full else _MOST_ITEMS.get(line.kind, _USUALLY_MOST)
    items = tuple(_short(item, base) for item in line.items[:most])
    return Row(label, line.text, items, len(line.items) - len(items))


def _means(line: Line, promises: dict[str, Enforcement], said: set[str]) -> str:
    """A promise is spelled out once: where it first holds something back, or else falls short."""
    words = []
    for promise in line.promises:
        kept = promises[promise]
        level = "" if kept.level == "enforced" else f" {kept.level.upper()}"
        if promise in said or (line.can and not level):
            words.append(promise + level)
        else:
            words.append(f"{promise}{level}: {kept.how}")
            said.add(promise)
    return "; ".join(words)


def _warnings(report: Report, in_full: bool) -> list[Row]:
    rows = []
    for danger in report.warnings:
        items = tuple(_short(item, None) for item in danger.items[: None if in_full else _USUALLY_MOST])
        rows.append(
            Row(danger.kind, danger.text, items, len(danger.items) - len(items), after=f". {danger.remedy}")
        )
    return rows


def _short(item: str, workspace: str | None) -> str:
    for folder, name in ((workspace, "."), (os.path.realpath(os.path.expanduser("~")), "~")):
        if folder and folder != "/" and within(item, folder):
            return name + item.removeprefix(folder)
    return item
