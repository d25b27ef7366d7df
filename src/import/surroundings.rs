//! Looks up the ConfigMaps and Secrets that pods refer to, and collects what cannot be converted.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use super::fields::scalar;
use super::outline::{MADE_UP_SECRET, Outline, Variable};
use crate::targets::{Yaml, manifests};

pub struct Surroundings<'a> {
    /// The objects of the input by kind and name, among which ConfigMaps and Secrets are looked up.
    objects: HashMap<(&'a str, &'a str), Vec<&'a Value>>,
    /// The namespace of the pod that is being read.
    pub namespace: Option<String>,
    /// The name that messages give to the pod or container that is being read.
    pub title: String,
    /// The name of the workload variable that stands for each secret value, by the name of its
    /// Secret and its key.
    secrets: IndexMap<(String, String), String>,
    pub left_out: IndexSet<String>,
}

impl<'a> Surroundings<'a> {
    pub fn new(yaml: &'a Yaml) -> Self {
        let mut objects = HashMap::<_, Vec<_>>::new();
        for object in manifests::objects(yaml).iter().map(|path| yaml.get(path)) {
            if let Some(id) = object["kind"].as_str().zip(object["metadata"]["name"].as_str()) {
                objects.entry(id).or_default().push(object);
            }
        }
        Self {
            objects,
            namespace: None,
            title: String::new(),
            secrets: IndexMap::new(),
            left_out: IndexSet::new(),
        }
    }

    /// Notes, for the user, that `what` of the current pod or container is not in the workload.
    pub fn leave_out(&mut self, what: impl std::fmt::Display) {
        self.left_out.insert(format!("{}: {what}", self.title));
    }

    /// Gives `outline` what was left out, and a variable for each secret.
    pub fn hand_over_to(self, outline: &mut Outline) {
        outline.left_out.extend(self.left_out);
        outline.variables.extend(self.secrets.into_values().map(|name| Variable {
            env: format!("LAYERSIZE_{}", name.to_uppercase()),
            name,
            default: Some(MADE_UP_SECRET.to_owned()),
            is_secret: true,
        }));
    }

    /// Finds the object that the current pod means by `kind` and `name`. One in the pod's namespace
    /// is preferred. A pod or an object that names no namespace may be in any.
    fn find(&self, kind: &str, name: &str) -> Option<&'a Value> {
        let namespace_of = |object: &'a Value| object["metadata"]["namespace"].as_str();
        let candidates = self.objects.get(&(kind, name))?;
        let pod_namespace = self.namespace.as_deref();
        let exact = candidates.iter().find(|object| namespace_of(object) == pod_namespace);
        let possible = candidates
            .iter()
            .find(|object| pod_namespace.is_none() || namespace_of(object).is_none());
        exact.or(possible).copied()
    }

    /// Returns the entries of a ConfigMap. One that is not in the input has none, and is listed as
    /// left out.
    pub fn config_map(&mut self, name: &str) -> IndexMap<String, String> {
        let Some(object) = self.find("ConfigMap", name) else {
            self.leave_out(format!("ConfigMap/{name}, which is not in the input"));
            return IndexMap::new();
        };
        for key in object["binaryData"].as_object().into_iter().flat_map(|entries| entries.keys()) {
            self.leave_out(format!("the binary key {key} of ConfigMap/{name}"));
        }
        let entries = object["data"].as_object().into_iter().flatten();
        entries.map(|(key, value)| (key.clone(), scalar(value).unwrap_or_default())).collect()
    }

    /// Returns the keys of a Secret. Its values are never read.
    pub fn secret_keys(&mut self, name: &str) -> Vec<String> {
        let Some(object) = self.find("Secret", name) else {
            self.leave_out(format!("the keys of Secret/{name}, which is not in the input"));
            return Vec::new();
        };
        let maps = ["data", "stringData"].into_iter().filter_map(|field| object[field].as_object());
        let keys: IndexSet<_> = maps.flat_map(|entries| entries.keys().cloned()).collect();
        keys.into_iter().collect()
    }

    /// Returns the `{{placeholder}}` of the secret variable that stands for the value of `key` in
    /// the Secret `name`. The variable is declared on first use.
    pub fn secret(&mut self, name: &str, key: &str) -> String {
        let id = (name.to_owned(), key.to_owned());
        if !self.secrets.contains_key(&id) {
            let words = format!("secret_{name}_{key}").to_ascii_lowercase();
            let mut variable = words.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            if self.secrets.values().any(|taken| *taken == variable) {
                variable += &format!("_{}", self.secrets.len());
            }
            self.secrets.insert(id.clone(), variable);
        }
        format!("{{{{{}}}}}", self.secrets[&id])
    }
}
