//! What a pod may reach, and the names by which it finds the other pods that run at the same time.
//!
//! We make no Service, since its name could be one that someone else in the namespace needs. Each
//! pod gets a file of hosts instead.

use std::net::IpAddr;

use k8s_openapi::api::networking::v1::{
    NetworkPolicy, NetworkPolicyEgressRule, NetworkPolicyIngressRule, NetworkPolicyPeer,
    NetworkPolicySpec,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};

use super::layout::Layout;
use super::objects::POD_LABEL;
use crate::backend::owner::RUN;

/// Writes a policy for the pod of the same name. It allows no traffic at all, or only that with the
/// run's other pods if they run together.
pub fn network_policy(metadata: ObjectMeta, is_together: bool) -> NetworkPolicy {
    let sharing = |label: &str| {
        let value = metadata.labels.as_ref().and_then(|labels| labels.get(label)).cloned();
        let labels = [(label.to_owned(), value.unwrap_or_default())];
        LabelSelector { match_labels: Some(labels.into()), ..Default::default() }
    };
    let mut spec = NetworkPolicySpec {
        pod_selector: sharing(POD_LABEL).into(),
        policy_types: Some(vec!["Ingress".to_owned(), "Egress".to_owned()]),
        ..Default::default()
    };
    if is_together {
        let peer = NetworkPolicyPeer { pod_selector: Some(sharing(RUN)), ..Default::default() };
        let peers = Some(vec![peer]);
        spec.ingress = Some(vec![NetworkPolicyIngressRule { from: peers.clone(), ports: None }]);
        spec.egress = Some(vec![NetworkPolicyEgressRule { to: peers, ports: None }]);
    }
    NetworkPolicy { metadata, spec: Some(spec) }
}

/// Writes the /etc/hosts of a pod at `own_address`: what the kubelet would list, and then `others`.
pub fn hosts_file(layout: &Layout, own_address: IpAddr, others: &[(&str, IpAddr)]) -> String {
    let own_name = layout.host_name().unwrap_or(layout.name.clone());
    let mut lines = vec![
        "127.0.0.1 localhost".to_owned(),
        "::1 localhost ip6-localhost ip6-loopback".to_owned(),
        format!("{own_address} {own_name}"),
    ];
    let aliases =
        layout.pod.host_aliases().into_iter().map(|(name, address)| (name.as_str(), *address));
    let hosts = aliases.chain(others.iter().copied());
    lines.extend(hosts.map(|(name, address)| format!("{address} {name}")));
    lines.join("\n") + "\n"
}
