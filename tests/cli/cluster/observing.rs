//! `top` and `observe` on a real kubelet. CI runs these with `LAB_FILESYSTEM=xfs`.

use serde_json::{Value, json};

use super::support::{IMAGE, kubeconfig, kubectl};
use crate::support::{MIB, Sandbox, number, wait_until};

/// A Deployment in a namespace of its own, whose second container never writes.
struct Deployed {
    sandbox: Sandbox,
    namespace: &'static str,
}

impl Deployed {
    fn new(namespace: &'static str, script: &str, resources: Value) -> Self {
        let container = |name, script: &str| json!({"name": name, "image": IMAGE, "command": ["sh", "-c", format!("{script} exec sleep 9999")]});
        let mut app = container("app", script);
        app["resources"] = resources;
        let labels = json!({"app": "web"});
        let pod =
            json!({"terminationGracePeriodSeconds": 0, "containers": [app, container("dns", "")]});
        let deployment = json!({
            "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web", "namespace": namespace},
            "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
        });
        let sandbox = Sandbox::new().env("KUBECONFIG", "kubeconfig");
        sandbox.write("kubeconfig", kubeconfig());
        sandbox.write("web.json", format!("{deployment:#}"));
        kubectl(&format!("create namespace {namespace}"));
        let deployed = Self { sandbox, namespace };
        deployed.roll_out();
        deployed
    }

    fn roll_out(&self) {
        kubectl(&format!("apply -f {}", self.sandbox.path("web.json").display()));
        kubectl(&format!("-n {} rollout status deployment/web --timeout=3m", self.namespace));
    }

    fn json_of(&self, command: &str) -> Value {
        self.sandbox.run(&format!("{command} -n {} --format json", self.namespace)).exits(0).json()
    }
}

impl Drop for Deployed {
    fn drop(&mut self) {
        kubectl(&format!("delete namespace {} --wait=false", self.namespace));
    }
}

#[test]
#[ignore = "needs lab/cluster"]
fn a_pod_with_an_untouched_container_is_read_and_its_request_is_scheduled() {
    let web = Deployed::new("untouched", "head -c 40M /dev/zero >/f;", json!({}));
    wait_until("a whole figure in top", || {
        web.json_of("top")["nodes"][0]["pods"][0]["used_bytes"].as_u64() >= Some(40 * MIB)
    });
    let result = web.json_of("observe --for 1s --out r.json");
    assert!((40 * MIB..41 * MIB).contains(&number(&result["pods"][0]["on_disk"]["peak"])));
    assert_eq!(result["services"][1]["name"], "web/dns");
    assert!(
        number(&result["observation"]["cluster"]["nodes"]["lab"]["allocatable_bytes"]) > 1 << 30
    );

    web.sandbox.refuses("web.json", "--accept short_history --margin 1000", "[does_not_fit]");
    web.sandbox.mends("web.json", "--accept short_history");
    web.roll_out();
}

#[test]
#[ignore = "needs lab/cluster"]
fn a_limit_that_evicted_a_pod_before_the_watch_is_a_floor() {
    let limit = json!({"limits": {"ephemeral-storage": "20Mi"}});
    let web = Deployed::new("limited", "sleep 3; head -c 30M /dev/zero >/f;", limit);
    wait_until("an eviction", || {
        web.json_of("evictions")["evictions"][0]["limit_bytes"] == 20 * MIB
    });
    let result = web.json_of("observe --for 1s --out r.json");
    assert!(number(&result["pods"][0]["on_disk"]["peak"]) > 20 * MIB);
    let ran = web.sandbox.run("check r.json --against web.json").exits(2);
    ran.raises("evicted_peak").raises("limit_too_low");
}
