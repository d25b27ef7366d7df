//! Works out, with no rendering, how many things use each file, and which nothing else uses.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use serde_json::Value;

use super::checkout::Checkout;
use super::objects::Objects;
use super::target::{Context, PrintedDeployer, Target, Tree};
use super::{argo, flux};
use crate::render::dependencies_of;
use crate::sources::manifests::{self, group_and_kind};

/// A count stops here, since it matters only whether a file has a second user.
const SHARED: u8 = 2;

#[derive(Default)]
pub struct Usage {
    /// The users of each file, kustomization and chart.
    counts: HashMap<PathBuf, u8>,
    /// What names each path.
    referrers: HashMap<PathBuf, Vec<PathBuf>>,
    /// The trees that nothing else deploys, and those that deploy themselves, as Flux's own does.
    pub roots: Vec<Tree>,
    pub unused_charts: Vec<PathBuf>,
    /// The paths that are named by the user, or that lead to one that is.
    relevant: HashSet<PathBuf>,
}

/// Returns what `object` deploys, if it is one of Flux's or Argo CD's.
pub fn targets_of(object: &Value, context: Context) -> Vec<Result<Target, String>> {
    match group_and_kind(object) {
        ("kustomize.toolkit.fluxcd.io", "Kustomization") => {
            flux::targets_of_kustomization(object, context)
        }
        ("helm.toolkit.fluxcd.io", "HelmRelease") => {
            vec![flux::release_of(object, context).map(Target::Release)]
        }
        ("argoproj.io", "Application") => argo::targets_of(object, context),
        ("argoproj.io", "ApplicationSet") => {
            vec![Err("it is a template that Argo CD fills in".to_owned())]
        }
        _ => Vec::new(),
    }
}

impl Usage {
    pub fn of(checkout: &Checkout, declared: &[(&Path, Target)]) -> Self {
        let mut usage = Self::default();
        usage.note_references(checkout, declared);

        let kustomizations =
            checkout.kustomizations.iter().filter(|(_, one)| !one.is_a_component());
        let manifests = checkout
            .files
            .keys()
            .chain(checkout.unreadable.keys())
            .filter(|file| checkout.holds_manifests(file));
        let unused = kustomizations.map(|(directory, _)| directory).chain(manifests);
        usage.roots = unused
            .filter(|path| !usage.referrers.contains_key(*path))
            .map(|path| Tree::as_it_stands(path))
            .collect();
        usage.unused_charts = checkout
            .charts
            .iter()
            .filter(|chart| !usage.referrers.contains_key(*chart))
            .cloned()
            .collect();
        for root in usage.roots.clone() {
            usage.count(&root.path, checkout);
        }
        usage.count_targets(checkout, declared);
        for (file, target) in declared {
            if let Target::Tree(tree) = target
                && usage.users_of([file.to_path_buf()]).contains(&tree.path)
            {
                usage.roots.push(tree.clone());
            }
        }
        let named = usage.referrers.keys().filter(|path| checkout.is_named(path));
        usage.relevant = usage.users_of(named.cloned());
        usage
    }

    fn note_references(&mut self, checkout: &Checkout, declared: &[(&Path, Target)]) {
        let mut note = |user: &Path, used: &PathBuf| {
            self.referrers.entry(used.clone()).or_default().push(user.to_owned())
        };
        for (directory, kustomization) in &checkout.kustomizations {
            kustomization.parts().for_each(|part| note(directory, part));
        }
        for chart in &checkout.charts {
            local_dependencies_of(chart).for_each(|subchart| note(chart, &subchart));
        }
        for (file, target) in declared {
            match target {
                Target::Release(release) => release.paths().for_each(|path| note(file, path)),
                Target::Unfollowed(_) => {}
                Target::Tree(tree) => {
                    tree.components.iter().chain([&tree.path]).for_each(|path| note(file, path));
                    tree.resources(checkout)
                        .iter()
                        .filter(|path| **path != tree.path)
                        .for_each(|path| note(&tree.path, path));
                }
            }
        }
    }

    /// Deployers that deploy one tree alike are one user of it, since no edit could tell them apart. A
    /// deployer whose own file is shared may be patched into several, and so counts twice.
    fn count_targets(&mut self, checkout: &Checkout, declared: &[(&Path, Target)]) {
        let paths_of = |target: &Target| match target {
            Target::Release(release) => {
                Vec::from_iter(IndexSet::<_>::from_iter(release.paths().cloned()))
            }
            Target::Tree(tree) => [tree.resources(checkout), tree.components.clone()].concat(),
            Target::Unfollowed(path) => {
                let parts = Tree::as_it_stands(path).resources(checkout);
                vec![parts; SHARED.into()].concat()
            }
        };
        let mut trees = HashSet::new();
        for (_, target) in declared {
            if !matches!(target, Target::Tree(tree) if !trees.insert(tree)) {
                paths_of(target).iter().for_each(|path| self.count(path, checkout));
            }
        }
        for subchart in checkout.charts.iter().flat_map(|chart| local_dependencies_of(chart)) {
            self.count(&subchart.join("values.yaml"), checkout);
        }
        let mut single: Vec<_> = declared.iter().collect();
        loop {
            let shared: Vec<_> = single.extract_if(.., |(file, _)| self.is_shared(file)).collect();
            if shared.is_empty() {
                return;
            }
            shared
                .iter()
                .flat_map(|(_, target)| paths_of(target))
                .for_each(|path| self.count(&path, checkout));
        }
    }

    fn count(&mut self, path: &Path, checkout: &Checkout) {
        let count = self.counts.entry(path.to_owned()).or_default();
        if *count < SHARED {
            *count += 1;
            let parts = checkout.kustomizations.get(path).into_iter().flat_map(|one| one.parts());
            parts.for_each(|part| self.count(part, checkout));
        }
    }

    /// Returns `paths`, and all that leads to them.
    fn users_of(&self, paths: impl IntoIterator<Item = PathBuf>) -> HashSet<PathBuf> {
        let mut pending = Vec::from_iter(paths);
        let mut found = HashSet::new();
        while let Some(path) = pending.pop() {
            if found.insert(path.clone()) {
                pending.extend(self.referrers.get(&path).into_iter().flatten().cloned());
            }
        }
        found
    }

    pub fn is_shared(&self, path: &Path) -> bool {
        self.counts.get(path).is_some_and(|count| *count >= SHARED)
    }

    /// Says whether a path that the user named is reached through `path`.
    pub fn leads_to_a_named_path(&self, path: &Path) -> bool {
        self.relevant.contains(path)
    }
}

/// Returns what each file's objects deploy, as they are written, and what those that charts print do.
pub fn declared_targets<'a>(
    checkout: &'a Checkout,
    objects: &Objects,
    printed: &'a [PrintedDeployer],
) -> Vec<(&'a Path, Target)> {
    let files = checkout.files.iter().filter(|(file, _)| !checkout.is_in_a_chart(file));
    let written = files.flat_map(|(file, yaml)| {
        manifests::objects(yaml).into_iter().map(move |path| (file, yaml.get(&path)))
    });
    let mut declared = Vec::new();
    for (file, object) in written.chain(printed.iter().map(|one| (&one.file, &one.fields))) {
        let context = Context { checkout, objects, file, given_chart: None };
        let targets = targets_of(object, context).into_iter().flatten();
        declared.extend(targets.map(|target| (file.as_path(), target)));
    }
    declared
}

fn local_dependencies_of(chart: &Path) -> impl Iterator<Item = PathBuf> {
    let local = |one: Value| {
        chart.join(one["repository"].as_str()?.strip_prefix("file://")?).canonicalize().ok()
    };
    dependencies_of(chart).into_iter().filter_map(local)
}
