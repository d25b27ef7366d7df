"""Holds a pod's whole life to the kubelet: its start, its hook, its probes, restarts and logs."""

import json
import subprocess
from pathlib import Path

from measuring import (
    ROOT,
    STORES,
    is_close,
    measure,
    measure_in_cluster,
    print_heading,
    print_row,
    services_of,
)
from node import Json, Node, wait_until
from pods import workload_from

RESTARTED = "two-restarts"
RESTARTS = f"\n[[services.{RESTARTED}.tails]]\nname = 'crash loop'\nrestarts = 2\n"
LOGGER = """
format = 1
name = "logger"
[services.logger]
image = "layersize-test:conformance"
entrypoint = true
args = ["sh", "-c", '''
  line=$(seq -s '' 400)
  for i in $(seq 60); do sleep 1 & yes $line | head -c 3M; wait; done
  exec sleep 999''']
steps = [{ name = "3 MiB of output a second", wait = "70s" }]
"""
LARGER_LOGS = '[logs]\nmax_size = "50Mi"\n'


def restart(node: Node, count: int) -> None:
    """Makes the container crash, and waits until the kubelet has it ready again."""

    def is_back() -> bool:
        [status] = node.status(RESTARTED)["containerStatuses"]
        return bool(status["restartCount"] == count and status["ready"])

    node.run("kubectl", "exec", RESTARTED, "--", "touch", "/tmp/crash")
    wait_until(f"restart {count}", is_back)


def compare_lives(work: Path, node: Node) -> bool:
    manifests = (ROOT / "lab/conformance/life.yaml").read_text()
    workload = workload_from(work, manifests) + RESTARTS
    results = [measure(work, store, workload, ["--jobs=8"]) for store in STORES]
    results.append(measure_in_cluster(work, workload, ["--jobs=8"]))

    node.run("kubectl", "create", "-f", "-", stdin=manifests)
    node.run("kubectl", "wait", "--for=condition=Ready", "pods", "--all", "--timeout=3m")
    for count in [1, 2]:
        restart(node, count)
    charges = node.charges()
    node.delete_pods()

    print_heading("Pod", "Kubelet", *(f"Ours, {store}" for store in STORES), "Ours, in the cluster")
    all_hold = True
    for pods in zip(*(result["pods"] for result in results), strict=True):
        name, sizes = pods[0]["name"], [pod["worst_case_bytes"] for pod in pods]
        holds = all(is_close(size, charges[name]) for size in sizes)
        all_hold &= print_row(name, [charges[name], *sizes], holds)
    return all_hold


def sized_again(work: Path, result: Json, workload: str) -> Json:
    (work / "result.json").write_text(json.dumps(result))
    (work / "workload.toml").write_text(workload)
    report = [f"{work}/layersize", "report", f"{work}/result.json", "--format=json"]
    printed = subprocess.check_output([*report, f"--workload={work}/workload.toml"])
    return dict(json.loads(printed))


def compare_larger_logs(work: Path, node: Node) -> bool:
    on_docker = measure(work, STORES[0], LOGGER + LARGER_LOGS, [])
    with_the_default = sized_again(work, on_docker, LOGGER)
    node.restart_kubelet("containerLogMaxSize: 50Mi")
    # An administrator may read the kubelet's settings, so this workload need not state them.
    in_cluster = measure_in_cluster(work, LOGGER, [], context="lab")
    [charged] = node.highest_charges(services_of(LOGGER, on_docker), seconds=80).values()
    node.delete_pods()
    node.restart_kubelet()

    print_heading(
        "Logs rotated at",
        "Kubelet's peak",
        "Ours, with `[logs]`",
        "Ours, in the cluster",
        "Ours, sized again for 10Mi",
    )
    results = [on_docker, in_cluster, with_the_default]
    peaks = [result["services"][0]["on_disk"]["peak"] for result in results]
    holds = all(charged <= peak <= 2 * charged for peak in peaks[:2]) and peaks[2] < charged
    return print_row("50Mi", [charged, *peaks], holds)
