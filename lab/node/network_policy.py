"""Enforces NetworkPolicies on the lab cluster, except in the namespace `unenforced`.

It stands for a network plugin that does, and knows only policies that allow nothing, or nothing but
other pods. The node drops what anyone else sends to a selected pod, so no connection of that pod's
to them is ever answered.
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


def selects(selector: Any, pod: Any) -> bool:
    wanted = selector.get("matchLabels", {})
    return bool(wanted.items() <= pod["metadata"].get("labels", {}).items())


def rules_of(policy: Any, pods: list[Any]) -> set[str]:
    """The arguments for `ip rule` that enforce one policy. A lower `pref` is tried first."""
    spec, namespace = policy["spec"], policy["metadata"]["namespace"]
    peers = [peer for rule in spec.get("egress") or [] for peer in rule.get("to") or [{}]]
    is_known = all(list(peer) == ["podSelector"] for peer in peers)
    if namespace == "unenforced" or "Egress" not in spec["policyTypes"] or not is_known:
        return set()

    def addresses(selector: Any) -> list[str]:
        near = [pod for pod in pods if pod["metadata"]["namespace"] == namespace]
        chosen = [pod["status"] for pod in near if selects(selector, pod)]
        return [status["podIP"] for status in chosen if "podIP" in status]

    sources = [source for peer in peers for source in addresses(peer["podSelector"])]
    rules = set()
    for address in addresses(spec["podSelector"]):
        rules |= {f"pref 100 from {source} to {address} lookup main" for source in sources}
        rules.add(f"pref 200 to {address} blackhole")
    return rules


def wanted_rules() -> set[str]:
    policies = items("/apis/networking.k8s.io/v1/networkpolicies")
    pods = items("/api/v1/pods") if policies else []
    return {rule for policy in policies for rule in rules_of(policy, pods)}


if __name__ == "__main__":
    enforced: set[str] = set()
    while True:
        time.sleep(0.5)
        try:
            wanted = wanted_rules()
        except OSError:
            continue
        for rule in sorted(wanted ^ enforced):
            verb = "add" if rule in wanted else "del"
            subprocess.run(["ip", "rule", verb, *rule.split()], check=True)
        enforced = wanted
