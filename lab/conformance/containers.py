"""Holds one container's final and peak figures to the kubelet's."""

from pathlib import Path

from measuring import (
    KINDS,
    LEAN,
    ROOT,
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

WORKLOADS = {KINDS: [], LEAN: STAND_IN}


def compare_finals(work: Path, node: Node) -> bool:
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
    print_heading("Kind", "Kubelet", *ways, *(f"SizeRw, {store}" for store in STORES))
    all_hold = True
    for kind, services in measured.items():
        charged = charges[kind]
        on_disk = [service["on_disk"]["final"] for service in services]
        size_rw = [service["size_rw"]["final"] for service in services[::2]]
        holds = all(is_close(size, charged) for size in on_disk)
        all_hold &= print_row(kind, [charged, *on_disk, *size_rw], holds)
    node.delete_pods()
    return all_hold


def compare_peaks(work: Path, node: Node) -> bool:
    workload = (ROOT / "lab/conformance/peaks.toml").read_text()
    results = [measure(work, store, workload, []) for store in STORES]
    results.append(measure_in_cluster(work, workload, []))
    highest = node.highest_charges(services_of(workload, results[0]), seconds=80)
    node.delete_pods()

    print_heading(
        "Kind", "Kubelet's peak", "Ours, overlay2", "Ours, containerd", "Ours, in the cluster"
    )
    all_hold = True
    for services in zip(*(result["services"] for result in results), strict=True):
        kind, peaks = services[0]["name"], [service["on_disk"]["peak"] for service in services]
        charged = highest[kind]
        if kind == "fast-logger":
            # We take the worst phase of the kubelet's clock, and this run had only one of them.
            holds = all(charged <= peak <= 2 * charged for peak in peaks)
        else:
            holds = all(is_close(peak, charged) for peak in peaks)
        all_hold &= print_row(kind, [charged, *peaks], holds)
    return all_hold
