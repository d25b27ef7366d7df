"""Runs layersize, and says what counts as agreeing with the kubelet."""

import json
import os
import subprocess
import tempfile
import tomllib
from collections.abc import Sequence
from pathlib import Path

from node import Json, Node

ROOT = Path(__file__).parents[2]
MIB = 1 << 20
NOBODY = 65534
STORES = ["overlay2", "containerd"]
KINDS = ROOT / "lab/conformance/kinds.toml"
LEAN = ROOT / "workloads/lean-open-problems.toml"
STAND_IN = ["--pin=67338a157bbb", "--set=repository=layersize-stand-in", "--set=version=0.0.1"]


def measure(work: Path, store: str, workload: str, flags: list[str], as_root: bool = True) -> Json:
    socket = work / store / "docker.sock"
    with tempfile.TemporaryDirectory(dir=work) as scratch:
        os.chmod(scratch, 0o777)
        Path(scratch, "workload.toml").write_text(workload)
        printed = subprocess.check_output(
            [work / "layersize", "measure", "workload.toml", "--format=json", *flags],
            cwd=scratch,
            env={"DOCKER_HOST": f"unix://{socket}"},
            user=0 if as_root else NOBODY,
            group=0 if as_root else NOBODY,
            extra_groups=[socket.stat().st_gid],
        )
    return dict(json.loads(printed))


def measure_in_cluster(
    work: Path, workload: str, flags: list[str], context: str = "guest", node: Node | None = None
) -> Json:
    """By default on the suite's own cluster, as a user who has only the documented Role."""
    node = node or Node(work / "cluster")
    # Each cluster has its own files, since the suite uses two at once.
    file, result = node.directory / "workload.toml", node.directory / "result.json"
    file.write_text(workload)
    # `measure` does not save over the result of another workload.
    result.unlink(missing_ok=True)
    command = [str(work / "layersize"), "measure", str(file), *flags]
    where = ["--on=kubernetes", f"--context={context}", "--memory-request=64Mi"]
    return dict(json.loads(node.run(*command, *where, "--format=json", f"--out={result}")))


def services_of(workload: str, result: Json) -> dict[str, Json]:
    """The workload's services, with the values that `result` was measured with."""
    for name, value in {**result["variables"], "pin": result["pin"] or ""}.items():
        workload = workload.replace("{{" + name + "}}", value)
    return dict(tomllib.loads(workload)["services"])


def is_close(size: int, charged: int) -> bool:
    return abs(size - charged) <= max(charged // 100, 128 << 10)


def print_heading(*titles: str) -> None:
    print(f"\n| {' | '.join(titles)} | Holds |\n|---|{'---:|' * (len(titles) - 1)}---|")


def print_row(name: str, figures: Sequence[int | None], holds: bool) -> bool:
    cells = " | ".join("" if size is None else f"{size:,}" for size in figures)
    print(f"| {name} | {cells} | {'yes' if holds else 'NO'} |", flush=True)
    return holds
