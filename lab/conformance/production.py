"""Holds `top` and `evictions` to what the kubelet then does."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from eviction import remove_other_images
from measuring import print_heading, print_row
from node import Json, Node, wait_until


@dataclass
class Writer:
    """A pod that writes so many MiB and so many empty files, and then stays."""

    name: str
    mebibytes: int
    files: int
    request: str | None = None
    is_important: bool = False
    has_pod_level_resources: bool = False


WRITERS = [
    Writer("no-request", 30, 900),
    Writer("small", 5, 4000),
    Writer("far-above", 70, 100, "20Mi"),
    Writer("just-above", 50, 2000, "40Mi"),
    Writer("within", 60, 300, "80Mi"),
    Writer("far-within", 20, 600, "500Mi"),
    Writer("important", 80, 5000, is_important=True),
    Writer("important-within", 10, 50, "100Mi", is_important=True),
    Writer("pod-level", 40, 1500, "300Mi", has_pod_level_resources=True),
]


def container(name: str, script: str, resources: Json | None = None) -> Json:
    """It exits 0 when it is told to stop, as a polite server does."""
    return {
        "name": name,
        "image": "layersize-test:conformance",
        "command": ["sh", "-c", f"trap 'exit 0' TERM; {script}; sleep 9999 & wait"],
        "resources": resources or {},
    }


def create(node: Node, name: str, spec: Json) -> None:
    usual = {"nodeName": "lab", "restartPolicy": "Never", "automountServiceAccountToken": False}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": usual | spec}
    node.run("kubectl", "create", "-f", "-", stdin=json.dumps(pod))


def start_writers(node: Node, prefix: str) -> None:
    for writer in WRITERS:
        script = f"cd /tmp; head -c {writer.mebibytes}M /dev/zero >a; touch $(seq {writer.files})"
        requests = {"ephemeral-storage": writer.request} if writer.request else {}
        spec: Json = {"containers": [container("main", script, {"requests": requests})]}
        if writer.is_important:
            spec["priorityClassName"] = "important"
        if writer.has_pod_level_resources:
            spec["resources"] = {"limits": {"memory": "200Mi"}}
        create(node, f"{prefix}-{writer.name}", spec)
    node.run("kubectl", "wait", "--for=condition=Ready", "pods", "--all", "--timeout=3m")


def ask(work: Path, node: Node, command: str) -> Json:
    return dict(json.loads(node.run(str(work / "layersize"), command, "--format=json")))


def causes(work: Path, node: Node) -> dict[str, str]:
    return {one["name"]: one["cause"] for one in ask(work, node, "evictions")["evictions"]}


def fill_bytes(node: Node) -> None:
    """Leaves so little room that evicting every pod does not end the pressure."""
    node.fill_past_the_threshold(800)


def fill_inodes(node: Node) -> None:
    thousands = node.summary()["node"]["fs"]["inodesFree"] // 1000 - 12
    script = "for n in $(seq $1); do mkdir -p $0/$n; (cd $0/$n; touch $(seq 999)); done"
    node.run("sh", "-c", script, str(node.directory / "disk/filler"), str(thousands))


def compare_order(work: Path, node: Node, cause: str, fill: Callable[[Node], None]) -> bool:
    prefix, rank = {
        "node_pressure": ("bytes", "rank"),
        "inodes": ("inodes", "rank_by_inodes"),
    }[cause]
    node.restore_test_images()
    start_writers(node, prefix)
    remove_other_images(node)
    charges = node.charges()
    [top] = ask(work, node, "top")["nodes"]

    earlier = len(node.evictions())
    fill(node)
    wait_until("all to go", lambda: len(node.evictions()) >= earlier + len(WRITERS))
    create(node, f"{prefix}-late", {"containers": [container("main", "true")]})
    wait_until("a refusal", lambda: node.status(f"{prefix}-late")["phase"] == "Failed")
    order, named = node.evictions()[earlier:], causes(work, node)
    node.remove_filler()
    node.delete_pods()
    wait_until("the pressure to end", lambda: not node.is_under_pressure())

    print_heading(f"Pod, as {prefix} run short", "Kubelet", "`top`", "Its rank", "Went as number")
    all_hold = len(top["pods"]) == len(WRITERS)
    for pod in sorted(top["pods"], key=lambda pod: pod[rank]):
        name = pod["name"]
        figures = [charges[name], pod["used_bytes"], pod[rank], order.index(name) + 1]
        holds = figures[0] == figures[1] and figures[2] == figures[3] and named[name] == cause
        all_hold &= print_row(name.removeprefix(f"{prefix}-"), figures, holds)
    print(f"\nA pod that came during the pressure: {named[f'{prefix}-late']}.")
    return all_hold and named[f"{prefix}-late"] == "rejected"


def order_for_bytes(work: Path, node: Node) -> bool:
    return compare_order(work, node, "node_pressure", fill_bytes)


def order_for_inodes(work: Path, node: Node) -> bool:
    return compare_order(work, node, "inodes", fill_inodes)


def name_the_limits(work: Path, node: Node) -> bool:
    """Each of the three kinds of limit evicts one pod."""

    def limited(name: str, script: str, limit: str) -> Json:
        return container(name, script, {"limits": {"ephemeral-storage": limit}})

    write = "head -c 30M /dev/zero >/tmp/file"
    in_volume = container("main", write) | {"volumeMounts": [{"name": "v", "mountPath": "/tmp"}]}
    specs: dict[str, Json] = {
        "container_limit": {"containers": [limited("a", write, "20Mi"), limited("b", ":", "1Gi")]},
        "pod_limit": {"containers": [limited("main", write, "20Mi")]},
        "size_limit": {
            "containers": [in_volume],
            "volumes": [{"name": "v", "emptyDir": {"sizeLimit": "20Mi"}}],
        },
    }
    expected = {cause.replace("_", "-"): cause for cause in specs}
    for name, cause in expected.items():
        create(node, name, specs[cause])

    def phases() -> list[str]:
        return [node.status(name)["phase"] for name in expected]

    wait_until("three evictions", lambda: set(phases()) <= {"Succeeded", "Failed"})
    named = causes(work, node)
    print("\n| Evicted for | The pod says | `evictions` says |\n|---|---|---|")
    for name, phase in zip(expected, phases(), strict=True):
        print(f"| {name} | {phase} | {named.get(name)} |")
    holds = expected.items() <= named.items() and "Succeeded" in phases()
    node.delete_pods()
    return holds
