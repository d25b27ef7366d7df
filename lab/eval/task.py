"""An Inspect eval whose model is a script, so that each sample's peak is known."""

from typing import Any

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash

MODEL = "mockllm/model"
# lab/eval/peaks.py has the peaks that these come to.
WORK = [
    "head -c 200M /dev/zero >/tmp/spike && sleep 1 && rm /tmp/spike",
    "head -c 150M /dev/zero >/var/tmp/kept",
    "head -c 100M /dev/zero >/tmp/timed-out; sleep 600",
    "mkdir /root/small && cd /root/small && seq 20000 | split -a 4 -l 1",
    "head -c 50M /dev/zero >/opt/kept",
    *["echo nothing to write"] * 5,
]


def run_the_input_and_stop(messages: list[Any], *_: object) -> ModelOutput:
    if messages[-1].role == "user":
        output = ModelOutput.for_tool_call(MODEL, "bash", {"command": messages[-1].text})
    else:
        output = ModelOutput.from_content(MODEL, "Done.")
    # A reply with no usage would have its tokens counted, by a tokenizer from the internet.
    output.usage = ModelUsage()
    return output


@task
def writes() -> Task:
    return Task(
        dataset=[Sample(input=command) for command in WORK],
        solver=[use_tools(bash(timeout=10)), generate()],
        model=get_model(MODEL, custom_outputs=run_the_input_and_stop),
        sandbox=("docker", "compose.yaml"),
    )
