//! Where Prometheus is, and the headers that it wants.

use std::str::FromStr;

use hyper::header::{HeaderName, HeaderValue};
use hyper::{HeaderMap, Uri};

use super::error::PrometheusError;
use crate::cluster::service_proxy_path;

/// Where Prometheus is. Each variant holds the text that goes before `/api/v1/query`.
#[derive(Debug, PartialEq)]
pub enum Address {
    Url(String),
    /// A path on the cluster's API server.
    Service(String),
}

impl FromStr for Address {
    type Err = PrometheusError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim_end_matches('/');
        let Some(in_cluster) = text.strip_prefix("svc/") else {
            let url: Uri = text.parse().map_err(|_| PrometheusError::BadAddress)?;
            let is_http = matches!(url.scheme_str(), Some("http" | "https"));
            let has_password = url.authority().is_some_and(|host| host.as_str().contains('@'));
            if !is_http || has_password || text.contains(['?', '#']) {
                return Err(PrometheusError::BadAddress);
            }
            return Ok(Self::Url(text.to_owned()));
        };
        let mut parts = in_cluster.splitn(3, '/');
        let namespace = parts.next().unwrap_or_default();
        let service = parts.next().ok_or(PrometheusError::BadAddress)?;
        // Mimir, and a Prometheus with a route prefix, serve the API under a path.
        let prefix = parts.next().map(|path| format!("/{path}")).unwrap_or_default();
        if !service.contains(':') || prefix.contains(['?', '#']) || prefix.contains("..") {
            return Err(PrometheusError::BadAddress);
        }
        Ok(Self::Service(service_proxy_path(namespace, service)? + &prefix))
    }
}

/// Headers that may hold secrets. The type has no `Debug`, so that they cannot be logged by a slip.
pub struct Headers(pub(super) HeaderMap);

impl Headers {
    /// Reads each line of each of `texts` as one header.
    pub fn parse(texts: &[String]) -> Result<Self, PrometheusError> {
        let mut headers = HeaderMap::new();
        let lines = texts.iter().flat_map(|text| text.lines());
        for line in lines.filter(|line| !line.trim().is_empty()) {
            let (name, value) = line.split_once(':').ok_or(PrometheusError::BadHeader)?;
            let name: HeaderName = name.trim().parse().map_err(|_| PrometheusError::BadHeader)?;
            let mut value: HeaderValue =
                value.trim().parse().map_err(|_| PrometheusError::BadHeader)?;
            value.set_sensitive(true);
            headers.append(name, value);
        }
        Ok(Self(headers))
    }

    /// Takes the headers' values out of a server's words, since a server may quote what it refuses.
    pub(super) fn hide_in(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for value in self.0.values() {
            // The secret comes last, after any scheme such as `Bearer`.
            let value = String::from_utf8_lossy(value.as_bytes());
            if let Some(secret) = value.split_whitespace().next_back() {
                text = text.replace(&*value, "***").replace(secret, "***");
            }
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_a_plain_url_or_a_service() {
        let path = "/api/v1/namespaces/mon/services/prom:9090/proxy/prefix";
        assert_eq!("svc/mon/prom:9090/prefix/".parse().ok(), Some(Address::Service(path.into())));
        assert_eq!("https://p/x/".parse().ok(), Some(Address::Url("https://p/x".into())));
        for bad in ["p:9090", "http://u:pw@p", "http://p?a=b", "svc/prom:1", "svc/mon/p:1/../x"] {
            assert!(bad.parse::<Address>().is_err(), "{bad}");
        }
    }
}
