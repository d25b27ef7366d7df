"""Holds whole pods to the kubelet, from their manifests."""

import json
import subprocess
import time
from pathlib import Path

from measuring import ROOT, STORES, is_close, measure, measure_in_cluster, print_heading, print_row
from node import Node, wait_until


def workload_from(work: Path, manifests: str) -> str:
    init = [str(work / "layersize"), "init", "--from=-", "--out=-"]
    return subprocess.check_output(init, input=manifests, text=True)


def compare_pods(work: Path, node: Node) -> bool:
    manifests = (ROOT / "lab/conformance/pods.yaml").read_text()
    manifests = manifests.replace("THE SUITE PUTS 600 KB HERE", "x" * 600_000)
    workload = workload_from(work, manifests)
    results = [measure(work, store, workload, ["--jobs=8"]) for store in STORES]
    results.append(measure_in_cluster(work, workload, ["--jobs=8"]))

    node.run("kubectl", "create", "-f", "-", stdin=manifests.replace("sleep 45", "sleep 9999"))
    node.run("kubectl", "wait", "--for=condition=Ready", "pods", "--all", "--timeout=2m")
    charges = node.charges()
    node.run("kubectl", "delete", "--grace-period=1", "-f", "-", stdin=manifests)
    node.delete_pods()

    print_heading("Pod", "Kubelet", *(f"Ours, {store}" for store in STORES), "Ours, in the cluster")
    all_hold = True
    for pods in zip(*(result["pods"] for result in results), strict=True):
        name, sizes = pods[0]["name"], [pod["on_disk"]["final"] for pod in pods]
        [charged] = [size for pod, size in charges.items() if pod.startswith(name)]
        holds = all(is_close(size, charged) for size in sizes)
        all_hold &= print_row(name, [charged, *sizes], holds)
    return all_hold


def mend_a_manifest(work: Path, node: Node) -> bool:
    """A Deployment that its sizeLimit evicts lives once `apply` has edited it."""
    original = (ROOT / "tests/fixtures/web-pod.yaml").read_text()
    workload = workload_from(work, original).replace("# limit = 2", "limit = 2")
    result, manifest = work / "result.json", work / "web-pod.yaml"
    result.write_text(json.dumps(measure(work, STORES[0], workload, [])))
    manifest.write_text(original)
    # This server writes only as it starts, so its figure needs no load.
    apply = [f"{work}/layersize", "apply", str(result), f"--to={manifest}", "--accept=no_load"]
    subprocess.run(apply, stdout=2, check=True)

    node.run("kubectl", "create", "-f", "-", stdin=original)
    wait_until("an eviction", lambda: any(pod.startswith("shop") for pod in node.evictions()))
    node.run("kubectl", "delete", "-f", "-", stdin=original)
    node.delete_pods()

    earlier = node.evictions()
    node.run("kubectl", "create", "-f", str(manifest))
    node.run("kubectl", "wait", "--for=condition=Available", "deployment/shop", "--timeout=2m")
    time.sleep(60)
    ready = node.run("kubectl", "get", "deployment/shop", "-o=jsonpath={.status.readyReplicas}")
    lives = ready == "1" and node.evictions() == earlier
    print(f"\nweb-pod.yaml is evicted as it is. After `apply`: {'it lives' if lives else 'NO'}.")
    node.run("kubectl", "delete", "-f", str(manifest))
    node.delete_pods()
    return lives
