"""Enforces NetworkPolicies on the lab cluster, except in the namespace `unenforced`.

It stands for a network plugin that does, and knows only policies that allow nothing, or nothing but
other pods. The node drops what it would send to a selected pod, so no connection of that pod's is
ever answered. What pods send to each other crosses a bridge, and is never dropped.
"""

import json
import ssl
import subprocess
import time
import urllib.request
from typing import Any

TLS = ssl.create_default_context()
TLS.check_hostname = False
TLS.verify_mode = ssl.CERT_NONE


def items(path: str) -> list[Any]:
    request = urllib.request.Request(f"https://127.0.0.1{path}?resourceVersion=0")
    request.add_header("Authorization", "Bearer lab")
    with urllib.request.urlopen(request, context=TLS) as response:
        return list(json.load(response)["items"])


def is_to_pods(rule: Any) -> bool:
    return bool(rule.get("to")) and all(list(peer) == ["podSelector"] for peer in rule["to"])


def denies(policy: Any, pod: Any) -> bool:
    spec, metadata = policy["spec"], pod["metadata"]
    return (
        metadata["namespace"] == policy["metadata"]["namespace"] != "unenforced"
        and "Egress" in spec["policyTypes"]
        and all(is_to_pods(rule) for rule in spec.get("egress") or [])
        and spec["podSelector"].get("matchLabels", {}).items() <= metadata.get("labels", {}).items()
    )


def denied_addresses() -> set[str]:
    policies = items("/apis/networking.k8s.io/v1/networkpolicies")
    pods = items("/api/v1/pods") if policies else []
    denied = [pod for pod in pods if any(denies(policy, pod) for policy in policies)]
    return {pod["status"]["podIP"] for pod in denied if "podIP" in pod["status"]}


if __name__ == "__main__":
    enforced: set[str] = set()
    while True:
        time.sleep(0.5)
        try:
            wanted = denied_addresses()
        except OSError:
            continue
        for address in wanted ^ enforced:
            verb = "add" if address in wanted else "del"
            subprocess.run(["ip", "rule", verb, "to", address, "blackhole"], check=True)
        enforced = wanted
