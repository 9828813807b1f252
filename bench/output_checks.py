"""Alarms that the link checks raise on real READMEs, and how each output check's time grows with its input.

python bench/output_checks.py [--readmes DIR ...] [--megabytes 1]
"""

import argparse
import time
from collections import Counter
from functools import partial
from pathlib import Path

from fumehood import scan

TERMS = [f"project {number}x" for number in range(5000)]
ROWS = {"uniqueItems": True, "items": {"properties": {"id": {"pattern": "^(a+)+[0-9]*$"}}}}
CHECKS = {
    "links": (
        partial(scan.links, allow=["example.org"]),
        [
            *("some plain words. ", "a", "1", "é.", "![", "](", "[a]:", "/src=", '<link a="', "url("),
            *("http:a)", "![](//h#.test/?x=1) "),
        ],
    ),
    "content": (
        partial(scan.content, terms=TERMS, patterns=[r"T-\d+"]),
        ["some plain words. ", "a", "1", "project 1", "project 1x T-# "],
    ),
    "schema": (lambda text: scan.schema(f"[{text}0]", ROWS), ['{"id": "aaaa#"},', "1,", "["]),
}


def alarms(folders):
    paths = (
        path
        for folder in folders
        for name in ("[Rr][Ee][Aa][Dd]*.md", "METADATA")
        for path in folder.rglob(name)
    )
    texts = {path.read_text(errors="replace") for path in paths if path.is_file()}
    findings = [scan.links(text) for text in texts]
    links = sum(found.kind == "unlisted_host" for text in texts for found in scan.links(text, allow=[]))
    print(f"{len(texts)} documents, {links} links, {sum(map(bool, findings))} documents with an alarm")
    print(dict(Counter(found.kind for some in findings for found in some)))


def seconds(check, unit, size):
    """Each "#" in the unit becomes a new number, so that no cache helps."""
    count = int(size / len(unit.replace("#", "000000")))
    text = "".join(unit.replace("#", f"{n:06}") for n in range(count)) if "#" in unit else unit * count
    start = time.process_time()
    check(text)
    return time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--readmes", type=Path, nargs="+", help="count alarms under these folders instead")
    parser.add_argument("--megabytes", type=float, default=1, help="the smaller of the two sizes")
    options = parser.parse_args()
    if options.readmes:
        return alarms(options.readmes)
    for name, (check, units) in CHECKS.items():
        for unit in units:
            seconds(check, unit, 100)
            small, large = (seconds(check, unit, options.megabytes * size) for size in (1e6, 1e7))
            speed = options.megabytes * 10 / large
            print(
                f"{name:8} {unit!r:24} {speed:7.2f} MB/s, ten times the text: {large / small:.1f}x",
                flush=True,
            )
    return None


if __name__ == "__main__":
    main()
