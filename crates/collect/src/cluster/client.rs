//! A connection to a cluster, and the calls that are alike for every kind of object.

use std::collections::BTreeMap;
use std::env;
use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::time::Duration;

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use kube::api::{DeleteParams, ListParams, PostParams};
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::core::{Selector, SelectorExt};
use kube::{Api, Client, Config, Resource};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{ClusterError, ClusterFault, Result};
use crate::retry;

/// A connection, with the namespace that its calls go to. It is cheap to clone.
#[derive(Clone)]
pub struct Cluster {
    pub(super) client: Client,
    pub context: String,
    pub namespace: String,
    /// The API server's version.
    pub version: String,
    /// How long the API server may take to answer one request. Streams and uploads get longer.
    pub timeout: Duration,
}

/// A built-in kind of object that lives in a namespace.
pub trait NamespacedKind:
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

impl<Kind> NamespacedKind for Kind where
    Kind: Resource<Scope = NamespaceResourceScope, DynamicType = ()>
        + Clone
        + Debug
        + Serialize
        + DeserializeOwned
        + Send
        + Sync
        + 'static
{
}

impl Cluster {
    /// Finds the cluster and the namespace as kubectl does, and makes sure that it answers.
    pub async fn connect(
        context: Option<&str>,
        namespace: Option<&str>,
        timeout: Duration,
    ) -> Result<Self> {
        let (context, mut config) = discover(context).await?;
        // kube's own read timeout and retries are turned off. A step or a log may be silent for
        // hours, and we give every call its own limit and retries.
        config.read_timeout = None;
        config.default_retry = false;
        let namespace = namespace.map_or(config.default_namespace.clone(), String::from);
        let server = config.cluster_url.to_string();
        let provider =
            config.auth_info.auth_provider.as_ref().map(|provider| provider.name.clone());
        let unreachable = |mut cause: String| {
            // A renewal may use up the refresh token, and only kubectl writes the new one back.
            if provider.as_deref() == Some("oidc")
                && (cause.contains("401") || cause.contains("oidc"))
            {
                cause += ". layersize does not renew the id-token of an oidc auth-provider: any \
                    kubectl command does, or use a credential plugin such as kubelogin";
            }
            ClusterError::Config(format!("the context {context}, at {server}: {cause}"))
        };
        let client = Client::try_from(config)
            .map_err(|error| unreachable(ClusterFault::from(error).to_string()))?;
        let cluster =
            Self { client, context: context.clone(), namespace, version: String::new(), timeout };
        let about = cluster.call("reach it", || cluster.client.apiserver_version()).await;
        let version = about.map_err(|error| unreachable(error.to_string()))?.git_version;
        Ok(Self { version, ..cluster })
    }

    pub(super) fn api<Kind: NamespacedKind>(&self) -> Api<Kind> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    /// Makes a call that is safe to repeat, and repeats it after a fault that may pass.
    ///
    /// `purpose` completes "cannot ..." in the error.
    pub async fn call<T, Fault: Into<ClusterFault>, Call>(
        &self,
        purpose: &'static str,
        call: impl FnMut() -> Call,
    ) -> Result<T>
    where
        Call: Future<Output = std::result::Result<T, Fault>>,
    {
        self.call_within(self.timeout, purpose, call).await
    }

    /// Does as [`Self::call`] does, with another time limit for each try.
    pub async fn call_within<T, Fault: Into<ClusterFault>, Call>(
        &self,
        limit: Duration,
        purpose: &'static str,
        call: impl FnMut() -> Call,
    ) -> Result<T>
    where
        Call: Future<Output = std::result::Result<T, Fault>>,
    {
        let outcome = retry::with_retries(purpose, limit, call).await;
        outcome.map_err(|fault| ClusterError::Call { purpose, fault })
    }

    /// Creates an object whose name no one else would choose.
    pub async fn create<Kind: NamespacedKind>(
        &self,
        purpose: &'static str,
        object: &Kind,
    ) -> Result<()> {
        let api = self.api::<Kind>();
        let parameters = PostParams::default();
        match self.call(purpose, || api.create(&parameters, object)).await {
            // The name is unique, so an earlier try worked and its reply was lost.
            Err(ClusterError::Call { fault: ClusterFault::AlreadyExists(_), .. }) => Ok(()),
            other => other.map(drop),
        }
    }

    /// Asks whether the cluster would admit an object, and creates nothing.
    pub async fn rehearse<Kind: NamespacedKind>(
        &self,
        purpose: &'static str,
        object: &Kind,
    ) -> Result<()> {
        let api = self.api::<Kind>();
        let parameters = PostParams { dry_run: true, ..Default::default() };
        self.call(purpose, || api.create(&parameters, object)).await.map(drop)
    }

    /// Deletes an object and what it owns. It is no error if the object is gone already.
    pub async fn delete<Kind: NamespacedKind>(
        &self,
        purpose: &'static str,
        name: &str,
        grace_period_seconds: Option<u32>,
    ) -> Result<()> {
        let api = self.api::<Kind>();
        let parameters = DeleteParams { grace_period_seconds, ..DeleteParams::background() };
        match self.call(purpose, || api.delete(name, &parameters)).await {
            Err(error) if error.status() == Some(404) => Ok(()),
            other => other.map(drop),
        }
    }

    pub async fn exists<Kind: NamespacedKind>(
        &self,
        purpose: &'static str,
        name: &str,
    ) -> Result<bool> {
        let api = self.api::<Kind>();
        Ok(self.call(purpose, || api.get_metadata_opt(name)).await?.is_some())
    }

    /// Lists the metadata of the objects that a label `selector` matches.
    pub async fn list_metadata<Kind: NamespacedKind>(
        &self,
        purpose: &'static str,
        selector: &str,
    ) -> Result<Vec<ObjectMeta>> {
        let api = self.api::<Kind>();
        let parameters = ListParams::default().labels(selector);
        let listed = self.call(purpose, || api.list_metadata(&parameters)).await?;
        Ok(listed.into_iter().map(|object| object.metadata).collect())
    }
}

/// Says whether `selector` matches an object with these `labels`. One that is left out or cannot be
/// read counts as matching all.
pub fn selects(selector: Option<LabelSelector>, labels: &BTreeMap<String, String>) -> bool {
    Selector::try_from(selector.unwrap_or_default()).ok().is_none_or(|found| found.matches(labels))
}

/// Never settles for another cluster than kubectl would use. Returns the name of the context that
/// was chosen, and the settings for connecting to it.
pub async fn discover(context: Option<&str>) -> Result<(String, Config)> {
    let paths = kubeconfig_paths();
    let Some(file) = read_and_merge(&paths)? else {
        if context.is_none()
            && let Ok(config) = Config::incluster()
        {
            return Ok(("in-cluster".to_owned(), config));
        }
        let looked_for: Vec<_> = paths.iter().map(|path| path.display().to_string()).collect();
        let message = format!("there is no {}: set KUBECONFIG", looked_for.join(" or "));
        return Err(ClusterError::Config(message));
    };
    let name = context.map(String::from).or(file.current_context.clone()).unwrap_or_default();
    let known: Vec<_> = file.contexts.iter().map(|context| context.name.as_str()).collect();
    if !known.contains(&name.as_str()) {
        let known = known.join(", ");
        return Err(ClusterError::Config(format!(
            "there is no context `{name}`: give --context one of: {known}"
        )));
    }
    let options = KubeConfigOptions { context: Some(name.clone()), ..Default::default() };
    let config = Config::from_custom_kubeconfig(file, &options).await;
    Ok((name, config.map_err(|error| ClusterError::Config(error.to_string()))?))
}

fn kubeconfig_paths() -> Vec<PathBuf> {
    match env::var_os("KUBECONFIG") {
        Some(paths) if !paths.is_empty() => env::split_paths(&paths).collect(),
        _ => vec![env::home_dir().unwrap_or_default().join(".kube/config")],
    }
}

/// Reads and merges the kubeconfig files at `paths`. Returns `None` if none of them exists.
fn read_and_merge(paths: &[PathBuf]) -> Result<Option<Kubeconfig>> {
    let mut merged: Option<Kubeconfig> = None;
    for path in paths.iter().filter(|path| path.exists()) {
        let with_this_file = Kubeconfig::read_from(path).and_then(|next| match merged.take() {
            Some(earlier) => earlier.merge(next),
            None => Ok(next),
        });
        merged = Some(with_this_file.map_err(|error| unreadable(path, &error))?);
    }
    Ok(merged)
}

fn unreadable(path: &Path, error: &KubeconfigError) -> ClusterError {
    let cause = match error {
        // The parser's own message is not passed on: it shows the lines around the mistake, and so
        // perhaps a token.
        KubeconfigError::Parse(_) => "it is not a valid kubeconfig".to_owned(),
        other => other.to_string(),
    };
    ClusterError::Config(format!("{}: {cause}", path.display()))
}
