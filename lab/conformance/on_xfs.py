"""Shows where a kubelet on XFS charges otherwise than a measurement on ext4 finds."""

from pathlib import Path

from in_cluster import charged_for, finals
from measuring import (
    KINDS,
    ROOT,
    STORES,
    is_close,
    measure,
    measure_in_cluster,
    print_heading,
    print_row,
    services_of,
)
from node import Node, fresh_node

KINDS_THAT_LOG = ["logs", "long-log-lines"]


def compare_on_xfs(work: Path, _: Node) -> bool:
    kinds = KINDS.read_text()
    appenders = (ROOT / "lab/conformance/appenders.toml").read_text()
    on_ext4 = finals(measure(work, STORES[0], kinds, []))
    appended = measure(work, STORES[0], appenders, [])
    with fresh_node(work, "xfs") as node:
        result = measure_in_cluster(work, kinds, [], node=node)
        charges = charged_for(node, kinds, result)
        [highest] = node.highest_charges(services_of(appenders, appended), seconds=30).values()

    print_heading("Kind", "Kubelet, on XFS", "Ours, in that cluster", "Ours, on Docker and ext4")
    all_hold = True
    for kind, size in finals(result).items():
        sizes = [charges[kind], size, on_ext4[kind]]
        # containerd holds a log open, so XFS keeps blocks ready for it to grow into.
        has_blocks_ready = kind in KINDS_THAT_LOG and size <= charges[kind] <= 2 * size
        all_hold &= print_row(kind, sizes, is_close(size, charges[kind]) or has_blocks_ready)
    [service] = appended["services"]
    print_heading("Growing files", "Kubelet's peak, on XFS", "Ours, on ext4", "Our request")
    sizes = [highest, service["on_disk"]["peak"], service["request_bytes"]]
    return print_row("eight of 33 MiB", sizes, highest <= service["request_bytes"]) and all_hold
