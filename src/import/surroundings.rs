//! What a pod refers to in the rest of the input, and what is noted on the way.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use super::fields::scalar;
use super::outline::{MADE_UP_SECRET, Outline, Variable};
use crate::targets::{Yaml, manifests};

pub struct Surroundings<'a> {
    /// ConfigMaps and Secrets, by kind and name.
    objects: HashMap<(&'a str, &'a str), Vec<&'a Value>>,
    /// Of the pod that is being read.
    pub namespace: Option<String>,
    /// Of the container that is being read.
    pub title: String,
    /// The variable for each Secret and key.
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

    /// One that names no namespace may be in any.
    fn find(&self, kind: &str, name: &str) -> Option<&'a Value> {
        let namespace_of = |object: &'a Value| object["metadata"]["namespace"].as_str();
        let (all, own) = (self.objects.get(&(kind, name))?, self.namespace.as_deref());
        let exact = all.iter().find(|object| namespace_of(object) == own);
        exact.or(all.iter().find(|object| own.is_none() || namespace_of(object).is_none())).copied()
    }

    /// Its entries. One that is not in the input is noted, and has none.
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

    /// Only the keys: a Secret's values are never read.
    pub fn secret_keys(&mut self, name: &str) -> Vec<String> {
        let Some(object) = self.find("Secret", name) else {
            self.leave_out(format!("the keys of Secret/{name}, which is not in the input"));
            return Vec::new();
        };
        let maps = ["data", "stringData"].into_iter().filter_map(|field| object[field].as_object());
        maps.flat_map(|entries| entries.keys().cloned())
            .collect::<IndexSet<_>>()
            .into_iter()
            .collect()
    }

    /// The placeholder of the secret variable that stands for one value.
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
