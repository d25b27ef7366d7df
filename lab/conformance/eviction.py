"""Replays the eviction, without a request and with ours."""

import json
import subprocess
import tomllib
from pathlib import Path

from measuring import STORES, measure
from node import Json, Node, wait_until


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
    result, values = work / "replay.json", work / "values.yaml"
    result.write_text(json.dumps(measure(work, STORES[0], workload, [])))
    values.write_text('{"services": {"pod": {"image": "layersize-test:conformance"}}}')
    # These values belong to no chart: the suite makes the pod itself.
    apply = [f"{work}/layersize", "apply", str(result), f"--to={values}", "--accept=unrendered"]
    subprocess.run(apply, stdout=2, check=True)
    return dict(json.loads(values.read_text())["services"]["pod"]["resources"])


def remove_other_images(node: Node) -> None:
    """The kubelet would delete them first, and then have no need to evict."""
    images = ["ctr", "-n", "k8s.io", "images"]
    _heading, *rows = [line.split() for line in node.run(*images, "ls").splitlines()]
    in_use = {digest for name, _, digest, *_ in rows if name.endswith((":conformance", ":pause"))}
    node.run(
        *images, "rm", "--sync", *(name for name, _, digest, *_ in rows if digest not in in_use)
    )


def evicted_when_the_disk_fills(node: Node, resources_of_largest: Json) -> list[str]:
    """The pods that are evicted, in order. All the others must still be running."""
    # The kubelet goes on evicting until its cached disk figures catch up, some seconds later. So
    # evictions come in a burst, and the pod with a request lives because others are ahead of it.
    sizes = [400, 200, 60, 50, 40, 30, 20, 10]
    pods = [f"uses-{mebibytes}mi" for mebibytes in sizes]
    node.restore_test_images()
    for name, mebibytes in zip(pods, sizes, strict=True):
        resources = resources_of_largest if mebibytes == sizes[0] else {}
        node.start(name, tomllib.loads(writer(mebibytes))["services"]["pod"], resources)
    remove_other_images(node)
    node.charges()

    earlier = len(node.evictions())
    # Evicting either of the first two pods then ends the pressure.
    node.fill_past_the_threshold(80)
    wait_until("an eviction", lambda: len(node.evictions()) > earlier)
    node.charges()
    wait_until("the pressure to end", lambda: not node.is_under_pressure())

    victims = node.evictions()[earlier:]
    for name in pods:
        assert node.status(name)["phase"] == ("Failed" if name in victims else "Running")
    node.remove_filler()
    node.delete_pods()
    return victims


def replay(work: Path, node: Node) -> bool:
    resources = recommended_resources(work, writer(400))
    print("\n| Request of uses-400mi | Evicted, in order |\n|---|---|")
    without = evicted_when_the_disk_fills(node, {})
    print(f"| none | {', '.join(without)} |")
    sized = evicted_when_the_disk_fills(node, resources)
    print(f"| {resources['requests']['ephemeral-storage']} | {', '.join(sized)} |")
    return without[0] == "uses-400mi" and sized[0] == "uses-200mi" and "uses-400mi" not in sized
