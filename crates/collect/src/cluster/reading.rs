//! Reads through the API server: lists, one page at a time and no faster than it allows, and the
//! Services behind its proxy.

use std::collections::HashSet;
use std::time::Duration;

use bytes::Bytes;
use hyper::{Request, Response, StatusCode};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ListMeta, ObjectMeta, Status};
use kube::Resource;
use kube::client::Body;
use kube::core::PartialObjectMeta;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Cluster, ClusterError, ClusterFault, Result};
use crate::retry::retry_after;

/// The number of objects to ask for in each page of a list. kubectl uses the same.
const PAGE_LENGTH: &str = "500";
const MOST_RESTARTS: u32 = 3;

/// Which objects of a kind to list. With no field set, it is all of them in every namespace.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub namespace: Option<String>,
    pub labels: Option<String>,
    pub fields: Option<String>,
}

#[derive(Deserialize)]
struct Page<Kind> {
    #[serde(default)]
    metadata: ListMeta,
    items: Option<Vec<Kind>>,
}

impl Cluster {
    /// Hands each selected object to `take`, once. Only one page of them is in memory at a time.
    pub async fn list<Kind: Resource<DynamicType = ()> + DeserializeOwned>(
        &self,
        purpose: &'static str,
        selection: &Selection,
        mut take: impl FnMut(Kind),
    ) -> Result<()> {
        let namespace = selection.namespace.as_deref().map(path_segment).transpose()?;
        let path = Kind::url_path(&(), namespace);
        let mut next_page = None;
        let mut taken = HashSet::new();
        let mut restarts = 0;
        loop {
            let query = [
                ("limit", Some(PAGE_LENGTH)),
                ("labelSelector", selection.labels.as_deref()),
                ("fieldSelector", selection.fields.as_deref()),
                ("continue", next_page.as_deref()),
            ];
            let query = serde_urlencoded::to_string(query).expect("a query holds only text");
            let page: Page<Kind> = match self.get_json(purpose, &format!("{path}?{query}")).await {
                // The token of a page expires after some minutes, and the list must then start
                // again.
                Err(error) if error.status() == Some(410) && restarts < MOST_RESTARTS => {
                    (next_page, restarts) = (None, restarts + 1);
                    continue;
                }
                page => page?,
            };
            for object in page.items.into_iter().flatten() {
                let ObjectMeta { namespace, name, uid, .. } = object.meta();
                let is_new = taken.insert((namespace.clone(), name.clone(), uid.clone()));
                if is_new || restarts == 0 {
                    take(object);
                }
            }
            next_page = page.metadata.continue_.filter(|token| !token.is_empty());
            if next_page.is_none() {
                return Ok(());
            }
        }
    }

    /// Does as [`Self::list`] does, and reads nothing of an object but its metadata.
    pub async fn list_only_metadata<Kind: Resource<DynamicType = ()> + DeserializeOwned>(
        &self,
        purpose: &'static str,
        selection: &Selection,
        mut take: impl FnMut(ObjectMeta),
    ) -> Result<()> {
        self.list(purpose, selection, |object: PartialObjectMeta<Kind>| take(object.metadata)).await
    }

    async fn get_json<T: DeserializeOwned>(&self, purpose: &'static str, path: &str) -> Result<T> {
        self.call(purpose, || self.get_json_once(path)).await
    }

    pub(super) async fn get_json_once<T: DeserializeOwned>(
        &self,
        path: &str,
    ) -> std::result::Result<T, ClusterFault> {
        let request = Request::get(path).body(Body::empty());
        let request = request.map_err(|error| ClusterFault::BadRequest(error.to_string()))?;
        let (head, body) = self.client.send(request).await?.into_parts();
        let body = body.collect_bytes().await?;
        if head.status.is_success() {
            let unreadable =
                |error| ClusterFault::Connection(format!("the answer cannot be read: {error}"));
            return serde_json::from_slice(&body).map_err(unreadable);
        }
        let is_throttled = head.status == StatusCode::TOO_MANY_REQUESTS;
        if let Some(pause) =
            retry_after(&head.headers).or(is_throttled.then_some(Duration::from_secs(1)))
        {
            return Err(ClusterFault::Throttled { status: head.status.as_u16(), pause });
        }
        // The API server's own errors are Status objects. An error that it only proxies may be any
        // text.
        let explained =
            serde_json::from_slice(&body).ok().and_then(|status: Status| status.message);
        let message =
            explained.unwrap_or_else(|| format!("{:.400}", String::from_utf8_lossy(&body).trim()));
        Err(ClusterFault::Status { status: head.status.as_u16(), message })
    }
}

/// Refuses a name that would not stay one part of a URL's path. No object can have such a name.
pub fn path_segment(name: &str) -> Result<&str> {
    let fits = |c: char| c.is_ascii_alphanumeric() || "-._:".contains(c);
    if name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.chars().all(fits) {
        Ok(name)
    } else {
        Err(ClusterError::NotAName(name.to_owned()))
    }
}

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
