"""Fills a node in each way that we know of, and holds `du` and `top` to the truth."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from images import load, make_image, used_by_df
from measuring import MIB, print_heading, print_row
from node import Json, Node, fresh_node, wait_until
from production import ask, container, create

WRITE = "head -c 900M /dev/zero >/tmp/big"
# The kubelet's figures, and the node's list of images, are at most this old.
LAG_SECONDS = 45


@dataclass
class Incident:
    title: str
    # What the first entry of `du` must hold.
    owner: Json
    # The part of the disk that `top` may call large.
    part: str
    spec: Json = field(default_factory=dict)
    prepare: Callable[[], object] = lambda: None
    undo: Callable[[], object] = lambda: None


def pod(script: str, image: str | None = None, volume: Json | None = None) -> Json:
    """Its container is ready once the script has ended."""
    main = container("main", f"{script}; touch /tmp/done")
    main["readinessProbe"] = {"exec": {"command": ["/bin/ls", "/tmp/done"]}, "periodSeconds": 1}
    if image:
        main["image"] = image
        main["command"][0] = "/bin/sh"
        main["env"] = [{"name": "PATH", "value": "/bin"}]
    if volume:
        main["volumeMounts"] = [{"name": "v", "mountPath": "/tmp"}]
    return {"containers": [main], "volumes": [{"name": "v", **volume}] if volume else []}


def incidents(work: Path, node: Node) -> list[Incident]:
    def its(kind: str) -> Json:
        return {"kind": kind, "pod": "culprit"}

    def remove_image() -> None:
        [digest] = [row.split()[2] for row in node.run(*images, "ls").splitlines() if large in row]
        rows = [row.split() for row in node.run(*images, "ls").splitlines()]
        node.run(*images, "rm", "--sync", *(row[0] for row in rows if row[2] == digest))

    images = ["ctr", "-n", "k8s.io", "images"]
    large = make_image(work, "large", ((f"zeros/{n}", bytes(100 * MIB)) for n in range(9)))
    data, outside = str(node.directory / "disk/data"), str(node.directory / "disk/core")
    host_path = {"hostPath": {"path": data, "type": "DirectoryOrCreate"}}
    job = {"containers": [container("main", f"{WRITE}; exit")]}
    return [
        Incident("a layer", its("layer"), "pods", pod(WRITE)),
        Incident(
            "logs",
            its("logs"),
            "pods",
            pod("yes $(seq 2000) | head -c 900M"),
            lambda: node.restart_kubelet("containerLogMaxSize: 2Gi"),
        ),
        Incident("an emptyDir", its("empty_dir"), "pods", pod(WRITE, volume={"emptyDir": {}})),
        Incident(
            "a hostPath",
            its("host_path"),
            "other",
            pod(WRITE, volume=host_path),
            undo=lambda: node.run("rm", "-r", data),
        ),
        Incident("a `VOLUME`", its("image_volume"), "other", pod(WRITE, "layersize-test:odd")),
        Incident(
            "a removed file",
            its("removed_but_open"),
            "other",
            pod(f"{WRITE}; exec 3</tmp/big; rm /tmp/big"),
        ),
        Incident(
            "an image in use",
            {"kind": "image", "image": large},
            "images",
            pod("true", large),
            lambda: load(work, node, large),
        ),
        Incident("an unused image", {"kind": "not_in_use"}, "images", undo=remove_image),
        Incident("an ended container", {"kind": "not_in_use"}, "images", job),
        Incident(
            "a file outside Kubernetes",
            {"kind": "other"},
            "other",
            prepare=lambda: node.run("fallocate", "--length", "900M", outside),
            undo=lambda: node.run("rm", outside),
        ),
    ]


def start(node: Node, name: str, spec: Json) -> None:
    def is_done() -> bool:
        status = node.status(name)
        containers = status.get("containerStatuses", [])
        return status["phase"] == "Succeeded" or any(one["ready"] for one in containers)

    create(node, name, spec)
    wait_until(f"{name} to write", is_done)


def du(work: Path, node: Node) -> Json:
    return dict(json.loads(node.run(str(work / "layersize"), "du", "lab", "--format=json")))


def verdict_of_top(top: Json, incident: Incident) -> str:
    cause = top["cause"]
    if cause["part"] not in [incident.part, "unknown"]:
        return "blames another"
    if cause["part"] == "pods":
        return "names it" if cause["largest_pod"]["name"] == "culprit" else "blames another"
    suspects = {suspect["name"] for suspect in top["suspects"]}
    if suspects - {"culprit"}:
        return "blames another"
    if suspects or any(":large" in image["name"] for image in top["unused_images"]):
        return "suspects it"
    return "names the images" if cause["part"] == "images" else "cannot tell"


def explain_incidents(work: Path, _: Node) -> bool:
    print("\n| 900 MiB in | `du` puts first | Its bytes | `top` | Holds |\n|---|---|---:|---|---|")
    all_hold = True
    with fresh_node(work) as node:
        start(node, "innocent", pod("head -c 60M /dev/zero >/tmp/file"))
        for incident in incidents(work, node):
            incident.prepare()
            if incident.spec:
                start(node, "culprit", incident.spec)
            time.sleep(LAG_SECONDS)
            verdict = verdict_of_top(ask(work, node, "top")["nodes"][0], incident)
            first = du(work, node)["entries"][0]
            holds = incident.owner.items() <= first.items() and verdict != "blames another"
            cells = [incident.title, f"`{first['kind']}`", f"{first['bytes']:,}", verdict]
            print(f"| {' | '.join(cells)} | {'yes' if holds else 'NO'} |", flush=True)
            all_hold &= holds
            node.run("kubectl", "delete", "pod", "culprit", "--ignore-not-found")
            incident.undo()
    return all_hold


def own_records(node: Node) -> int:
    """What `df` counts and coreutils' `du` does not find, which on XFS is mostly its journal."""
    disks = {str(node.directory / path) for path in ["disk", "disk/containerd"]}
    rows = [node.run("du", "-sxB1", disk) for disk in disks if is_a_mount(node, disk)]
    return used_by_df(node) - sum(int(row.split()[0]) for row in rows)


def is_a_mount(node: Node, path: str) -> bool:
    return node.run("stat", "--format=%m", path).strip() == path


def adds_up(work: Path, node: Node, title: str, records: int) -> bool:
    """The entry that no walk sees is whatever the others lack, so the walked ones must hold too."""
    account = du(work, node)
    by_df, found = used_by_df(node), sum(disk["found_bytes"] for disk in account["disks"])
    in_entries = sum(entry["bytes"] for entry in account["entries"])
    holds = all(abs(size - by_df) <= by_df // 50 for size in [in_entries, found + records])
    return print_row(title, [by_df, in_entries, found, records], holds)


def add_up_the_disks(work: Path, _: Node) -> bool:
    print_heading("Node", "`df`", "All entries", "Those that were walked", "The disks' own records")
    all_hold = True
    for filesystem in ["ext4", "xfs"]:
        for has_image_disk in [False, True]:
            title = filesystem + (", with an image disk" if has_image_disk else "")
            with fresh_node(work, filesystem, has_image_disk) as node:
                records = own_records(node)
                files = "mkdir /opt/many; cd /opt/many; touch $(seq 20000)"
                start(node, "layer", pod(f"{files}; head -c 4G /dev/zero >/big"))
                start(
                    node, "volume", pod("head -c 5G /dev/zero >/tmp/big", volume={"emptyDir": {}})
                )
                all_hold &= adds_up(work, node, title, records)
                node.delete_pods()
                wait_until("the room", lambda: used_by_df(node) < 1 << 30)
                time.sleep(15)
                node.fill_past_the_threshold(800)
                wait_until("pressure", node.is_under_pressure)
                time.sleep(15)
                all_hold &= adds_up(work, node, f"{title}, under pressure", records)
    return all_hold
