//! A connection to one namespace of a cluster.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Debug;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::{Pod, Secret};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use kube::api::PostParams;
use kube::{Api, Client, Resource};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::config::discover;
use super::error::{ClusterError, Fault, Result};
use crate::backend::claim::Claim;
use crate::backend::owner::RUN;
use crate::backend::retry;

/// Selects one pod, for its NetworkPolicy.
pub const POD_LABEL: &str = "layersize.pod";

/// A connection, and one run's claim on all that it creates through it. Cheap to clone.
#[derive(Clone)]
pub struct Cluster {
    pub(super) client: Client,
    pub context: String,
    pub namespace: String,
    pub(super) version: String,
    /// How long one ordinary call may take.
    pub(super) timeout: Duration,
    pub(super) claim: Arc<Claim>,
    /// The pods that are still to be removed, and whether each has a NetworkPolicy.
    pods: Arc<Mutex<HashMap<String, bool>>>,
}

pub(super) trait Kind:
    Resource<Scope = NamespaceResourceScope, DynamicType = ()>
    + Clone
    + Debug
    + Serialize
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
}

impl Kind for Pod {}
impl Kind for Secret {}
impl Kind for NetworkPolicy {}

impl Cluster {
    pub async fn connect(
        context: Option<&str>,
        namespace: Option<&str>,
        timeout: Duration,
    ) -> Result<Self> {
        let (context, mut config) = discover(context).await?;
        // A step or a log may be silent for hours, and every call has a time limit of its own.
        (config.read_timeout, config.default_retry) = (None, false);
        let namespace = namespace.map_or(config.default_namespace.clone(), String::from);
        let server = config.cluster_url.to_string();
        let unreachable = |cause: String| {
            ClusterError::Config(format!("the context {context}, at {server}: {cause}"))
        };
        let client = Client::try_from(config)
            .map_err(|error| unreachable(Fault::from(error).to_string()))?;
        let cluster = Self {
            client,
            context: context.clone(),
            namespace,
            version: String::new(),
            timeout,
            claim: Claim::for_a_new_run().into(),
            pods: Arc::default(),
        };
        let version = cluster.call("reach it", || cluster.client.apiserver_version()).await;
        Ok(Self {
            version: version.map_err(|error| unreachable(error.to_string()))?.git_version,
            ..cluster
        })
    }

    pub(super) fn api<K: Kind>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    /// A label's value is too short for the owner's names, so those are annotations.
    pub(super) fn metadata(&self, name: &str, keep: bool) -> Value {
        let owner: BTreeMap<_, _> = self.claim.labels(keep).into_iter().collect();
        json!({"name": name, "labels": {RUN: self.claim.id, POD_LABEL: name}, "annotations": owner})
    }

    /// A call that is safe to repeat.
    pub(super) async fn call<T, F: Into<Fault>, Call>(
        &self,
        verb: &'static str,
        call: impl FnMut() -> Call,
    ) -> Result<T>
    where
        Call: Future<Output = std::result::Result<T, F>>,
    {
        self.call_within(self.timeout, verb, call).await
    }

    pub(super) async fn call_within<T, F: Into<Fault>, Call>(
        &self,
        limit: Duration,
        verb: &'static str,
        call: impl FnMut() -> Call,
    ) -> Result<T>
    where
        Call: Future<Output = std::result::Result<T, F>>,
    {
        retry::with_retries(verb, limit, call)
            .await
            .map_err(|fault| ClusterError::Call { verb, fault })
    }

    /// It runs to its end even if the caller is dropped.
    pub(super) async fn create<K: Kind>(&self, verb: &'static str, object: Value) -> Result<()> {
        let object: K = serde_json::from_value(object).expect("we wrote it to fit its kind");
        let cluster = self.clone();
        let create = self.claim.shielded(async move {
            let (api, parameters) = (cluster.api::<K>(), PostParams::default());
            match cluster.call(verb, || api.create(&parameters, &object)).await {
                // The name is unique, so an earlier try worked and its reply was lost.
                Err(ClusterError::Call { fault: Fault::AlreadyExists(_), .. }) => Ok(()),
                other => other.map(drop),
            }
        });
        create.await
    }

    pub(super) fn pods_to_remove(&self) -> MutexGuard<'_, HashMap<String, bool>> {
        self.pods.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
