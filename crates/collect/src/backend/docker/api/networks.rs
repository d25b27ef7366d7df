//! Creates and removes the private network of pods that run together.

use bollard::models::NetworkCreateRequest;

use super::error::{EngineFault, found};
use super::{Engine, EngineError, Result};

/// With this option, Docker gives its own host no address on the network. Without it, a container
/// could reach whatever listens on that host.
const NO_ADDRESS_FOR_THE_HOST: &str = "com.docker.network.bridge.inhibit_ipv4";

impl Engine {
    /// Creates a network with no route to any other, and returns its name.
    pub async fn create_private_network(&self, keep: bool) -> Result<String> {
        let name = format!("layersize-{}", self.claim.id);
        let mut request = NetworkCreateRequest {
            name: name.clone(),
            internal: Some(true),
            labels: Some(self.claim.labels(keep)),
            ..Default::default()
        };
        // Podman refuses options that it does not know.
        if !self.facts.is_podman {
            request.options =
                Some([(NO_ADDRESS_FOR_THE_HOST.to_owned(), "true".to_owned())].into());
        }
        let engine = self.clone();
        let create = async move {
            engine.call("create a network", || engine.docker.create_network(request.clone())).await
        };
        match self.claim.shielded(create).await {
            // The name is unique, so an earlier try worked and its reply was lost.
            Ok(_)
            | Err(EngineError::Call { fault: EngineFault::Status { status: 409, .. }, .. }) => {
                Ok(name)
            }
            Err(error) => Err(error),
        }
    }

    pub(super) async fn remove_network(&self, name: &str) -> Result<()> {
        found(self.call("remove a network", || self.docker.remove_network(name)).await).map(drop)
    }
}
