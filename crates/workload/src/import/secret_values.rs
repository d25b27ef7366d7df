//! Chooses what the workload holds in place of each value of a Secret.
//!
//! A value, or a part of a URL, is kept only if the input also spells it out outside any Secret.

use std::collections::HashSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use model::secrets::{hide_secrets, hide_secrets_in_words, is_secret_name};
use serde_json::Value;

use super::draft::append;
use super::fields::{Fields, scalar};
use super::made_up::{MadeUp, percent_decoded, split_scheme, words_in};
use crate::escape;

const LOOPBACK_HOSTS: [&str; 4] = ["localhost", "127.0.0.1", "0.0.0.0", "[::1]"];

#[derive(Default)]
pub struct SecretValues {
    /// The values and words that ConfigMaps, Services and containers spell out, other than those
    /// that a name marks as secret.
    public_words: HashSet<String>,
    services: HashSet<String>,
    stateful_sets: HashSet<String>,
    namespaces: HashSet<String>,
    pub made_up: MadeUp,
}

/// The text that the workload holds in place of one value of a Secret.
pub struct Replacement {
    pub template: String,
    /// What the value has that a made-up one cannot imitate.
    pub loss: Option<Loss>,
}

pub enum Loss {
    /// One word replaces a longer text, such as a configuration file.
    Text,
    UrlParameters,
}

impl SecretValues {
    pub fn new(objects: &[&Value], pod_specs: &[&Value]) -> Self {
        let mut values = Self { namespaces: ["default".to_owned()].into(), ..Self::default() };
        for object in objects {
            let name = scalar(&object["metadata"]["name"]);
            match object["kind"].as_str() {
                Some("Secret") => continue,
                Some("ConfigMap") => {
                    for (key, value) in object["data"].as_object().into_iter().flatten() {
                        values.add_setting(key, value);
                    }
                }
                Some("Service") => {
                    values.services.extend(name);
                    values.add_ports(&object["spec"]);
                }
                Some("StatefulSet") => values.stateful_sets.extend(name),
                _ => {}
            }
            values.namespaces.extend(scalar(&object["metadata"]["namespace"]));
        }
        let lists =
            pod_specs.iter().flat_map(|spec| [&spec["containers"], &spec["initContainers"]]);
        for container in lists.filter_map(Value::as_array).flatten() {
            let words = ["command", "args"].map(|key| container.words(key).ok().flatten());
            let words: Vec<_> = words.into_iter().flatten().flatten().collect();
            hide_secrets_in_words(&words).into_iter().for_each(|word| values.add_text(word));
            for variable in container["env"].as_array().into_iter().flatten() {
                let name = variable["name"].as_str().unwrap_or_default();
                values.add_setting(name, &variable["value"]);
            }
            values.add_ports(container);
        }
        values
    }

    fn add_setting(&mut self, name: &str, value: &Value) {
        if let Some(text) = scalar(value).filter(|_| !is_secret_name(name)) {
            self.add_text(hide_secrets(&text));
        }
    }

    fn add_text(&mut self, text: String) {
        self.public_words.extend(words_in(&text).map(String::from));
        self.public_words.insert(text);
    }

    fn add_ports(&mut self, owner: &Value) {
        for port in owner["ports"].as_array().into_iter().flatten() {
            let numbers = ["port", "targetPort", "containerPort"].map(|key| port[key].as_u64());
            self.public_words.extend(numbers.iter().flatten().map(u64::to_string));
        }
    }

    /// Returns the text that replaces the value of `key` in the Secret `name`. `object` is that
    /// Secret, if the input holds it.
    pub fn replacement(&mut self, name: &str, key: &str, object: Option<&Value>) -> Replacement {
        let name = format!("{name}_{key}");
        let Some(value) = object.and_then(|object| value_of(object, key)) else {
            return Replacement { template: self.made_up.hide_absent(&name), loss: None };
        };
        let value = if self.is_public(&value) { &value } else { value.trim() };
        let is_text = !self.is_public(value) && value.contains(char::is_whitespace);
        if !is_text && let Some(replacement) = self.local_url(&name, value) {
            return replacement;
        }
        Replacement { template: self.part(&name, value), loss: is_text.then_some(Loss::Text) }
    }

    fn is_public(&self, value: &str) -> bool {
        let is_local_address = value.rsplit_once(':').is_some_and(|(host, port)| {
            let is_known = LOOPBACK_HOSTS.contains(&host) || self.public_words.contains(port);
            self.is_local(host) && port.parse::<u16>().is_ok() && is_known
        });
        value.is_empty()
            || self.public_words.contains(value)
            || self.is_local(value)
            || is_local_address
    }

    /// Says whether `host` is localhost, or one of the names that DNS gives to a Service of the input
    /// or to a StatefulSet's pod behind it.
    fn is_local(&self, host: &str) -> bool {
        let is_pod = |label: &str| {
            let parts = label.rsplit_once('-');
            parts
                .is_some_and(|(set, n)| self.stateful_sets.contains(set) && n.parse::<u8>().is_ok())
        };
        let short = host.strip_suffix(".svc.cluster.local").or(host.strip_suffix(".svc"));
        let short = short.unwrap_or(host);
        let service = short.split_once('.').filter(|(pod, _)| is_pod(pod)).map_or(short, |it| it.1);
        let (name, namespace) = service.split_once('.').unwrap_or((service, "default"));
        LOOPBACK_HOSTS.contains(&host)
            || (self.services.contains(name) && self.namespaces.contains(namespace))
    }

    /// Replaces a URL of a local host part by part. Returns `None` for any other value. No other
    /// host can be reached while measuring, so its URL is replaced whole.
    fn local_url(&mut self, name: &str, url: &str) -> Option<Replacement> {
        let (scheme, address) = split_scheme(url).filter(|_| !self.is_public(url))?;
        let (address, query) = address.split_once(['?', ';']).unwrap_or((address, ""));
        let (authority, path) = address.split_at(address.find('/').unwrap_or(address.len()));
        let (login, server) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (host, port) =
            server.rsplit_once(':').filter(|_| !server.ends_with(']')).unwrap_or((server, ""));
        // A later `@` means that the password has an unescaped `/`, and that `host` is part of it.
        if path.contains('@') || query.contains('@') || !self.is_local(host) {
            return None;
        }
        let mut template = format!("{scheme}://");
        if !login.is_empty() {
            let (user, password) = login.split_once(':').unwrap_or((login, ""));
            template += &self.url_part(&format!("{name}_user"), user);
            if login.contains(':') {
                template += &format!(":{}", self.url_part(&format!("{name}_password"), password));
            }
            template.push('@');
        }
        if self.is_public(server) {
            template += server;
        } else {
            template += &format!("{host}:{}", self.url_part(&format!("{name}_port"), port));
        }
        for segment in path.split('/').skip(1) {
            // Redis numbers its few databases, and would refuse any other made-up name.
            let is_index = segment.parse::<u8>().is_ok() && !self.is_public(segment);
            let name = format!("{name}_path");
            template.push('/');
            template += &if is_index { "0".to_owned() } else { self.url_part(&name, segment) };
        }
        // A parameter with a made-up name would be refused, so it is left out.
        let mut loss = None;
        let mut separator = if url.contains('?') { '?' } else { ';' };
        for setting in query.split(['&', ';']).filter(|setting| !setting.is_empty()) {
            match setting.split_once('=').filter(|(parameter, _)| self.is_public(parameter)) {
                Some((parameter, value)) => {
                    template += &escape(&format!("{separator}{parameter}="));
                    append(&mut template, &self.url_part(&format!("{name}_{parameter}"), value));
                    separator = if separator == ';' { ';' } else { '&' };
                }
                None => loss = Some(Loss::UrlParameters),
            }
        }
        Some(Replacement { template, loss })
    }

    fn url_part(&mut self, name: &str, part: &str) -> String {
        let meant = percent_decoded(part);
        if self.is_public(&meant) { escape(part) } else { self.made_up.hide(name, &meant) }
    }

    fn part(&mut self, name: &str, value: &str) -> String {
        if self.is_public(value) { escape(value) } else { self.made_up.hide(name, value) }
    }
}

/// Returns the value of `key` in a Secret, if it has one that is text.
fn value_of(secret: &Value, key: &str) -> Option<String> {
    scalar(&secret["stringData"][key]).or_else(|| decoded_text(&secret["data"][key]))
}

fn decoded_text(base64: &Value) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(base64.as_str()?).ok()?).ok()
}
