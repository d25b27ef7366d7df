//! Recognises the annotations that make a webhook add containers to a pod.

use serde_json::Value;

use super::text_of_scalar;

/// A webhook that adds containers to a pod as it is created, so that the file does not show them.
#[derive(Clone, Debug, PartialEq)]
pub struct Injection {
    pub injector: &'static str,
    /// The ephemeral-storage limit that an annotation gives to the added container, as it is
    /// written.
    pub limit: Option<String>,
}

struct Injector {
    name: &'static str,
    /// The annotation or label that asks for the containers.
    switch: &'static str,
    limit: Option<&'static str>,
}

const INJECTORS: [Injector; 4] = [
    Injector {
        name: "Vault",
        switch: "vault.hashicorp.com/agent-inject",
        limit: Some("vault.hashicorp.com/agent-limits-ephemeral"),
    },
    Injector { name: "Istio", switch: "sidecar.istio.io/inject", limit: None },
    Injector {
        name: "Linkerd",
        switch: "linkerd.io/inject",
        limit: Some("config.linkerd.io/proxy-ephemeral-storage-limit"),
    },
    Injector {
        name: "GCS FUSE",
        switch: "gke-gcsfuse/volumes",
        limit: Some("gke-gcsfuse/ephemeral-storage-limit"),
    },
];

/// The values, in lower case, with which an annotation or label turns a webhook's injection on.
const ON: [&str; 8] = ["true", "t", "1", "y", "yes", "on", "enabled", "ingress"];

/// Lists the injections that a pod with this `metadata` asks for.
pub fn injections(metadata: &Value) -> Vec<Injection> {
    let setting = |key: &str| {
        metadata["labels"].get(key).or(metadata["annotations"].get(key)).map(text_of_scalar)
    };
    let is_on = |injector: &&Injector| {
        setting(injector.switch).is_some_and(|value| ON.contains(&value.to_lowercase().as_str()))
    };
    let describe = |injector: &Injector| {
        let limit = injector.limit.and_then(setting);
        let limit = limit.filter(|limit| !matches!(limit.as_str(), "" | "0"));
        Injection { injector: injector.name, limit }
    };
    INJECTORS.iter().filter(is_on).map(describe).collect()
}
