//! Reads what Flux's ArtifactGenerator copies into an artifact.

use std::path::Path;

use serde_json::Value;

use super::objects::items_of;

/// A path in one of the generator's sources.
pub struct Origin<'a> {
    pub source: &'a Value,
    pub path: String,
}

pub struct Artifact<'a> {
    generator: &'a Value,
    copies: Vec<&'a Value>,
}

impl<'a> Artifact<'a> {
    pub fn named(name: &Value, generator: &'a Value) -> Self {
        let artifacts = items_of(&generator["spec"]["artifacts"]);
        let copies =
            artifacts.filter(|one| one["name"] == *name).flat_map(|one| items_of(&one["copy"]));
        Self { generator, copies: copies.collect() }
    }

    /// Returns where the artifact's `path` is in its source. That is nowhere if the generator moves,
    /// merges or leaves out files, since the working tree would then not show what is deployed.
    pub fn origin_of(&self, path: &str) -> Option<Origin<'a>> {
        let mut roots = Vec::new();
        let mut is_copied_whole = false;
        for copy in &self.copies {
            if !copy["exclude"].is_null() || copy["strategy"] == "Merge" {
                return None;
            }
            let destination = copy["to"].as_str()?.strip_prefix("@artifact/")?;
            let root = copy["from"].as_str()?.strip_suffix("**")?.strip_suffix(destination)?;
            roots.push(root);
            is_copied_whole |= Path::new(path.trim_start_matches("./")).starts_with(destination);
        }
        roots.dedup();
        match roots[..] {
            [root] if root.ends_with('/') && is_copied_whole => {
                self.resolve(&format!("{root}{path}"))
            }
            _ => None,
        }
    }

    /// Returns the files and directories that are copied from.
    pub fn inputs(&self) -> impl Iterator<Item = Origin<'a>> {
        self.copies.iter().filter_map(|copy| {
            let names = copy["from"].as_str()?.split_inclusive('/');
            self.resolve(&String::from_iter(
                names.take_while(|name| !name.contains(['*', '?', '[', '{'])),
            ))
        })
    }

    /// `spelled` is `@ALIAS/PATH`.
    fn resolve(&self, spelled: &str) -> Option<Origin<'a>> {
        let (alias, path) = spelled.strip_prefix('@')?.split_once('/')?;
        let mut sources = items_of(&self.generator["spec"]["sources"]);
        let source = sources.find(|one| one["alias"] == alias && one["kind"] == "GitRepository")?;
        Some(Origin { source, path: path.to_owned() })
    }
}
