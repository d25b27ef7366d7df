//! Looks up the sources, ConfigMaps and Secrets that a release refers to.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use model::files::shared_depth;
use model::identity::{ContainerRef, may_be_the_same};
use serde_json::Value;

use super::checkout::Checkout;
use crate::sources::{manifests, text_of_scalar};

const KINDS: [&str; 6] =
    ["ConfigMap", "Secret", "GitRepository", "HelmRepository", "OCIRepository", "HelmChart"];

/// The objects, by their kinds and names.
#[derive(Default)]
pub struct Objects(HashMap<(String, String), Vec<KnownObject>>);

struct KnownObject {
    fields: Value,
    namespace: Option<String>,
    file: PathBuf,
    is_built: bool,
}

impl Objects {
    /// Starts with the objects as their files have them, which serve until they are built.
    pub fn as_written(checkout: &Checkout) -> Self {
        let mut objects = Self::default();
        for (file, yaml) in &checkout.files {
            manifests::objects(yaml)
                .iter()
                .for_each(|path| objects.add(yaml.get(path), file, false));
        }
        objects
    }

    pub fn add(&mut self, fields: &Value, file: &Path, is_built: bool) {
        let ContainerRef { kind, name, namespace, .. } = ContainerRef::of_object(fields);
        let keys = match kind {
            // A generator stands for each artifact that it makes.
            Some(kind) if kind == "ArtifactGenerator" => items_of(&fields["spec"]["artifacts"])
                .map(|artifact| ("ExternalArtifact".to_owned(), text_of_scalar(&artifact["name"])))
                .collect(),
            Some(kind) if KINDS.contains(&kind.as_str()) => vec![(kind, name)],
            _ => Vec::new(),
        };
        for key in keys {
            let (fields, namespace, file) = (fields.clone(), namespace.clone(), file.to_owned());
            self.0.entry(key).or_default().push(KnownObject { fields, namespace, file, is_built });
        }
    }

    /// Finds what `reference`, a map with a `kind` and a `name`, means in the object `user`. Namesakes
    /// belong to different clusters, so the one nearest to `near` counts.
    pub fn referred_to(&self, reference: &Value, user: &Value, near: &Path) -> Option<&Value> {
        let text = |value: &Value| value.as_str().map(String::from);
        let namespace = text(&reference["namespace"]).or(text(&user["metadata"]["namespace"]));
        let namesakes = self.0.get(&(text(&reference["kind"])?, text(&reference["name"])?))?.iter();
        let fitting = namesakes.filter(|one| may_be_the_same(&one.namespace, &namespace));
        let nearest = fitting.max_by_key(|one| {
            (one.is_built, one.namespace == namespace, shared_depth(&one.file, near))
        });
        Some(&nearest?.fields)
    }
}

/// Returns the entries of a ConfigMap or a Secret, or `None` if it is encrypted.
pub fn data_of(object: &Value) -> Option<HashMap<String, String>> {
    let entries = |key: &str, is_encoded: bool| {
        let map = object[key].as_object().into_iter().flatten();
        map.filter_map(move |(name, value)| {
            let text = value.as_str()?;
            let decoded = if is_encoded {
                String::from_utf8(BASE64_STANDARD.decode(text).ok()?).ok()?
            } else {
                text.to_owned()
            };
            Some((name.clone(), decoded))
        })
    };
    let all: HashMap<_, _> =
        entries("data", object["kind"] == "Secret").chain(entries("stringData", false)).collect();
    // A generator takes an encrypted file in as it is.
    let is_encrypted =
        object["sops"].is_object() || all.values().any(|text| text.contains("ENC[AES256_GCM,"));
    (!is_encrypted).then_some(all)
}

pub fn text_at(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

pub fn items_of(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
