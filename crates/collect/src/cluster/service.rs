//! Reaches a Service in the cluster through the API server's proxy.

use bytes::Bytes;
use hyper::{Request, Response};
use kube::client::Body;

use super::{Cluster, ClusterFault, Result, path_segment};

/// Returns the path under which the API server passes requests on to `service`, which is
/// `NAME:PORT`. A GET of it needs RBAC access to `services/proxy`.
pub fn service_proxy_path(namespace: &str, service: &str) -> Result<String> {
    let namespace = path_segment(namespace)?;
    let service = path_segment(service)?;
    Ok(format!("/api/v1/namespaces/{namespace}/services/{service}/proxy"))
}

impl Cluster {
    /// Sends `request` once, and returns the answer whatever its status. The status may be the
    /// Service's own, so only the caller knows what it means.
    pub async fn pass_on(
        &self,
        request: Request<()>,
    ) -> std::result::Result<Response<Bytes>, ClusterFault> {
        let (head, body) = self.client.send(request.map(|()| Body::empty())).await?.into_parts();
        Ok(Response::from_parts(head, body.collect_bytes().await?))
    }
}
