"""Checks for .ci/end-to-end and .ci/check-packages.

expect.py values RESULT         Helm values on stdin hold the result's requests
expect.py pods RESULT           so do the manifests on stdin, as the chart renders them
expect.py failure RESULT TEXT   the one service failed with TEXT, and has no request
expect.py only-storage OLD NEW  two renderings differ, and only in ephemeral storage
expect.py krew ARCHIVE          the krew manifest on stdin leads to that archive's executable
"""

import fnmatch
import hashlib
import json
import sys
import tarfile
from pathlib import Path
from typing import Any

import yaml

STORAGE = "ephemeral-storage"


def rendered_resources() -> dict[str, Any]:
    """Of each pod's own container, which the chart names after its service."""
    manifests = [found for found in yaml.safe_load_all(sys.stdin) if found]
    pods = [found["spec"]["template"] for found in manifests if found["kind"] == "StatefulSet"]
    containers = [container for pod in pods for container in pod["spec"]["containers"]]
    return {container["name"]: container.get("resources") for container in containers}


def check_requests(services: list[Any], resources: dict[str, Any]) -> None:
    assert len(services) == 2
    for service in services:
        found = resources[service["policy"]["values_key"]]
        request = f"{service['request_bytes'] >> 30}Gi"
        expected = {"limits": {"memory": "32Gi"}, "requests": {STORAGE: request}}
        assert found == expected, f"{service['name']}: {found}"
        print(f"{service['name']}: {found}")


def without_storage(value: Any) -> Any:
    if isinstance(value, list):
        return [without_storage(item) for item in value]
    if isinstance(value, dict):
        return {key: without_storage(item) for key, item in value.items() if key != STORAGE}
    return value


def check_only_storage_differs(*paths: str) -> None:
    old, new = (list(yaml.safe_load_all(Path(path).read_text())) for path in paths)
    assert old != new
    assert without_storage(old) == without_storage(new)


def check_krew_manifest(archive: Path) -> None:
    [platform] = yaml.safe_load(sys.stdin)["spec"]["platforms"]
    assert platform["selector"]["matchLabels"] == {"os": "linux", "arch": "amd64"}
    assert platform["uri"].endswith(f"/{archive.name}")
    assert platform["sha256"] == hashlib.sha256(archive.read_bytes()).hexdigest()
    with tarfile.open(archive) as opened:
        installed: set[str] = set()
        for files in platform["files"]:
            matches = fnmatch.filter(opened.getnames(), files["from"])
            assert matches, files
            installed.update(Path(name).name for name in matches)
    assert "LICENSE" in installed, installed


def check_result(kind: str, result: str, text: str = "") -> None:
    services = json.loads(Path(result).read_text())["services"]
    if kind == "failure":
        [service] = services
        assert "request_bytes" not in service
        assert text in service["failure"]["output"], service["failure"]
    elif kind == "pods":
        check_requests(services, rendered_resources())
    else:
        values = yaml.safe_load(sys.stdin)["services"]
        check_requests(services, {key: value["resources"] for key, value in values.items()})


if __name__ == "__main__":
    if sys.argv[1] == "only-storage":
        check_only_storage_differs(*sys.argv[2:])
    elif sys.argv[1] == "krew":
        check_krew_manifest(Path(sys.argv[2]))
    else:
        check_result(*sys.argv[1:])
