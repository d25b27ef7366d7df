"""Compares layersize with the kubelet. `run` sets up what it needs.

suite.py WORK-DIRECTORY [PART]...
"""

import sys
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

# The parts from the replay on fill the node's disk and lose its images, so they come last.
PARTS = [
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
    compare_on_xfs,
    predict_images,
    explain_incidents,
    add_up_the_disks,
    name_the_limits,
    replay,
    replay_the_incident,
    order_for_bytes,
    order_for_inodes,
]

if __name__ == "__main__":
    work, names = Path(sys.argv[1]), sys.argv[2:]
    chosen = [part for part in PARTS if not names or part.__name__ in names]
    outcomes = [part(work, Node(work / "cluster")) for part in chosen]
    sys.exit(0 if outcomes and all(outcomes) else 1)
