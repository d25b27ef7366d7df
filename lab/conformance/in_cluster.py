"""Holds `--on kubernetes` to the kubelet, and to Docker."""

import random
from pathlib import Path

from measuring import (
    KINDS,
    LEAN,
    MIB,
    STAND_IN,
    STORES,
    is_close,
    measure,
    measure_in_cluster,
    print_heading,
    print_row,
    services_of,
)
from node import Json, Node

NEED_ROOT = ["copy-up", "copy-up-of-links", "deletion", "awkward-names"]
UNDER_GVISOR = ["large-file", "tiny-files", "sparse-file", "copy-up", "deletion"]


def with_key(workload: str, key: str) -> str:
    """With that line in every service."""
    workload = workload.replace(f"{key}\n", "")
    return workload.replace('image = "{{image}}"\n', 'image = "{{image}}"\n' + key + "\n")


def finals(result: Json) -> dict[str, int]:
    return {service["name"]: service["on_disk"]["final"] for service in result["services"]}


def charged_for(node: Node, workload: str, result: Json) -> dict[str, int]:
    """For the same work in plain pods, with nothing of ours in them."""
    for name in finals(result):
        node.start(name, services_of(workload, result)[name])
    charges = node.charges()
    node.delete_pods()
    return charges


def compare_in_cluster(work: Path, node: Node) -> bool:
    workload = KINDS.read_text()
    result = measure_in_cluster(work, workload, [])
    chosen = [f"--service={kind}" for kind in finals(result) if kind not in NEED_ROOT]
    unprivileged = with_key(workload, 'user = "1000"')
    restricted = finals(measure_in_cluster(work, unprivileged, [*chosen, "--namespace=restricted"]))
    charges = charged_for(node, workload, result)

    print_heading("Kind", "Kubelet", "Ours, in the cluster", "Ours, in a `restricted` namespace")
    all_hold = True
    for kind, size in finals(result).items():
        sizes = [size, restricted.get(kind)]
        holds = all(size is None or is_close(size, charges[kind]) for size in sizes)
        all_hold &= print_row(kind, [charges[kind], *sizes], holds)
    return all_hold


def compare_under_gvisor(work: Path, node: Node) -> bool:
    # gVisor keeps an empty /tmp in memory.
    workload = with_key(KINDS.read_text(), 'runtime_class = "gvisor"').replace("/tmp", "/opt/empty")
    result = measure_in_cluster(work, workload, [f"--service={kind}" for kind in UNDER_GVISOR])
    charges = charged_for(node, workload, result)

    print_heading("Kind, under gVisor", "Kubelet", "Ours")
    rows = [(kind, charges[kind], size) for kind, size in finals(result).items()]
    return all(
        [print_row(kind, [charged, size], is_close(size, charged)) for kind, charged, size in rows]
    )


def compare_with_docker(work: Path, _: Node) -> bool:
    workload = LEAN.read_text()
    results = [
        measure(work, STORES[0], workload, STAND_IN),
        measure_in_cluster(work, workload, STAND_IN),
    ]
    print_heading("Stand-in's worst case", "On Docker", "In the cluster")
    all_hold = True
    for services in zip(*(result["services"] for result in results), strict=True):
        sizes = [service["tail_bytes"] for service in services]
        holds = all(abs(size - sizes[0]) <= sizes[0] // 100 for size in sizes)
        all_hold &= print_row(services[0]["name"], sizes, holds)
    return all_hold


def spikes_caught(work: Path, thousands_of_files: int) -> int:
    pauses = random.Random(7)
    spike = "dd if=/dev/zero of=/tmp/spike bs=1M count=200; sleep 0.1; rm /tmp/spike"
    fill_one = "mkdir /opt/$d; cd /opt/$d; touch $(seq 1000)"
    fill = f"for d in $(seq {thousands_of_files}); do {fill_one}; done"
    steps = [f"{{ name = 'fill', run = '{fill}' }}"] + [
        f"{{ name = '{n}', run = 'sleep {pauses.uniform(1, 2)}; {spike}' }}" for n in range(20)
    ]
    workload = f"""
        format = 1
        name = "spikes"
        services.s = {{ image = "layersize-test:conformance", steps = [{", ".join(steps)}] }}
    """
    [service] = measure_in_cluster(work, workload, [])["services"]
    filled, *spiked = [step["usage"]["on_disk"] for step in service["steps"]]
    return sum(usage["peak"] >= filled["final"] + 200 * MIB for usage in spiked)


def catch_spikes(work: Path, _: Node) -> bool:
    print_heading("200 MiB held for 100 ms, in the cluster", "Caught, of 20")
    rows = {
        "on a small layer": spikes_caught(work, 0),
        "beside 100,000 files": spikes_caught(work, 100),
    }
    return all([print_row(title, [caught], caught == 20) for title, caught in rows.items()])
