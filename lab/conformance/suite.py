"""Compares layersize with the kubelet, and replays the eviction. `run` sets up what it needs."""

import json
import os
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from node import Json, Node, wait_until

ROOT = Path(__file__).parents[2]
MIB = 1 << 20
NOBODY = 65534
STORES = ["overlay2", "containerd"]
WORKLOADS = {
    ROOT / "lab/conformance/kinds.toml": [],
    ROOT / "workloads/lean-open-problems.toml": [
        "--pin=67338a15",
        "--set=repository=layersize-stand-in",
    ],
}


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


def services_of(workload: str, result: Json) -> dict[str, Json]:
    """The workload's services, with the values that `result` was measured with."""
    for name, value in {**result["variables"], "pin": result["pin"] or ""}.items():
        workload = workload.replace("{{" + name + "}}", value)
    return dict(tomllib.loads(workload)["services"])


def is_close(size: int, charged: int) -> bool:
    return abs(size - charged) <= max(charged // 100, 128 << 10)


def compare(work: Path, node: Node) -> bool:
    measured: dict[str, list[Json]] = {}
    for path, flags in WORKLOADS.items():
        workload = path.read_text()
        for store in STORES:
            for as_root in [True, False]:
                result = measure(work, store, workload, flags, as_root)
                for service in result["services"]:
                    assert service["probe"] == ("direct" if as_root else "helper")
                    measured.setdefault(service["name"], []).append(service)
        for name, service in services_of(workload, result).items():
            node.start(name, service)
    charges = node.charges()

    ways = [f"`on_disk`, {store}, {who}" for store in STORES for who in ["root", "group"]]
    titles = ["Kind", "Kubelet", *ways, *(f"SizeRw, {store}" for store in STORES), "Holds"]
    print("| " + " | ".join(titles) + " |\n|---|" + "---:|" * 7 + "---|")
    all_hold = True
    for kind, services in measured.items():
        charged = charges[kind]
        on_disk = [service["on_disk"]["final"] for service in services]
        size_rw = [service["size_rw"]["final"] for service in services[::2]]
        holds = all(is_close(size, charged) for size in on_disk)
        figures = " | ".join(f"{size:,}" for size in [charged, *on_disk, *size_rw])
        print(f"| {kind} | {figures} | {'yes' if holds else 'NO'} |")
        all_hold &= holds
    node.delete_pods()
    return all_hold


def compare_peaks(work: Path, node: Node) -> bool:
    workload = (ROOT / "lab/conformance/peaks.toml").read_text()
    results = [measure(work, store, workload, []) for store in STORES]
    highest = node.highest_charges(services_of(workload, results[0]), seconds=80)
    node.delete_pods()

    print("\n| Kind | Kubelet's peak | Ours, overlay2 | Ours, containerd | Holds |")
    print("|---|---:|---:|---:|---|")
    all_hold = True
    for services in zip(*(result["services"] for result in results), strict=True):
        kind, peaks = services[0]["name"], [service["on_disk"]["peak"] for service in services]
        charged = highest[kind]
        if kind == "fast-logger":
            # We take the worst phase of the kubelet's clock, and this run had only one of them.
            holds = all(charged <= peak <= 2 * charged for peak in peaks)
        else:
            holds = all(is_close(peak, charged) for peak in peaks)
        figures = " | ".join(f"{size:,}" for size in [charged, *peaks])
        print(f"| {kind} | {figures} | {'yes' if holds else 'NO'} |")
        all_hold &= holds
    return all_hold


def writer(mebibytes: int) -> str:
    return f"""
        format = 1
        name = "replay"
        [services.pod]
        image = "layersize-test:conformance"
        values_key = "pod"
        steps = [{{ name = "write", run = "head -c {mebibytes}M /dev/zero >/tmp/file" }}]
    """


def recommended_resources(work: Path, workload: str) -> Json:
    """What `measure` and then `apply` write into a values file."""
    result, values = work / "result.json", work / "values.yaml"
    result.write_text(json.dumps(measure(work, STORES[0], workload, [])))
    values.write_text('{"services": {"pod": {}}}')
    subprocess.run([work / "layersize", "apply", result, "--to", values], stdout=2, check=True)
    return dict(json.loads(values.read_text())["services"]["pod"]["resources"])


def evicted_when_the_disk_fills(node: Node, resources_of_largest: Json) -> list[str]:
    """The pods that are evicted, in order. All the others must still be running."""
    # The kubelet goes on evicting until its cached disk figures catch up, some seconds later. So
    # evictions come in a burst, and the pod with a request lives because others are ahead of it.
    sizes = [400, 200, 60, 50, 40, 30, 20, 10]
    pods = [f"uses-{mebibytes}mi" for mebibytes in sizes]
    # Under pressure the kubelet deletes images, the one that pods idle on included.
    node.run("ctr", "-n", "k8s.io", "images", "import", str(node.directory / "pause.tar"))
    for name, mebibytes in zip(pods, sizes, strict=True):
        resources = resources_of_largest if mebibytes == sizes[0] else {}
        node.start(name, tomllib.loads(writer(mebibytes))["services"]["pod"], resources)
    node.charges()

    # 80 MiB past the threshold, so that evicting either of the first two ends the pressure.
    disk, filler = node.summary()["node"]["fs"], str(node.directory / "disk/filler")
    excess = disk["availableBytes"] - disk["capacityBytes"] // 10 + 80 * MIB
    earlier = len(node.evictions())
    node.run("fallocate", "--length", str(excess), filler)
    wait_until("an eviction", lambda: len(node.evictions()) > earlier)
    node.charges()
    wait_until("the pressure to end", lambda: not node.is_under_pressure())

    victims = node.evictions()[earlier:]
    for name in pods:
        assert node.status(name)["phase"] == ("Failed" if name in victims else "Running")
    node.run("rm", filler)
    node.delete_pods()
    return victims


def replay(work: Path, node: Node) -> bool:
    # The kubelet would delete unused images first, and then evict nothing.
    rows = [line.split() for line in node.run("ctr", "-n", "k8s.io", "images", "ls").splitlines()]
    digests = {digest for name, _, digest, *_ in rows if "stand-in" in name}
    unused = [name for name, _, digest, *_ in rows if digest in digests]
    node.run("ctr", "-n", "k8s.io", "images", "rm", "--sync", *unused)

    resources = recommended_resources(work, writer(400))
    print("\n| Request of uses-400mi | Evicted, in order |\n|---|---|")
    without = evicted_when_the_disk_fills(node, {})
    print(f"| none | {', '.join(without)} |")
    sized = evicted_when_the_disk_fills(node, resources)
    print(f"| {resources['requests']['ephemeral-storage']} | {', '.join(sized)} |")
    return without[0] == "uses-400mi" and sized[0] == "uses-200mi" and "uses-400mi" not in sized


if __name__ == "__main__":
    work_directory = Path(sys.argv[1])
    lab_node = Node(work_directory / "cluster")
    outcomes = [part(work_directory, lab_node) for part in [compare, compare_peaks, replay]]
    sys.exit(0 if all(outcomes) else 1)
