//! Sends one query to Prometheus, directly or through the cluster's API server.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use hyper::header::{AUTHORIZATION, LOCATION};
use hyper::{HeaderMap, Request, StatusCode};
use reqwest::redirect::{Attempt, Policy};
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;
use serde::Deserialize;

use super::address::Headers;
use super::error::{PrometheusError, QueryFault};
use super::series::Series;
use crate::cluster::Cluster;
use crate::retry;

const MOST_REDIRECTS: usize = 10;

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
    Direct(reqwest::Client),
    Through(Cluster),
}

#[derive(Deserialize)]
struct Answer {
    data: Data,
    #[serde(default)]
    warnings: Vec<String>,
    /// VictoriaMetrics sets this if one of its stores did not answer.
    #[serde(default, rename = "isPartial")]
    is_partial: bool,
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
        let tls = match tls.clone().with_platform_verifier() {
            Err(_) if url.to_lowercase().starts_with("http:") => {
                tls.with_root_certificates(RootCertStore::empty())
            }
            verifying => verifying?,
        };
        let client = reqwest::Client::builder()
            .use_preconfigured_tls(tls.with_no_client_auth())
            .redirect(Policy::custom(follow_within_one_origin))
            .referer(false);
        let route = Route::Direct(client.build().map_err(connection_fault)?);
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

    pub(super) fn cluster(&self) -> Option<&Cluster> {
        if let Route::Through(cluster) = &self.route { Some(cluster) } else { None }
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
        let (status, headers, body) = self.send(url).await?;
        if !status.is_success() {
            let text = match serde_json::from_slice::<Refusal>(&body) {
                Ok(refusal) => refusal.error,
                Err(_) => String::from_utf8_lossy(&body).into_owned(),
            };
            let mut message = format!("{:.400}", self.headers.hide_in(text.trim()));
            if status == StatusCode::FORBIDDEN && matches!(self.route, Route::Through(_)) {
                message += ". To reach a service takes the right to `get` `services/proxy`";
            }
            return Err(QueryFault::Status {
                status: status.as_u16(),
                message,
                pause: retry::retry_after(&headers),
            });
        }
        let answer: Answer = serde_json::from_slice(&body).map_err(|_| QueryFault::Unreadable)?;
        let warnings = answer.warnings.iter().map(|warning| self.headers.hide_in(warning));
        let partial = answer.is_partial.then(|| "the answer is partial".to_owned());
        self.warnings.borrow_mut().extend(warnings.chain(partial));
        Ok(answer.data.result.unwrap_or_default())
    }

    async fn send(&self, url: &str) -> Result<(StatusCode, HeaderMap, Bytes), QueryFault> {
        match &self.route {
            Route::Through(cluster) => {
                let mut request = Request::get(url).body(()).map_err(connection_fault)?;
                request.headers_mut().clone_from(&self.headers.0);
                let (head, body) =
                    cluster.pass_on(request).await.map_err(connection_fault)?.into_parts();
                Ok((head.status, head.headers, body))
            }
            Route::Direct(client) => {
                let request = client.get(url).headers(self.headers.0.clone());
                let mut response = request.send().await.map_err(connection_fault)?;
                for _ in 0..MOST_REDIRECTS {
                    let location = response
                        .headers()
                        .get(LOCATION)
                        .filter(|_| response.status().is_redirection());
                    let Some(next) =
                        location.and_then(|to| response.url().join(to.to_str().ok()?).ok())
                    else {
                        break;
                    };
                    response = client.get(next).send().await.map_err(connection_fault)?;
                }
                let (status, headers) = (response.status(), response.headers().clone());
                Ok((status, headers, response.bytes().await.map_err(connection_fault)?))
            }
        }
    }
}

/// reqwest takes only the standard headers off a request to another host, and ours may have any name.
/// So such a redirect comes back to `send`, which follows it with none.
fn follow_within_one_origin(attempt: Attempt) -> reqwest::redirect::Action {
    let is_elsewhere = attempt.previous().iter().any(|url| url.origin() != attempt.url().origin());
    if is_elsewhere {
        attempt.stop()
    } else if attempt.previous().len() > MOST_REDIRECTS {
        attempt.error("too many redirects")
    } else {
        attempt.follow()
    }
}

/// Turns a failed request's error into its innermost cause, since the outer ones say no more than
/// that a request failed.
fn connection_fault(error: impl Error) -> QueryFault {
    let causes = std::iter::successors(Some(&error as &dyn Error), |cause| (*cause).source());
    QueryFault::Connection(causes.last().map(ToString::to_string).unwrap_or_default())
}
