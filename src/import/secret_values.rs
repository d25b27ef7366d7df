//! Chooses what the generated workload file holds in place of each value of a Secret.
//!
//! A password is never copied out of a Secret. But an application and its database must still agree
//! on it, and on the user and the host that the same Secret often holds.

use std::collections::{HashMap, HashSet};

use indexmap::IndexSet;
use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::Value;

use super::fields::scalar;
use super::outline::{MADE_UP_SECRET, Variable, unique};
use super::secrets::is_secret_name;
use super::template::{append, placeholder};
use crate::workload::escape;

/// The characters that end a word in a URL, a command line or a configuration file.
const WORD_ENDS: [char; 13] = [' ', '\t', '\r', '\n', '"', '\'', '=', ':', '@', ',', ';', '/', '&'];

#[derive(Default)]
pub struct SecretValues {
    /// The words that ConfigMaps and containers already state in plain text. A Secret's value that
    /// equals one is copied, since it is no secret and a made-up value would disagree with it.
    public_words: HashSet<String>,
    /// The hosts that are reachable while the pods are measured: localhost and the imported
    /// Services.
    local_hosts: HashSet<String>,
    /// The name of the workload variable that replaces each secret value. Equal values share one
    /// variable, so that they stay equal when the user sets it.
    variables: HashMap<Hidden, String>,
    declared: IndexSet<String>,
    names_taken: HashSet<String>,
}

/// The secret that a workload variable replaces: its value if that is known, and otherwise the
/// Secret and the key that hold it.
#[derive(PartialEq, Eq, Hash)]
enum Hidden {
    Known(String),
    Unknown { secret: String, key: String },
}

/// The text that the workload file holds in place of one value of a Secret.
pub struct StandIn {
    pub template: String,
    /// Whether one made-up word replaces a longer text, such as a configuration file.
    pub loses_text: bool,
}

impl SecretValues {
    pub fn new(objects: &[&Value], pod_specs: &[&Value]) -> Self {
        let mut values = Self::default();
        values.local_hosts.extend(["localhost", "127"].map(String::from));
        for object in objects {
            if object["kind"] == "ConfigMap" {
                values.add_public_words(&object["data"]);
            } else if object["kind"] == "Service" {
                values.local_hosts.extend(scalar(&object["metadata"]["name"]));
            }
        }
        let lists =
            pod_specs.iter().flat_map(|spec| [&spec["containers"], &spec["initContainers"]]);
        for container in lists.filter_map(Value::as_array).flatten() {
            values.add_public_words(&container["command"]);
            values.add_public_words(&container["args"]);
            for variable in container["env"].as_array().into_iter().flatten() {
                values.add_public_words(&variable["value"]);
            }
        }
        for secret in objects.iter().filter(|object| object["kind"] == "Secret") {
            values.add_words_of_local_urls(secret);
        }
        values
    }

    /// Marks as public the user, host and database in each of the Secret's URLs that point at an
    /// imported Service or localhost. They are copied with that URL, so a key that holds one of
    /// them alone must be copied too, to agree with it.
    fn add_words_of_local_urls(&mut self, secret: &Value) {
        let mut scratch = Self { local_hosts: self.local_hosts.clone(), ..Self::default() };
        let maps =
            [&secret["data"], &secret["stringData"]].into_iter().filter_map(Value::as_object);
        for value in maps.flat_map(|map| map.keys()).filter_map(|key| value_of(secret, key)) {
            if is_one_word(&value)
                && let Some(template) = scratch.local_url(&value, "", "")
            {
                self.public_words.extend(
                    template.split(WORD_ENDS).chain(template.split(['/', '?'])).map(String::from),
                );
            }
        }
    }

    fn add_public_words(&mut self, value: &Value) {
        match value {
            Value::String(text) => {
                self.public_words.insert(text.clone());
                self.public_words.extend(text.split(WORD_ENDS).map(String::from));
            }
            Value::Array(items) => items.iter().for_each(|item| self.add_public_words(item)),
            Value::Object(map) => map.values().for_each(|item| self.add_public_words(item)),
            _ => {}
        }
    }

    /// Returns the text that replaces the value of `key` in the Secret `name`. `object` is that
    /// Secret, if the imported file holds it.
    pub fn stand_in(&mut self, name: &str, key: &str, object: Option<&Value>) -> StandIn {
        let Some(value) = object.and_then(|object| value_of(object, key)) else {
            let hidden = Hidden::Unknown { secret: name.to_owned(), key: key.to_owned() };
            return StandIn { template: self.variable(hidden, name, key), loses_text: false };
        };
        let is_one_word = is_one_word(&value);
        // A harmless-looking key is no reason to copy its value: a key named `database` may hold
        // the database's password. Only a port number is trusted by its key.
        let is_port = key.to_lowercase().ends_with("port") && value.parse::<u16>().is_ok();
        if is_port || self.is_public(&value) {
            return StandIn { template: escape(&value), loses_text: false };
        }
        if is_one_word && let Some(template) = self.local_url(&value, name, key) {
            return StandIn { template, loses_text: false };
        }
        let template = self.variable(Hidden::Known(value), name, key);
        StandIn { template, loses_text: !is_one_word }
    }

    fn is_public(&self, value: &str) -> bool {
        value.is_empty() || self.public_words.contains(value) || self.local_hosts.contains(value)
    }

    /// Rewrites a URL that points at an imported Service or localhost, with `{{placeholders}}` for
    /// its password and for any secret in its query. Returns `None` for any other host, whose URL
    /// may be a secret as a whole, as a webhook's is.
    fn local_url(&mut self, url: &str, name: &str, key: &str) -> Option<String> {
        let (scheme, after_scheme) = url.split_once("://")?;
        let authority = after_scheme.split(['/', '?']).next()?;
        let (login, host) = authority.rsplit_once('@').unwrap_or(("", authority));
        let is_scheme = scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.:".contains(c));
        let after_authority = &after_scheme[authority.len()..];
        // A later `@` means that the password has an unescaped `/`, and that `host` is part of it.
        if !is_scheme
            || after_authority.contains('@')
            || !self.local_hosts.contains(host.split(['.', ':']).next()?)
        {
            return None;
        }
        let mut template = format!("{scheme}://");
        if let Some((user, password)) = login.split_once(':') {
            template += &escape(&format!("{user}:"));
            append(&mut template, &self.hide(password, name, &format!("{key}_password")));
            template.push('@');
        } else if !login.is_empty() {
            template += &escape(&format!("{login}@"));
        }
        template += &escape(host);
        for part in after_authority.split_inclusive(['?', '&', ';']) {
            let setting = part.trim_end_matches(['?', '&', ';']);
            match setting.split_once('=') {
                Some((parameter, value)) if is_secret_name(parameter) => {
                    let value = self.hide(value, name, &format!("{key}_{parameter}"));
                    template += &format!("{}={value}{}", escape(parameter), &part[setting.len()..]);
                }
                _ => template += &escape(part),
            }
        }
        Some(template)
    }

    /// Returns the `{{placeholder}}` that replaces a password inside a longer value, or the
    /// password itself if the manifests state it in plain text anyway.
    fn hide(&mut self, password: &str, name: &str, key: &str) -> String {
        if self.is_public(password) {
            return escape(password);
        }
        self.variable(Hidden::Known(password.to_owned()), name, key)
    }

    /// Returns the placeholder of the variable for `hidden`. A new variable is named after the
    /// Secret `name` and its `key`.
    fn variable(&mut self, hidden: Hidden, name: &str, key: &str) -> String {
        let variable = self.variables.entry(hidden).or_insert_with(|| {
            let words = format!("secret_{name}_{key}").to_ascii_lowercase();
            let words = words.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            unique(&mut self.names_taken, &words, '_')
        });
        self.declared.insert(variable.clone());
        placeholder(variable)
    }

    pub fn into_variables(self) -> impl Iterator<Item = Variable> {
        self.declared.into_iter().map(|name| Variable {
            env: format!("LAYERSIZE_{}", name.to_uppercase()),
            name,
            default: Some(MADE_UP_SECRET.to_owned()),
            is_secret: true,
        })
    }
}

fn is_one_word(value: &str) -> bool {
    !value.trim().contains(char::is_whitespace)
}

/// Returns the value of `key` in a Secret, if it has one that is text.
fn value_of(secret: &Value, key: &str) -> Option<String> {
    scalar(&secret["stringData"][key]).or_else(|| decoded_text(&secret["data"][key]))
}

fn decoded_text(base64: &Value) -> Option<String> {
    String::from_utf8(ByteString::deserialize(base64).ok()?.0).ok()
}
