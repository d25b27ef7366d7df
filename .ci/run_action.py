"""Runs a composite action's shell steps as GitHub's runner would, each after shellcheck.

run_action.py ACTION.yml [INPUT=VALUE]...   the job summary goes to summary.md
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import yaml


def main(path: str, *assignments: str) -> int:
    action = yaml.safe_load(Path(path).read_text())
    inputs = {name: spec.get("default", "") for name, spec in action["inputs"].items()}
    given = dict(assignment.split("=", 1) for assignment in assignments)
    assert given.keys() <= inputs.keys()
    inputs |= given
    added_to_path = Path("path.txt").resolve()
    added_to_path.write_text("")
    runner = {
        "GITHUB_ACTIONS": "true",
        "GITHUB_ACTION_PATH": str(Path(path).resolve().parent),
        "GITHUB_PATH": str(added_to_path),
        "GITHUB_OUTPUT": str(Path("output.txt").resolve()),
        "GITHUB_STEP_SUMMARY": "summary.md",
        "RUNNER_TEMP": str(Path.cwd()),
    }
    for step in action["runs"]["steps"]:
        if "uses" in step:
            continue
        script = step["run"]
        assert "${{" not in script, "inputs may reach the shell only through the environment"
        subprocess.run(["shellcheck", "--shell=bash", "-"], input=script, text=True, check=True)
        env = {
            name: re.sub(r"\$\{\{ inputs\.([\w-]+) }}", lambda found: inputs[found[1]], value)
            for name, value in step.get("env", {}).items()
        }
        env["PATH"] = ":".join([*added_to_path.read_text().splitlines()[::-1], os.environ["PATH"]])
        bash = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script]
        if status := subprocess.run(bash, env={**os.environ, **runner, **env}).returncode:
            return status
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
