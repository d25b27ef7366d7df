//! Checks, as far as a guest can, that a pod which is to have no network really has none.
//!
//! Our own NetworkPolicy allows nothing, but policies add up, and not every cluster enforces them.

use agent::IsCutOff;
use k8s_openapi::api::networking::v1::NetworkPolicy;
use model::record::{Failure, FailureKind};

use super::admission::Admitted;
use super::container::PodContainer;
use crate::backend::AgentLink;
use crate::cluster::{Cluster, Selection, selects};

/// The annotation that Istio puts on a pod whose traffic passes through its node's proxy.
const IN_AMBIENT_MESH: &str = "ambient.istio.io/redirection";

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

/// Refuses unless the API server's own service, which every pod can reach by default, is out of reach.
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
