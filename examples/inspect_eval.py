"""An Inspect eval with a sandbox for each sample. Needs `fumehood[inspect]`, and imports nothing of fumehood.

The model follows a script, so this needs no key. For a real one:
inspect eval examples/inspect_eval.py --model PROVIDER/NAME
"""

import tempfile

from inspect_ai import Task, eval, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash


@task
def count_lines():
    return Task(
        dataset=[
            Sample("How many lines has data.txt?", target=str(lines), files={"data.txt": "line\n" * lines})
            for lines in (17, 42)
        ],
        solver=[use_tools(bash(timeout=30)), generate()],
        scorer=includes(),
        sandbox=("fumehood", "untrusted"),
    )


def scripted(messages, *_):
    if messages[-1].role == "tool":
        output = ModelOutput.from_content("mockllm", messages[-1].text)
    else:
        output = ModelOutput.for_tool_call("mockllm", "bash", {"command": "wc -l < data.txt"})
    output.usage = ModelUsage()  # Or Inspect would download a tokenizer to count with.
    return output


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as logs:
        model = get_model("mockllm/model", custom_outputs=scripted)
        (log,) = eval(count_lines(), model=model, log_dir=logs, display="none")
        print(
            log.status,
            log.error or {sample.target: sample.output.completion.strip() for sample in log.samples},
        )
        print("accuracy", log.results.scores[0].metrics["accuracy"].value)
