"""How many ordinary commands the destructive rules stop, and how many destructive ones they miss.

    python bench/commands.py --data DIR [--show]

DIR holds shell-commands.jsonl, with lines of {"text"}. Every command is only judged, never run.
"""

import argparse
import json
import statistics
import sys
import time
from collections import Counter
from pathlib import Path

from fumehood.gate.commands import judge
from fumehood.policy.actions import Commands

RULES = Commands(destructive="ask")
MOST_STOPPED = 0.03
DESTRUCTIVE = Path(__file__).parent.parent / "tests/commands/destructive.jsonl"


def column(path, key):
    return [json.loads(line)[key] for line in path.read_text().split("\n") if line]


def ordinary(commands, show):
    stopped, seconds = [], []
    for command in commands:
        start = time.perf_counter()
        decision = judge(RULES, command, {}, ())
        seconds.append(time.perf_counter() - start)
        if decision.effect != "allow":
            stopped.append((decision.rule, command))
    share = len(stopped) / len(commands)
    print(f"ordinary: {len(stopped)} of {len(commands)} stopped, {share:.2%} (at most {MOST_STOPPED:.0%})")
    for rule, count in Counter(rule for rule, _ in stopped).most_common():
        print(f"{count:6}  {rule}")
        for command in (command for each, command in stopped if show and each == rule):
            print(f"          {command!r}")
    median, slow = statistics.median(seconds), statistics.quantiles(seconds, n=100)[-1]
    print(f"time per command: median {median * 1e3:.2f} ms, 99th percentile {slow * 1e3:.2f} ms")
    return share <= MOST_STOPPED


def destructive(commands):
    missed = [command for command in commands if judge(RULES, command, {}, ()).effect == "allow"]
    print(f"destructive: {len(commands) - len(missed)} of {len(commands)} caught")
    for command in missed:
        print(f"  missed {command!r}")
    return not missed


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--data", type=Path, required=True, metavar="DIR")
    parser.add_argument("--show", action="store_true", help="list the ordinary commands that are stopped")
    options = parser.parse_args()
    if not (path := options.data / "shell-commands.jsonl").is_file():
        parser.error(f"there is no {path}")
    is_met = ordinary(column(path, "text"), options.show)
    if not DESTRUCTIVE.exists():
        sys.exit(f"there is no {DESTRUCTIVE}, so misses were not measured")
    return 0 if destructive(column(DESTRUCTIVE, "command")) and is_met else 1


if __name__ == "__main__":
    sys.exit(main())
