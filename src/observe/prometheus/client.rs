//! Sends one query to Prometheus, directly or through the cluster's API server.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Empty};
use hyper::header::AUTHORIZATION;
use hyper::{Request, StatusCode};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;
use serde::Deserialize;

use super::address::Headers;
use super::error::{PrometheusError, QueryFault};
use super::series::Series;
use crate::cluster::Cluster;
use crate::retry;

pub struct Prometheus {
    route: Route,
    /// The text that goes before `/api/v1/query`.
    base: String,
    headers: Headers,
    timeout: Duration,
    /// What the server has warned of, such as an answer that lacks one of its stores.
    pub(super) warnings: RefCell<BTreeSet<String>>,
}

enum Route {
    Direct(Box<Client<HttpsConnector<HttpConnector>, Empty<Bytes>>>),
    Through(Cluster),
}

#[derive(Deserialize)]
struct Answer {
    data: Data,
    #[serde(default)]
    warnings: Vec<String>,
}

#[derive(Deserialize)]
struct Data {
    result: Option<Vec<Series>>,
}

/// The body of an error response. Prometheus puts its explanation under `error`, and the API server
/// under `message`.
#[derive(Deserialize)]
struct Refusal {
    #[serde(alias = "message")]
    error: String,
}

impl Prometheus {
    pub fn at_url(
        url: String,
        headers: Headers,
        timeout: Duration,
    ) -> Result<Self, PrometheusError> {
        // TLS uses ring because kube brings it already, and a second provider would add a large C
        // library to the build.
        #[expect(deprecated, reason = "ring has no post-quantum key exchange")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls =
            ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        // Plain HTTP must also work on a machine that has no certificates.
        let tls = if url.to_lowercase().starts_with("https:") {
            tls.with_platform_verifier()?
        } else {
            tls.with_root_certificates(RootCertStore::empty())
        };
        let connector = HttpsConnectorBuilder::new().with_tls_config(tls.with_no_client_auth());
        let connector = connector.https_or_http().enable_http1().build();
        let route = Route::Direct(Box::new(Client::builder(TokioExecutor::new()).build(connector)));
        Ok(Self { route, base: url, headers, timeout, warnings: RefCell::default() })
    }

    pub fn through(
        cluster: Cluster,
        path: String,
        headers: Headers,
    ) -> Result<Self, PrometheusError> {
        if headers.0.contains_key(AUTHORIZATION) {
            return Err(PrometheusError::AuthorizationIsDropped);
        }
        let timeout = cluster.timeout;
        let route = Route::Through(cluster);
        Ok(Self { route, base: path, headers, timeout, warnings: RefCell::default() })
    }

    pub(super) async fn ask(
        &self,
        endpoint: &str,
        parameters: &[(&str, String)],
    ) -> Result<Vec<Series>, QueryFault> {
        let query = serde_urlencoded::to_string(parameters).expect("a query holds only text");
        tracing::debug!("{endpoint}: {parameters:?}");
        let url = format!("{}/api/v1/{endpoint}?{query}", self.base);
        retry::with_retries("query Prometheus", self.timeout, || self.ask_once(&url)).await
    }

    async fn ask_once(&self, url: &str) -> Result<Vec<Series>, QueryFault> {
        let mut request = Request::get(url).body(()).map_err(connection_fault)?;
        request.headers_mut().clone_from(&self.headers.0);
        let (status, body) = self.send(request).await?;
        if !status.is_success() {
            let text = match serde_json::from_slice::<Refusal>(&body) {
                Ok(refusal) => refusal.error,
                Err(_) => String::from_utf8_lossy(&body).into_owned(),
            };
            let mut message = format!("{:.400}", self.headers.hide_in(text.trim()));
            if status == StatusCode::FORBIDDEN && matches!(self.route, Route::Through(_)) {
                message += ". To reach a service takes the right to `get` `services/proxy`";
            }
            return Err(QueryFault::Status { status: status.as_u16(), message });
        }
        let answer: Answer = serde_json::from_slice(&body).map_err(|_| QueryFault::Unreadable)?;
        let warnings = answer.warnings.iter().map(|warning| self.headers.hide_in(warning));
        self.warnings.borrow_mut().extend(warnings);
        Ok(answer.data.result.unwrap_or_default())
    }

    async fn send(&self, request: Request<()>) -> Result<(StatusCode, Bytes), QueryFault> {
        match &self.route {
            Route::Through(cluster) => cluster.pass_on(request).await.map_err(connection_fault),
            Route::Direct(client) => {
                let response = client.request(request.map(|()| Empty::new())).await;
                let (head, body) = response.map_err(connection_fault)?.into_parts();
                Ok((head.status, body.collect().await.map_err(connection_fault)?.to_bytes()))
            }
        }
    }
}

/// Turns a failed request's error into its innermost cause, since the outer ones say no more than
/// that a request failed.
fn connection_fault(error: impl Error) -> QueryFault {
    let causes = std::iter::successors(Some(&error as &dyn Error), |cause| (*cause).source());
    QueryFault::Connection(causes.last().map(ToString::to_string).unwrap_or_default())
}
