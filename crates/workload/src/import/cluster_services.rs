//! Imitates Kubernetes Services with host names, and lists what a host name cannot imitate.

use serde_json::Value;

use super::draft::Draft;
use super::fields::scalar;
use super::found_pod::{FoundPod, port_number};

/// A Kubernetes Service in the imported manifests, and how it leads to the pods that will be
/// measured.
pub struct ClusterService {
    name: String,
    /// The names under which the cluster's DNS resolves the Service.
    hosts: Vec<String>,
    /// The name in the workload file of each pod that the Service selects, with the host names that
    /// lead to that pod.
    backends: Vec<(String, Vec<String>)>,
    /// Each port that the Service forwards to a port of another number, with that number.
    moved_ports: Vec<(i64, i64)>,
}

/// One occurrence of a Service's name in a container's commands, environment or files.
struct Mention {
    port: Option<i64>,
    /// Whether the name is in a URL or has a port, and so is surely there to be connected to.
    is_endpoint: bool,
    /// Whether the name is in a dotted form such as `web.default.svc`, and so is not just the
    /// application's name.
    is_dotted: bool,
}

impl ClusterService {
    pub fn read(object: &Value, pods: &[FoundPod]) -> Self {
        let name = scalar(&object["metadata"]["name"]).unwrap_or_default();
        let mut selected: Vec<_> = pods.iter().filter(|pod| selects(object, pod)).collect();
        // A chart's Jobs often bear its servers' labels but answer no request, so they are sorted
        // last.
        selected.sort_by_key(|pod| pod.is_job());
        let of_pod = selected.first().and_then(|pod| pod.identity.namespace.as_deref());
        let namespace = object["metadata"]["namespace"].as_str().or(of_pod).unwrap_or("default");
        let hosts = dns_names(&name, namespace);
        let mut backends = Vec::new();
        for (index, pod) in selected.iter().enumerate() {
            let mut names = if index == 0 { hosts.clone() } else { Vec::new() };
            if let Some(hostname) = &pod.identity.hostname
                && pod.identity.subdomain.as_ref() == Some(&name)
            {
                names.extend(dns_names(&format!("{hostname}.{name}"), namespace));
            }
            backends.push((pod.name.clone(), names));
        }
        let moved_ports = selected.first().map(|pod| moved_ports(object, pod)).unwrap_or_default();
        Self { name, hosts, backends, moved_ports }
    }

    /// Returns the names by which this Service leads to the workload's pod `pod`.
    pub fn hostnames_of(&self, pod: &str) -> &[String] {
        let backend = self.backends.iter().find(|(name, _)| name == pod);
        backend.map_or(&[], |(_, hosts)| hosts)
    }

    /// Describes each port that the Service forwards to another, as in `web:80 is 8080`.
    pub fn describe_moved_ports(&self) -> impl Iterator<Item = String> {
        self.moved_ports.iter().map(|(port, target)| format!("{}:{port} is {target}", self.name))
    }

    /// Says whether the container in `draft` has this Service's address in its settings.
    pub fn is_addressed_in(&self, draft: &Draft) -> bool {
        self.mentions(draft).iter().any(|mention| mention.is_endpoint || mention.is_dotted)
    }

    /// Describes each thing that the container in `draft`, of the pod `pod`, gets from this Service
    /// and will not get from the plain host name that stands in for it, such as port forwarding.
    pub fn omissions(&self, draft: &Draft, pod: &str) -> Vec<String> {
        let name = &self.name;
        let mut mentions = self.mentions(draft);
        // A pod's settings are full of its own name, which is often its Service's too. So only a
        // mention in a URL or with a port counts for a pod that the Service selects.
        if self.backends.iter().any(|(backend, _)| backend == pod) {
            mentions.retain(|mention| mention.is_endpoint);
        }
        if self.backends.is_empty() && !mentions.is_empty() {
            return vec![format!("Service/{name}, whose pods are not in this workload")];
        }
        let is_used =
            |port: i64| mentions.iter().any(|mention| mention.port.is_none_or(|used| used == port));
        let used = self.moved_ports.iter().filter(|(port, _)| is_used(*port));
        used.map(|(port, target)| format!("Service/{name}'s forwarding of port {port} to {target}"))
            .collect()
    }

    fn mentions(&self, draft: &Draft) -> Vec<Mention> {
        let is_in_host = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        let mut mentions = Vec::new();
        for text in draft.settings() {
            for (start, _) in text.match_indices(&self.name) {
                let (before, rest) = text.split_at(start);
                let (host, after) =
                    rest.split_at(rest.find(|c| !is_in_host(c)).unwrap_or(rest.len()));
                let is_in_url = before.ends_with("//") || before.ends_with('@');
                let is_in_path = before.ends_with('/') && !is_in_url;
                let is_in_word = before.ends_with(|c| is_in_host(c) && c != '.');
                let host = host.trim_end_matches('.');
                if is_in_path || is_in_word || !self.hosts.iter().any(|known| known == host) {
                    continue;
                }
                let digits = after.strip_prefix(':').unwrap_or_default();
                let digits = digits.split(|c: char| !c.is_ascii_digit()).next();
                let port = digits.and_then(|digits| digits.parse().ok());
                let is_dotted = host != self.name || before.ends_with('.');
                mentions.push(Mention {
                    port,
                    is_dotted,
                    is_endpoint: is_in_url || port.is_some(),
                });
            }
        }
        mentions
    }
}

fn selects(service: &Value, pod: &FoundPod) -> bool {
    let Some(selector) = service["spec"]["selector"].as_object() else { return false };
    let namespaces =
        service["metadata"]["namespace"].as_str().zip(pod.identity.namespace.as_deref());
    !selector.is_empty()
        && namespaces.is_none_or(|(of_service, of_pod)| of_service == of_pod)
        && selector.iter().all(|(label, value)| pod.identity.labels.get(label) == Some(value))
}

fn dns_names(name: &str, namespace: &str) -> Vec<String> {
    let longer = ["", ".svc", ".svc.cluster.local"].map(|end| format!("{name}.{namespace}{end}"));
    [name.to_owned()].into_iter().chain(longer).collect()
}

fn moved_ports(service: &Value, pod: &FoundPod) -> Vec<(i64, i64)> {
    // A headless Service is only a name in DNS, and forwards nothing.
    if service["spec"]["clusterIP"] == "None" {
        return Vec::new();
    }
    let forwarding = |entry: &Value| {
        let given = scalar(&entry["targetPort"])?;
        let target =
            pod.containers.iter().find_map(|(_, container)| port_number(&given, container));
        entry["port"].as_i64().zip(target)
    };
    let entries = service["spec"]["ports"].as_array().into_iter().flatten();
    entries.filter_map(forwarding).filter(|(port, target)| port != target).collect()
}
