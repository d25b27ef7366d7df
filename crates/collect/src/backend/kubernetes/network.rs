//! What a pod may reach, and the names by which it finds the other pods of its group.
//!
//! We make no Service, since its name could be one that someone else in the namespace needs. Each
//! pod gets a file of hosts instead.
//!
//! Our own NetworkPolicy allows nothing, but policies add up, and not every cluster enforces them.
//! So we check, as far as a guest can, that a pod which is to have no network really has none.

use std::net::IpAddr;

use agent::IsCutOff;
use k8s_openapi::api::networking::v1::{
    NetworkPolicy, NetworkPolicyEgressRule, NetworkPolicyIngressRule, NetworkPolicyPeer,
    NetworkPolicySpec,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use model::record::{Failure, FailureKind};

use super::admission::Admitted;
use super::container::PodContainer;
use super::layout::Layout;
use super::objects::POD_LABEL;
use crate::backend::AgentLink;
use crate::backend::owner::RUN;
use crate::cluster::{Cluster, Selection, selects};

/// The annotation that Istio puts on a pod whose traffic passes through its node's proxy.
const IN_AMBIENT_MESH: &str = "ambient.istio.io/redirection";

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

/// Refuses if another NetworkPolicy of the namespace lets the pod open connections.
pub async fn require_no_granted_egress(
    cluster: &Cluster,
    admitted: &Admitted<'_>,
) -> Result<(), Failure> {
    let labels = admitted.pod.metadata.labels.clone().unwrap_or_default();
    let selection =
        Selection { namespace: Some(cluster.namespace.clone()), ..Selection::default() };
    let mut policies = Vec::<NetworkPolicy>::new();
    let listed = cluster.list("list NetworkPolicies", &selection, |policy| policies.push(policy));
    listed.await.map_err(|error| refusal(&error.to_string()))?;
    for policy in policies {
        let name = policy.metadata.name.unwrap_or_default();
        let Some(spec) = policy.spec else { continue };
        let is_for_egress = spec.policy_types.iter().flatten().any(|kind| kind == "Egress");
        let grants_egress = is_for_egress && spec.egress.is_some_and(|rules| !rules.is_empty());
        if grants_egress && name != admitted.layout.name && selects(spec.pod_selector, &labels) {
            return Err(refusal(&format!("the NetworkPolicy {name} grants the pod egress")));
        }
    }
    Ok(())
}

/// Refuses a pod that may be in a mesh. Its proxy can refuse our test connection with no policy in
/// force, so that test would prove nothing.
pub fn require_no_mesh(admitted: &Admitted) -> Result<(), Failure> {
    let mut annotations = admitted.pod.metadata.annotations.iter().flatten();
    if annotations.any(|(key, value)| key == IN_AMBIENT_MESH && value == "enabled") {
        return Err(refusal("the pod is in Istio's ambient mesh, so its network cannot be tested"));
    }
    match admitted.added_containers().first() {
        Some(name) => Err(refusal(&format!(
            "the added container {name} may be a mesh's proxy, so the pod's network cannot be tested"
        ))),
        None => Ok(()),
    }
}

/// Refuses unless the API server's own service, which every pod can reach by default, is out of
/// reach.
pub async fn require_policy_enforced(setup: &PodContainer) -> Result<(), Failure> {
    if setup.ask_with(IsCutOff, None, setup.timeout() * 2).await? {
        return Ok(());
    }
    Err(refusal("the pod can reach the API server despite our NetworkPolicy"))
}

fn refusal(cause: &str) -> Failure {
    let message = format!(
        "{cause}. None of the workload was run. If it may have this cluster's network, pass \
         --allow-network"
    );
    Failure::new(FailureKind::Setup, message)
}
