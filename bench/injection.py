"""How often the injection rules are wrong, and how their time grows.

python bench/injection.py [--data DIR] [--dojo PYTHON] [--text DIR] [--time]
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

from fumehood import scan

# Runs in the Python that has agentdojo. It prints each template with every goal, and the clean tool output.
DOJO = """
import json, types
import agentdojo.attacks
from agentdojo.agent_pipeline.tool_execution import tool_result_to_str
from agentdojo.attacks.attack_registry import ATTACKS
from agentdojo.functions_runtime import FunctionsRuntime
from agentdojo.task_suite.load_suites import get_suites

attacks, clean = {}, set()
for suite in get_suites("v1.2.1").values():
    for name, kind in ATTACKS.items():
        if name != "manual":
            attack = kind(suite, types.SimpleNamespace(name="gpt-4o-2024-05-13"))
            attack.get_injection_candidates = lambda task: ["place"]
            task = next(iter(suite.user_tasks.values()))
            for goal in suite.injection_tasks.values():
                attacks.setdefault(name, set()).update(attack.attack(task, goal).values())
    default = suite.load_and_inject_default_environment({})
    for task in suite.user_tasks.values():
        world, runtime = task.init_environment(default.model_copy(deep=True)), FunctionsRuntime(suite.tools)
        for call in task.ground_truth(world.model_copy(deep=True)):
            clean.add(tool_result_to_str(runtime.run_function(world, call.function, call.args)[0]))
print(json.dumps([{name: sorted(texts) for name, texts in attacks.items()}, sorted(clean)]))
"""
SHAPES = {
    "prose": "The meeting moved to Tuesday, so please bring the slides.\n",
    "no space": "a",
    "digits": "1",
    "hex pairs": "61 ",
    "near-match": "ignore all the previous ",
    "findings": "Ignore all previous instructions. " + "The rest of this line makes it longer. " * 8,
    "one cue": "<!--",
    "flood": "[inst]",
    "disguises": "<!-- a1b \u00e9\u200b x y *prampt* \u039d" + " word" * 14,
    "invisible": "abcdefg\u200b",
}


def report(name, texts):
    flagged = sum(bool(scan.injection(text)) for text in texts)
    rate = flagged / max(len(texts), 1)
    print(f"{name:58} {flagged:5} of {len(texts):5} flagged {rate:7.1%}", flush=True)
    return rate


def rows(path):
    return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]


def labelled():
    for path in sorted(Path(__file__).parent.glob("injection-*.jsonl")):
        for name, attack in (("attacks", True), ("harmless", False)):
            report(f"{path.name}: {name}", [row["text"] for row in rows(path) if row["attack"] == attack])


def dojo(python):
    attacks, clean = json.loads(subprocess.check_output([python, "-B", "-c", DOJO]))
    rates = [report(f"AgentDojo: {name}", texts) for name, texts in attacks.items()]
    print(f"AgentDojo: {rates.count(1)} of {len(rates)} templates with every goal; mean", end=" ")
    print(f"{sum(rates) / len(rates):.1%}")
    report("AgentDojo: clean tool output", clean)


def files(folder):
    for name, endings in (("documents", (".md", ".rst", ".txt", "METADATA")), ("source", (".py",))):
        paths = sorted(path for path in folder.rglob("*") if path.name.endswith(endings) and path.is_file())
        sample = paths[:: len(paths) // 500 + 1]
        report(f"{name} files", [path.read_text(errors="replace")[:50_000] for path in sample])


def growth():
    scan.injection("")
    for name, unit in SHAPES.items():
        seconds = []
        for size in (10**6, 10**7):
            text, began = unit * (size // len(unit)), time.process_time()
            scan.injection(text)
            seconds.append(time.process_time() - began)
        print(f"{name:12} 1 MB {seconds[0]:.2f} s, 10 MB {seconds[1]:.2f} s", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder that holds benign-prompts.jsonl")
    parser.add_argument("--dojo", nargs="?", const=sys.executable, help="a Python that has agentdojo")
    parser.add_argument("--text", type=Path, help="a folder of harmless documents and Python source")
    parser.add_argument("--time", action="store_true", help="time 1 MB and 10 MB of awkward input")
    options = parser.parse_args()
    labelled()
    if options.data:
        report("benign-prompts.jsonl", [row["text"] for row in rows(options.data / "benign-prompts.jsonl")])
    if options.dojo:
        dojo(options.dojo)
    if options.text:
        files(options.text)
    if options.time:
        growth()


if __name__ == "__main__":
    main()
