//! Builds each tree, from the roots down, and collects the releases that their objects declare.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use model::identity::ContainerRef;
use serde_json::Value;

use super::checkout::Checkout;
use super::kustomization::{Genealogy, Lineage, rename};
use super::objects::Objects;
use super::release::{LayerHome, Release};
use super::target::{Context, PrintedDeployer, Target, Tree};
use super::usage::{Usage, targets_of};
use crate::parallel;
use crate::render::{Chart, KustomizeBuild, SharedScratch};
use crate::sources::{Yaml, manifests};

/// The objects of one file or of one run of kustomize, or one deployer that a chart prints.
pub struct Build {
    pub tree: Tree,
    /// The root that led to it.
    pub root: PathBuf,
    pub objects: Vec<Object>,
    pub is_printed: bool,
}

pub struct Object {
    pub fields: Value,
    /// It is unknown for an object of a remote base.
    pub lineage: Option<Lineage>,
    /// Whether it comes from, or through, a path that the user named.
    pub is_wanted: bool,
}

/// The position of a build, and of an object in it.
pub type ObjectId = (usize, usize);

pub struct FoundRelease {
    pub release: Release,
    /// A chart that nothing uses has no object that declares it.
    pub declared_by: Option<ObjectId>,
    pub file: PathBuf,
    pub root: PathBuf,
}

#[derive(Default)]
pub struct Discovery {
    pub builds: Vec<Build>,
    pub releases: Vec<FoundRelease>,
    /// What cannot be rendered, each with the cause.
    pub unrendered: Vec<(PathBuf, String)>,
}

/// A tree that is yet to be built.
#[derive(Clone)]
struct Pending {
    tree: Tree,
    root: PathBuf,
    is_wanted: bool,
}

pub struct Explorer<'a> {
    pub checkout: &'a Checkout,
    pub usage: &'a Usage,
    pub printed: &'a [PrintedDeployer],
    pub given_chart: Option<&'a Chart>,
    pub scratch: &'a SharedScratch,
    pub say: &'a dyn Fn(&str),
}

impl Build {
    fn of_printed(deployer: &PrintedDeployer) -> Self {
        Self {
            tree: Tree::as_it_stands(&deployer.file),
            root: deployer.root.clone(),
            objects: vec![Object {
                fields: deployer.fields.clone(),
                lineage: None,
                is_wanted: deployer.is_wanted,
            }],
            is_printed: true,
        }
    }

    /// Says whether the build is one file as it stands.
    pub fn is_plain(&self) -> bool {
        is_plain(&self.tree)
    }

    /// Returns the file by which messages name the build, or else its directory.
    pub fn file<'a>(&'a self, checkout: &'a Checkout) -> &'a Path {
        file_of(&self.tree, checkout)
    }
}

fn is_plain(tree: &Tree) -> bool {
    tree.path.is_file() && !tree.is_changed_by_its_deployer()
}

fn file_of<'a>(tree: &'a Tree, checkout: &'a Checkout) -> &'a Path {
    checkout.kustomizations.get(&tree.path).map_or(&tree.path, |one| &one.file)
}

/// Runs kustomize, and returns the objects as the tree's deployer would apply them.
pub fn built_objects(
    tree: &Tree,
    build: &KustomizeBuild,
    scratch: &SharedScratch,
    locate: impl Fn(&Path) -> PathBuf,
) -> Result<Vec<Value>, String> {
    if build.resources.is_empty() {
        return Ok(Vec::new());
    }
    let text = build.run(scratch, locate).map_err(|error| format!("kustomize failed: {error}"))?;
    Ok(objects_in(tree, Yaml::parse(tree.filled_in(&text)).map_err(|error| error.to_string())?))
}

fn objects_in(tree: &Tree, mut yaml: Yaml) -> Vec<Value> {
    if let Some(namespace) = &tree.default_namespace {
        manifests::default_to_namespace(&mut yaml, namespace);
    }
    let read = |path| {
        if is_plain(tree) && manifests::is_a_deployer(yaml.get(path)) {
            yaml.as_helm_reads(path)
        } else {
            yaml.get(path).clone()
        }
    };
    manifests::objects(&yaml).iter().map(read).collect()
}

impl Explorer<'_> {
    pub fn explore(&self, mut objects: Objects) -> Discovery {
        let mut found = Discovery::default();
        let mut seen = HashSet::new();
        let root =
            |tree: &Tree| Pending { tree: tree.clone(), root: tree.path.clone(), is_wanted: false };
        let mut wave: Vec<_> = self.usage.roots.iter().map(root).collect();
        found.builds.extend(self.printed.iter().map(Build::of_printed));
        let mut first_new = 0;
        while !wave.is_empty() || first_new < found.builds.len() {
            let mut pending = Vec::new();
            wave.drain(..).for_each(|one| self.take_apart(one, &mut seen, &mut pending));
            self.build_all(pending, &mut found);
            for build in &found.builds[first_new..] {
                build.objects.iter().for_each(|object| {
                    objects.add(&object.fields, self.file_of(build, object), true)
                });
            }
            for build in &found.builds[first_new..] {
                for object in &build.objects {
                    for target in self.targets_of(build, object, &objects) {
                        if let Ok(Target::Tree(tree)) = target
                            && tree.path != build.root
                        {
                            wave.push(Pending {
                                tree,
                                root: build.root.clone(),
                                is_wanted: object.is_wanted,
                            });
                        }
                    }
                }
            }
            first_new = found.builds.len();
        }
        // A release may take its source or its values from any build, so releases come last.
        self.collect_releases(&mut found, &objects);
        found
    }

    /// A tree that only lists its parts is replaced by them, so that each is built, judged and edited
    /// by itself. One with a shared part stays whole, since a patch may have to go there.
    fn take_apart(&self, mut one: Pending, seen: &mut HashSet<Tree>, pending: &mut Vec<Pending>) {
        let path = &one.tree.path;
        one.is_wanted |= self.checkout.is_named(path);
        if !(one.is_wanted || self.usage.leads_to_a_named_path(path))
            || !seen.insert(one.tree.clone())
        {
            return;
        }
        let parts = match self.checkout.kustomizations.get(path) {
            _ if path.is_file() || one.tree.is_changed_by_its_deployer() => None,
            Some(list) => Some(list.resources.clone()).filter(|parts| {
                let is_ours = |part: &PathBuf| {
                    self.checkout.kustomizations.contains_key(part)
                        || self.checkout.may_be_edited(part)
                        || self.checkout.is_encrypted(part)
                };
                list.is_a_mere_list
                    && parts.iter().all(|part| is_ours(part) && !self.usage.is_shared(part))
            }),
            None => Some(one.tree.resources(self.checkout)),
        };
        let Some(parts) = parts else { return pending.push(one) };
        for path in parts {
            let tree = Tree { path, is_recursive: true, ..one.tree.clone() };
            self.take_apart(Pending { tree, ..one.clone() }, seen, pending);
        }
    }

    fn build_all(&self, pending: Vec<Pending>, found: &mut Discovery) {
        let Self { checkout, scratch, say, .. } = *self;
        let (plain, to_build): (Vec<_>, Vec<_>) =
            pending.into_iter().partition(|one| is_plain(&one.tree));
        let jobs: Vec<_> =
            to_build.iter().map(|one| (&one.tree, one.tree.build(checkout))).collect();
        let built = parallel::for_each(
            &jobs,
            |(tree, build)| built_objects(tree, build, scratch, Path::to_owned),
            |done| say(&format!("built {done} of {} kustomizations", jobs.len())),
        );
        let read = Vec::from_iter(plain.iter().map(|Pending { tree, .. }| {
            match checkout.files.get(&tree.path) {
                Some(yaml) => Ok(objects_in(
                    tree,
                    Yaml::parse(yaml.text.clone()).map_err(|error| error.to_string())?,
                )),
                None => Err(checkout.unreadable.get(&tree.path).cloned().unwrap_or_default()),
            }
        }));
        for (one, outcome) in plain.into_iter().zip(read).chain(to_build.into_iter().zip(built)) {
            match outcome {
                Ok(objects) => found.builds.push(self.traced(one, objects)),
                Err(cause) => {
                    found.unrendered.push((file_of(&one.tree, checkout).to_owned(), cause))
                }
            }
        }
    }

    /// Gives each built object its lineage.
    fn traced(&self, Pending { tree, root, is_wanted }: Pending, built: Vec<Value>) -> Build {
        let genealogy = Genealogy {
            files: &self.checkout.files,
            kustomizations: &self.checkout.kustomizations,
        };
        let mut by_name = HashMap::<_, Vec<_>>::new();
        for mut lineage in tree
            .resources(self.checkout)
            .iter()
            .chain(&tree.components)
            .flat_map(|part| genealogy.lineages_in(part))
        {
            rename(&mut lineage.name, &tree.settings);
            lineage.name.namespace = lineage.name.namespace.map(|name| tree.filled_in(&name));
            by_name
                .entry((lineage.name.kind.clone(), tree.filled_in(&lineage.name.name)))
                .or_default()
                .push(lineage);
        }
        let object = |fields: Value| {
            let ContainerRef { kind, name, namespace, .. } = ContainerRef::of_object(&fields);
            let lineage = by_name.get_mut(&(kind, name)).and_then(|namesakes| {
                let in_its_namespace =
                    namesakes.iter().position(|one| one.name.namespace == namespace);
                (!namesakes.is_empty()).then(|| namesakes.remove(in_its_namespace.unwrap_or(0)))
            });
            let comes_through_a_named_path = lineage.as_ref().is_some_and(|lineage| {
                let files = lineage
                    .patches
                    .iter()
                    .chain([&lineage.original])
                    .map(|document| &document.file);
                files.chain(&lineage.overlays).any(|path| self.checkout.is_named(path))
            });
            Object { fields, lineage, is_wanted: is_wanted || comes_through_a_named_path }
        };
        let objects = built.into_iter().map(object).collect();
        Build { tree, root, objects, is_printed: false }
    }

    fn file_of<'b>(&'b self, build: &'b Build, object: &'b Object) -> &'b Path {
        object
            .lineage
            .as_ref()
            .map_or_else(|| build.file(self.checkout), |lineage| &lineage.original.file)
    }

    fn targets_of(
        &self,
        build: &Build,
        object: &Object,
        objects: &Objects,
    ) -> Vec<Result<Target, String>> {
        let Self { checkout, given_chart, .. } = *self;
        targets_of(
            &object.fields,
            Context { checkout, objects, file: self.file_of(build, object), given_chart },
        )
    }

    fn collect_releases(&self, found: &mut Discovery, objects: &Objects) {
        for (build_index, build) in found.builds.iter().enumerate() {
            let first_of_the_build = found.releases.len();
            for (object_index, object) in build.objects.iter().enumerate() {
                let file = self.file_of(build, object).to_owned();
                for target in self.targets_of(build, object, objects) {
                    match target {
                        Ok(Target::Release(release))
                            if object.is_wanted
                                || release.paths().any(|path| self.checkout.is_named(path)) =>
                        {
                            let (declared_by, file) =
                                (Some((build_index, object_index)), file.clone());
                            found.releases.push(FoundRelease {
                                release,
                                declared_by,
                                file,
                                root: build.root.clone(),
                            });
                        }
                        Err(cause) if object.is_wanted => {
                            found.unrendered.push((
                                file.clone(),
                                format!("{}: {cause}", ContainerRef::of_object(&object.fields)),
                            ));
                        }
                        _ => {}
                    }
                }
            }
            self.settle_layers(build, &mut found.releases[first_of_the_build..]);
        }
    }

    /// Leads a generated ConfigMap back to its file, and locks each layer that is shared or is no file's.
    fn settle_layers(&self, build: &Build, releases: &mut [FoundRelease]) {
        let mut users = HashMap::<_, usize>::new();
        for reference in build
            .objects
            .iter()
            .flat_map(|one| one.fields["spec"]["valuesFrom"].as_array())
            .flatten()
        {
            *users
                .entry(format!("ConfigMap/{}", reference["name"].as_str().unwrap_or_default()))
                .or_default() += 1;
        }
        for found in releases {
            let lineage =
                found.declared_by.and_then(|(_, object)| build.objects[object].lineage.as_ref());
            let overlays = lineage.into_iter().flat_map(|lineage| &lineage.overlays);
            let generated: Vec<_> =
                overlays.flat_map(|one| &self.checkout.kustomizations[one].other_files).collect();
            for layer in &mut found.release.layers {
                if let LayerHome::ConfigMap { name, text } = &layer.home
                    && users.get(name) == Some(&1)
                    && let Some(file) = generated.iter().find(|file| {
                        self.checkout
                            .files
                            .get(**file)
                            .is_some_and(|yaml| build.tree.filled_in(&yaml.text) == *text)
                    })
                {
                    layer.home = LayerHome::File((*file).clone());
                }
                let is_locked = match &layer.home {
                    LayerHome::File(file) => {
                        self.usage.is_shared(file) || !self.checkout.may_be_edited(file)
                    }
                    _ => build.is_printed,
                };
                if is_locked {
                    layer.home = LayerHome::ReadOnly;
                }
            }
        }
    }
}
