"""Compares layersize with the kubelet. `run` sets up what it needs.

suite.py WORK-DIRECTORY [PART]...
"""

import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from pathlib import Path

from containers import compare_finals, compare_peaks
from eviction import replay
from full_node import add_up_the_disks, explain_incidents
from images import predict_images
from in_cluster import catch_spikes, compare_in_cluster, compare_under_gvisor, compare_with_docker
from incident import replay_the_incident
from life import compare_larger_logs, compare_lives
from node import Node
from on_xfs import compare_on_xfs
from pods import compare_pods, mend_a_manifest
from production import name_the_limits, order_for_bytes, order_for_inodes

Part = Callable[[Path, Node], bool]

# The parts from the replay on fill the node's disk and lose its images, so they come last.
ON_ONE_CLUSTER: list[Part] = [
    compare_finals,
    compare_peaks,
    compare_pods,
    compare_lives,
    compare_larger_logs,
    mend_a_manifest,
    compare_in_cluster,
    compare_under_gvisor,
    compare_with_docker,
    catch_spikes,
    name_the_limits,
    replay,
    replay_the_incident,
    order_for_bytes,
    order_for_inodes,
]
# These start clusters of their own, and mostly wait, so they run beside the others.
ON_FRESH_NODES: list[Part] = [compare_on_xfs, predict_images, explain_incidents, add_up_the_disks]


def run(parts: list[Part], work: Path, names: list[str]) -> list[bool]:
    chosen = [part for part in parts if not names or part.__name__ in names]
    return [part(work, Node(work / "cluster")) for part in chosen]


def run_on_fresh_nodes(work: Path, names: list[str]) -> list[bool]:
    """Keeps its tables for the end, so that no others come between their rows."""
    with (work / "tables.md").open("w") as tables, redirect_stdout(tables):
        return run(ON_FRESH_NODES, work, names)


if __name__ == "__main__":
    work, names = Path(sys.argv[1]), sys.argv[2:]
    try:
        with ProcessPoolExecutor(1) as pool:
            on_fresh_nodes = pool.submit(run_on_fresh_nodes, work, names)
            outcomes = run(ON_ONE_CLUSTER, work, names)
    finally:
        # A part that crashes must not cost the tables of the others.
        print((work / "tables.md").read_text(), end="")
    outcomes += on_fresh_nodes.result()
    sys.exit(0 if outcomes and all(outcomes) else 1)
