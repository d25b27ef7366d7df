"""Runs a workload's services as pods on the lab cluster, and asks the kubelet what they cost."""

import json
import os
import re
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = dict[str, Any]
CLUSTER = Path(__file__).parents[1] / "cluster"


def wait_until(what: str, holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 300
    while not holds():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(1)


@dataclass
class Node:
    directory: Path

    def restart_kubelet(self, *settings: str) -> None:
        subprocess.run([CLUSTER, self.directory, "kubelet", *settings], check=True)

    def run(self, *command: str, stdin: str = "") -> str:
        argv = [str(CLUSTER), str(self.directory), "run", *command]
        done = subprocess.run(argv, input=stdin, stdout=subprocess.PIPE, text=True, check=True)
        return done.stdout

    def summary(self) -> Json:
        raw = self.run("kubectl", "get", "--raw", "/api/v1/nodes/lab/proxy/stats/summary")
        return dict(json.loads(raw))

    def status(self, pod: str) -> Json:
        return dict(json.loads(self.run("kubectl", "get", "pod", pod, "-o", "json"))["status"])

    def start(self, name: str, service: Json, resources: Json | None = None) -> None:
        """Starts a service of a workload file as a pod, and runs its ordinary steps."""
        empty_dirs = {f"dir{i}": path for i, path in enumerate(service.get("empty_dirs", []))}
        container = {
            "name": "main",
            "image": service["image"],
            "imagePullPolicy": "Never",
            "command": service.get("args", ["tail", "-f", "/dev/null"]),
            "workingDir": service.get("workdir", "/"),
            "securityContext": {"runAsUser": int(service.get("user", 0))},
            "resources": resources or {},
            "volumeMounts": [{"name": key, "mountPath": path} for key, path in empty_dirs.items()],
        }
        spec = {
            "nodeName": "lab",
            "automountServiceAccountToken": False,
            "restartPolicy": "Never",
            "runtimeClassName": service.get("runtime_class") or None,
            "terminationGracePeriodSeconds": 1,
            "containers": [container],
            "volumes": [{"name": key, "emptyDir": {}} for key in empty_dirs],
        }
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}
        self.run("kubectl", "create", "-f", "-", stdin=json.dumps(pod))
        wait_until(f"{name} to run", lambda: self.status(name)["phase"] == "Running")
        for step in service["steps"]:
            self.perform(name, step)

    def perform(self, pod: str, step: Json) -> None:
        in_pod = ["kubectl", "exec", "-i", pod, "--"]
        for file in step.get("files", []):
            self.run(*in_pod, "sh", "-c", 'cat >"$0"', file["path"], stdin=file["text"])
        if "run" in step:
            argv = ["sh", "-c", step["run"]] if isinstance(step["run"], str) else step["run"]
            as_user = ["runuser", "-u", step["user"], "--"] if "user" in step else []
            self.run(*in_pod, *as_user, *argv)

    def charges_now(self) -> dict[str, int]:
        pods = [pod for pod in self.summary()["pods"] if "ephemeral-storage" in pod]
        return {pod["podRef"]["name"]: pod["ephemeral-storage"]["usedBytes"] for pod in pods}

    def highest_charges(self, services: dict[str, Json], seconds: int) -> dict[str, int]:
        """Runs the services at once, and gives the most that the kubelet charged each."""
        highest = dict.fromkeys(services, 0)
        with ThreadPoolExecutor() as pool:
            runs = [pool.submit(self.start, name, service) for name, service in services.items()]
            deadline = time.monotonic() + seconds
            while time.monotonic() < deadline or not all(run.done() for run in runs):
                for name, charged in self.charges_now().items():
                    highest[name] = max(highest[name], charged)
                time.sleep(0.5)
            for run in runs:
                run.result()
        return highest

    def charges(self) -> dict[str, int]:
        """What the kubelet charges each pod, once that has stopped changing."""
        earlier: dict[str, int] = {}
        for _ in range(10):
            # Its figures lag by up to about 20 s.
            time.sleep(25)
            latest = self.charges_now()
            if latest == earlier:
                return latest
            earlier = latest
        raise TimeoutError("the kubelet's figures never settled")

    def restore_test_images(self) -> None:
        """Under disk pressure, the kubelet removes the images that no pod is using."""
        self.run("ctr", "-n", "k8s.io", "images", "import", str(self.directory / "test-images.tar"))

    def fill_past_the_threshold(self, mebibytes: int) -> None:
        disk = self.summary()["node"]["fs"]
        length = disk["availableBytes"] - disk["capacityBytes"] // 10 + (mebibytes << 20)
        self.run("fallocate", "--length", str(length), str(self.directory / "disk/filler"))

    def remove_filler(self) -> None:
        self.run("rm", "-r", str(self.directory / "disk/filler"))

    def evictions(self) -> list[str]:
        log = (self.directory / "kubelet.log").read_text()
        return re.findall(r'pod is evicted successfully" pod="default/(.*)"', log)

    def delete_pods(self) -> None:
        self.run("kubectl", "delete", "pods", "--all", "--grace-period=1")

    def is_under_pressure(self) -> bool:
        query = 'jsonpath={.status.conditions[?(@.type=="DiskPressure")].status}'
        return self.run("kubectl", "get", "node", "lab", "-o", query) == "True"


@contextmanager
def fresh_node(
    work: Path, filesystem: str = "ext4", has_image_disk: bool = False
) -> Iterator[Node]:
    """A cluster of its own, which holds nothing but the test images."""
    node = Node(work / "fresh")
    layout = {"LAB_FILESYSTEM": filesystem, "LAB_IMAGE_DISK": "yes" if has_image_disk else ""}
    try:
        subprocess.run([CLUSTER, node.directory, "up"], env=os.environ | layout, check=True)
        yield node
    finally:
        subprocess.run([CLUSTER, node.directory, "down"], check=True)
