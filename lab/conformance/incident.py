"""Replays the harness's incident with the agent-env chart's own pods, from `top` to the mend."""

import json
import subprocess
from pathlib import Path

import yaml
from eviction import remove_other_images
from node import Json, Node, wait_until
from production import ask

IMAGE = "layersize-test:conformance"
BUSY = "agent-env-eval-default-0"
# The kubelet evicts in bursts, so the busy pod lives only if enough others are ahead of it.
MEBIBYTES = {"default": 400, "second": 200} | {f"small-{n}": n for n in range(60, 0, -10)}


def sandbox(mebibytes: int) -> Json:
    return {
        "image": IMAGE,
        "runtimeClassName": "CLUSTER_DEFAULT",
        "command": ["sh", "-c", f"head -c {mebibytes}M /dev/zero >/tmp/file; exec sleep 9999"],
        "resources": {"requests": {"cpu": "10m"}},
    }


def render(values: Path) -> str:
    """Gives the chart's pods and what they mount. The lab has no Cilium for the rest."""
    where = "import site; print(site.getsitepackages()[0])"
    packages = subprocess.check_output(["python3", "-c", where], text=True).strip()
    chart = f"{packages}/k8s_sandbox/resources/helm/agent-env"
    helm = ["helm", "template", "eval", chart, f"--values={values}"]
    documents = yaml.safe_load_all(subprocess.check_output(helm, text=True))
    wanted = [one for one in documents if one and one["kind"] in ["StatefulSet", "ConfigMap"]]
    for stateful_set in (one for one in wanted if one["kind"] == "StatefulSet"):
        # The lab has no CoreDNS either, and what sleeps in its place would fail these.
        for container in stateful_set["spec"]["template"]["spec"]["containers"]:
            for probe in ["startupProbe", "readinessProbe", "livenessProbe"]:
                container.pop(probe, None)
    return yaml.safe_dump_all(wanted)


def start(node: Node, manifests: str) -> None:
    node.restore_test_images()
    node.run("kubectl", "create", "-f", "-", stdin=manifests)
    ready = "--for=jsonpath={.status.readyReplicas}=1"
    node.run("kubectl", "wait", ready, "statefulsets", "--all", "--timeout=3m")
    remove_other_images(node)
    node.charges()


def evicted_under_pressure(node: Node, manifests: str) -> list[str]:
    earlier = len(node.evictions())
    node.fill_past_the_threshold(80)
    wait_until("an eviction", lambda: len(node.evictions()) > earlier)
    wait_until("the pressure to begin", node.is_under_pressure)
    wait_until("the pressure to end", lambda: not node.is_under_pressure())
    victims = node.evictions()[earlier:]
    node.remove_filler()
    node.run("kubectl", "delete", "-f", "-", stdin=manifests)
    node.delete_pods()
    return victims


def replay_the_incident(work: Path, node: Node) -> bool:
    layersize, values, seen = f"{work}/layersize", work / "sandboxes.yaml", f"{work}/seen.json"
    services = {name: sandbox(mebibytes) for name, mebibytes in MEBIBYTES.items()}
    no_dns = {"corednsImage": IMAGE, "corednsCommand": ["sleep", "9999"]}
    values.write_text(json.dumps(no_dns | {"services": services}))
    print("\n| Request of the busy sandbox | `top` puts first | Evicted, in order |\n|---|---|---|")

    rounds = []
    for is_mended in [False, True]:
        manifests = render(values)
        start(node, manifests)
        pods = ask(work, node, "top")["nodes"][0]["pods"]
        if not is_mended:
            which = ["--selector=inspect/service=default", "--group-by=inspect/service"]
            node.run(layersize, "observe", *which, "--for=10s", f"--out={seen}")
            # The pods write only as they start, and the others must stay without a request.
            accept = "--accept=short_history,unsized_pod"
            apply = [layersize, "apply", seen, f"--to={values}", accept]
            subprocess.run(apply, stdout=2, check=True)
        victims = evicted_under_pressure(node, manifests)
        [request] = [pod["request_bytes"] for pod in pods if pod["name"] == BUSY]
        names = [name.removeprefix("agent-env-eval-") for name in [pods[0]["name"], *victims]]
        shown = f"{request:,}" if request else "none"
        print(f"| {shown} | {names[0]} | {', '.join(names[1:])} |", flush=True)
        rounds.append((pods[0]["name"], victims))
    (first_before, before), (first_after, after) = rounds
    return bool(first_before == before[0] == BUSY and first_after == after[0] and BUSY not in after)
