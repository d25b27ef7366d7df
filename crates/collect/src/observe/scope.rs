//! Which pods a command is about.

use std::fmt;

use k8s_openapi::api::core::v1::Pod;

use super::RunningPod;
use crate::cluster::{Cluster, ClusterError, Selection, path_segment};

#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// The one namespace to look in, or `None` for all.
    pub namespace: Option<String>,
    /// A label selector, as kubectl takes it.
    pub labels: Option<String>,
    pub node: Option<String>,
}

impl Scope {
    /// Says whether the selection takes in all the pods of a node or none, as it does with no
    /// namespace and no label selector.
    pub fn has_whole_nodes(&self) -> bool {
        self.namespace.is_none() && self.labels.is_none()
    }

    pub fn selection_of_pods(&self) -> Result<Selection, ClusterError> {
        let node = self.node.as_deref().map(path_segment).transpose()?;
        Ok(Selection {
            namespace: self.namespace.clone(),
            labels: self.labels.clone(),
            fields: node.map(|node| format!("spec.nodeName={node}")),
        })
    }

    /// Lists the pods in the scope, including those that have ended.
    pub async fn pods(&self, cluster: &Cluster) -> Result<Vec<RunningPod>, ClusterError> {
        let mut pods = Vec::new();
        let keep = |pod: Pod| pods.push(RunningPod::from(pod));
        cluster.list("list pods", &self.selection_of_pods()?, keep).await?;
        Ok(pods)
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "in the namespace {namespace}")?,
            None => f.write_str("in any namespace")?,
        }
        if let Some(labels) = &self.labels {
            write!(f, " with the labels {labels}")?;
        }
        self.node.as_ref().map_or(Ok(()), |node| write!(f, " on the node {node}"))
    }
}
