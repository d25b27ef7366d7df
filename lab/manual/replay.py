"""Does what a page of the manual tells its reader to do, in the current directory.

replay.py PAGE

```console           Each `$ ` line is run. The lines below it must be among what it prints, in that
                     order; `...` marks where some are left out. It must exit 0, unless it ends in
                     `# exits N`.
```toml append=FILE  The block is added to that file.
```yaml action       The block is a workflow's step. The action is run with its inputs.

A page watches pods for days, as its reader should. Here that is cut to seconds, so each command
that uses `seen.json` accepts the doubts that so short a watch raises.
"""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

import yaml

REPOSITORY = Path(__file__).parents[2]
# These differ from run to run. A request such as `192Mi` does not, and is compared.
UNSTABLE = [
    r"\d+(\.\d+)? [kKMG]i?B",
    r"\d+(\.\d+)? ?(%|s\b)",
    r"[\d-]{10}[ T][\d:]+",
    r"(?<=thumbnails-)\w+-\w{5}\b",
    r"(?<=┆) \d+ +(?=│$)",
]
# The kubelet reads a new pod only after a while, so `top` is asked again for this long.
SECONDS_FOR_THE_KUBELET = 120
DOUBTS_OF_A_SHORT_WATCH = "--accept short_history --accept evicted_peak"


def stable_part(line: str) -> str:
    for pattern in UNSTABLE:
        line = re.sub(pattern, "#", line)
    # A table's columns are as wide as the figures in them.
    return re.sub(r"([ ─═╌])\1+", r"\1", line.strip())


def first_missing(expected: list[str], printed: str) -> str | None:
    lines = map(stable_part, printed.splitlines())
    wanted = (line for line in expected if line.strip() not in ("", "..."))
    # `in` consumes the iterator, so each line is looked for after the one before.
    return next((line for line in wanted if stable_part(line) not in lines), None)


def run_command(command: str, expected: list[str]) -> bool:
    stated = re.search(r"# exits (\d+)$", command)
    exit_code = int(stated[1]) if stated else 0
    deadline = time.monotonic() + (SECONDS_FOR_THE_KUBELET if "layersize top" in command else 0)
    while True:
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", command],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env={**os.environ, "COLUMNS": "110"},
        )
        missing = first_missing(expected, done.stdout)
        if missing is None or time.monotonic() > deadline:
            break
        time.sleep(2)
    print(f"$ {command}\n{done.stdout}", flush=True)
    if done.returncode != exit_code:
        print(f"FAILED: it exited with {done.returncode}, and not {exit_code}")
    if missing is not None:
        print(f"FAILED: it did not print: {missing}")
    return done.returncode == exit_code and missing is None


def with_short_watch(block: str) -> str:
    block = re.sub(r"(?<=--for )\d+d\b", "15s", block)
    return re.sub(r"\b(apply|check) seen.json", rf"\1 {DOUBTS_OF_A_SHORT_WATCH} seen.json", block)


def run_console(block: str) -> bool:
    sessions = [text.splitlines() for text in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]]
    outcomes = [run_command(command, expected) for command, *expected in sessions]
    return all(outcomes)


def run_action(block: str) -> bool:
    [step] = yaml.safe_load(block)
    inputs = [f"{name}={value}" for name, value in step["with"].items()]
    runner = [sys.executable, str(REPOSITORY / ".ci/run_action.py"), str(REPOSITORY / "action.yml")]
    return subprocess.run([*runner, *inputs]).returncode == 0


def main(page: str) -> int:
    outcomes = []
    for kind, block in re.findall(r"^```([^\n]+)\n(.*?)^```$", Path(page).read_text(), re.M | re.S):
        if kind == "console":
            outcomes.append(run_console(with_short_watch(block)))
        elif kind == "yaml action":
            outcomes.append(run_action(block))
        elif kind.startswith("toml append="):
            with Path(kind.removeprefix("toml append=")).open("a") as file:
                file.write(f"\n{block}")
    print(f"{page}: {sum(outcomes)} of {len(outcomes)} blocks hold")
    return 0 if outcomes and all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
