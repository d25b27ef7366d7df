"""Holds the predicted size of images to what they take on the node."""

import gzip
import hashlib
import io
import json
import random
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Iterable
from pathlib import Path

from measuring import MIB, STORES, measure, print_heading, print_row
from node import Node, fresh_node

BASE = "layersize-test:conformance"
STAND_INS = [
    f"layersize-stand-in:LeanOpenProblems_{kind}_0.0.1_fc_67338a157bbb"
    for kind in ["agent", "comparator"]
]


def make_image(work: Path, name: str, files: Iterable[tuple[str, bytes]]) -> str:
    """Makes an image of one layer, which holds the test image's files and these."""
    archive, tag = work / "layer.tar", f"layersize-test:{name}"
    container = subprocess.check_output(["docker", "create", BASE, "true"], text=True).strip()
    subprocess.run(["docker", "export", "-o", archive, container], check=True)
    subprocess.run(["docker", "rm", container], stdout=subprocess.DEVNULL, check=True)
    with tarfile.open(archive, "a") as tar:
        for path, content in files:
            header = tarfile.TarInfo(path)
            header.size = len(content)
            tar.addfile(header, io.BytesIO(content))
    subprocess.check_output(["docker", "import", "-c", "ENV PATH=/bin", archive, tag])
    archive.unlink()
    return tag


def gzipped(work: Path, layer: Path) -> Path:
    """The stand-ins share a large layer, which takes minutes to compress."""
    with layer.open("rb") as file:
        kept = work / f"{hashlib.file_digest(file, 'sha256').hexdigest()}.gz"
    if not kept.exists():
        with layer.open("rb") as file, gzip.open(kept, "wb", compresslevel=6) as out:
            shutil.copyfileobj(file, out, MIB)
    return kept


def load(work: Path, node: Node, image: str) -> None:
    """Leaves the node as a pull would: with each layer unpacked, and gzipped."""
    with tempfile.TemporaryDirectory(dir=work) as saved:
        subprocess.run(["sh", "-c", 'docker save "$0" | tar -xC "$1"', image, saved], check=True)
        [manifest] = json.loads(Path(saved, "manifest.json").read_text())
        for layer in {Path(saved, name).resolve() for name in manifest["Layers"]}:
            shutil.copyfile(gzipped(work, layer), layer)
        node.run("sh", "-c", 'tar -cC "$0" . | ctr -n k8s.io images import -', saved)


def used_by_df(node: Node) -> int:
    disks = [str(node.directory / path) for path in ["disk", "disk/containerd"]]
    node.run("sync", "-f", *disks)
    rows = node.run("df", "-B1", "--output=source,used", *disks).splitlines()[1:]
    return sum(int(row.split()[1]) for row in set(rows))


def predicted(work: Path, store: str, images: list[str]) -> int:
    services = [
        f"services.s{index} = {{ image = '{image}', steps = [{{ name = 'a', run = 'true' }}] }}"
        for index, image in enumerate(images)
    ]
    head = ["format = 1", "name = 'images'", "node = { disk = '1Ti', allocatable_memory = '1Gi' }"]
    result = measure(work, store, "\n".join(head + services), [])
    return int(result["capacity"]["measured_images_bytes"])


def predict_images(work: Path, _: Node) -> bool:
    small_files = ((f"corpus/{n // 1000}/{n}", bytes(100)) for n in range(40_000))
    noise = ((f"noise/{n}", random.Random(n).randbytes(10 * MIB)) for n in range(36))
    rows = {
        "the agent's stand-in": STAND_INS[:1],
        "both stand-ins": STAND_INS,
        "40,000 small files": [make_image(work, "small-files", small_files)],
        "360 MiB of noise": [make_image(work, "noise", noise)],
    }
    print_heading("Images", "The node took", "Predicted")
    all_hold = True
    with fresh_node(work) as node:
        empty = used_by_df(node)
        for title, images in rows.items():
            # The second stand-in is loaded beside the first.
            before = empty if images == STAND_INS else used_by_df(node)
            load(work, node, images[-1])
            took, ours = used_by_df(node) - before, predicted(work, STORES[0], images)
            all_hold &= print_row(title, [took, ours], abs(ours - took) <= took // 20)
    return all_hold
