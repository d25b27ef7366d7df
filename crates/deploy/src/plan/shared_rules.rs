//! Holds each file's pods to the LimitRanges and quotas that other files put in their namespace.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use model::files::shared_depth;
use model::identity::ContainerRef;
use model::pod::Quota;

use crate::sources::manifests::{self, add_limit_range, read_quota};
use crate::sources::{DeclaredPod, SourceError, SourceFile, ValuePath, Yaml};

/// A LimitRange or a ResourceQuota.
#[derive(Clone)]
pub struct Rule<'a> {
    pub name: ContainerRef,
    yaml: &'a Yaml,
    path: ValuePath,
}

impl<'a> Rule<'a> {
    pub fn all_in(yaml: &'a Yaml) -> impl Iterator<Item = Self> {
        let objects = manifests::objects(yaml).into_iter();
        let all = objects.map(move |path| Self {
            name: ContainerRef::of_object(yaml.get(&path)),
            yaml,
            path,
        });
        all.filter(|rule| rule.name.is_kind("LimitRange") || rule.name.is_kind("ResourceQuota"))
    }

    pub fn apply_to(&self, pod: &mut DeclaredPod) -> Result<(), SourceError> {
        if self.name.is_kind("LimitRange") {
            return add_limit_range(&mut pod.rules, self.yaml, &self.path);
        }
        let caps =
            read_quota(self.yaml, &self.path, &pod.quota_scope, self.name.namespace.as_deref())?;
        pod.quotas.extend(caps);
        Ok(())
    }

    /// Applies the rule if the pod is in its namespace. A file's own `status` is left over from some
    /// export, and so does not count.
    pub fn apply_from_another_file(&self, pod: &mut DeclaredPod) -> Result<(), SourceError> {
        if pod.namespace == self.name.namespace {
            self.apply_to(pod)?;
            pod.quotas.iter_mut().for_each(|Quota { used, .. }| *used = None);
        }
        Ok(())
    }
}

/// The rules of all files, by the namespace that they name.
pub struct SharedRules<'a>(HashMap<String, Vec<(&'a SourceFile, Rule<'a>)>>);

impl<'a> SharedRules<'a> {
    pub fn of(files: &'a [SourceFile]) -> Self {
        let mut by_namespace = HashMap::<_, Vec<_>>::new();
        for file in files {
            let manifests = file.sources.first().and_then(|source| source.manifests());
            for rule in manifests.into_iter().flat_map(Rule::all_in) {
                if let Some(namespace) = rule.name.namespace.clone() {
                    by_namespace.entry(namespace).or_default().push((file, rule));
                }
            }
        }
        Self(by_namespace)
    }

    /// Returns the other files' rules for the pods of `file`. Rules of one name belong to different
    /// clusters, so the one whose file is nearest counts.
    pub fn for_file(&self, file: &SourceFile) -> Vec<Rule<'a>> {
        let pods =
            file.sources.iter().filter(|_| !self.0.is_empty()).flat_map(|source| source.pods());
        let namespaces: HashSet<_> = pods.filter_map(|pod| pod.ok()?.namespace).collect();
        let mut all: Vec<_> =
            namespaces.iter().filter_map(|name| self.0.get(name)).flatten().collect();
        all.sort_by_key(|(other, _)| {
            (std::ptr::eq(*other, file), shared_depth(&other.path, &file.path))
        });
        let nearest: IndexMap<_, _> =
            all.into_iter().map(|(other, rule)| (&rule.name, (other, rule))).collect();
        let of_others = nearest.into_values().filter(|(other, _)| !std::ptr::eq(**other, file));
        of_others.map(|(_, rule)| rule.clone()).collect()
    }
}
