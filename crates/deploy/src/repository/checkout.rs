//! Reads the YAML files of the checkouts that the user's paths are in.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::process::Command;

use ignore::WalkBuilder;
use model::files::{FileError, Text};

use super::kustomization::Kustomization;
use crate::render::KUSTOMIZATION_NAMES;
use crate::sources::{FileKind, Yaml, manifests};

/// A file that cannot be parsed is a template of what we look for only if it has one of these.
const SIGNS_OF_PODS: [&str; 4] =
    ["containers:", "kind: HelmRelease", "kind: Application", "kind: Kustomization"];

/// Every path in it is canonical.
#[derive(Default)]
pub struct Checkout {
    /// The paths that the user named. The rest is read to learn what else uses their files.
    pub named: Vec<PathBuf>,
    roots: Vec<Root>,
    pub files: BTreeMap<PathBuf, Yaml>,
    /// The files that seem to deploy pods and cannot be parsed, each with the cause.
    pub unreadable: BTreeMap<PathBuf, String>,
    /// Each is under its directory.
    pub kustomizations: BTreeMap<PathBuf, Kustomization>,
    pub charts: BTreeSet<PathBuf>,
    /// The files that a symlink leads to, and those that a kustomization names and the walk did not
    /// find. Nothing shows who else uses them.
    never_edited: HashSet<PathBuf>,
    working_directory: PathBuf,
}

struct Root {
    path: PathBuf,
    remotes: Vec<String>,
}

impl Checkout {
    pub fn read(paths: &[PathBuf]) -> Result<Self, FileError> {
        let canonical = |path: &Path| path.canonicalize().map_err(FileError::io("read", path));
        let named = paths.iter().map(|path| canonical(path)).collect::<Result<Vec<_>, _>>()?;
        let mut checkout = Self { working_directory: canonical(".".as_ref())?, ..Self::default() };
        let tops = named
            .iter()
            .map(|path| path.ancestors().find(|one| one.join(".git").exists()).unwrap_or(path));
        for top in BTreeSet::from_iter(tops) {
            checkout.roots.push(Root { path: top.to_owned(), remotes: remotes_of(top) });
        }
        // A path that was named is walked even if git ignores it.
        let mut found = BTreeSet::new();
        for start in BTreeSet::from_iter(checkout.roots.iter().map(|root| &root.path).chain(&named))
        {
            found.extend(walk(start)?);
        }
        let links: Vec<_> = found.extract_if(.., |path| path.is_symlink()).collect();
        checkout.never_edited.extend(links.iter().filter_map(|link| link.canonicalize().ok()));
        let charts = found.iter().filter(|path| path.ends_with("Chart.yaml"));
        checkout.charts = charts.filter_map(|path| Some(path.parent()?.to_owned())).collect();
        checkout.named = named;
        for path in &found {
            if !checkout.is_a_template(path) {
                checkout.load(path)?;
            }
        }
        checkout.charts =
            checkout.charts.iter().filter(|one| !checkout.is_a_template(one)).cloned().collect();
        checkout.load_what_the_walk_missed();
        Ok(checkout)
    }

    fn load(&mut self, path: &Path) -> Result<(), FileError> {
        let text = match Text::read(path, FileKind::MAX_YAML_SIZE) {
            Ok(text) => text.content,
            Err(_) if is_json(path) => return Ok(()),
            Err(error @ FileError::Io { .. }) => return Err(error),
            Err(error) => {
                self.unreadable.insert(path.to_owned(), error.to_string());
                return Ok(());
            }
        };
        let is_a_kustomization = KUSTOMIZATION_NAMES.iter().any(|name| path.ends_with(name));
        let may_deploy_pods =
            text.contains("apiVersion") && SIGNS_OF_PODS.iter().any(|sign| text.contains(sign));
        if is_json(path) && !text.contains("\"apiVersion\"") {
            return Ok(());
        }
        let is_a_template = text.contains("{{") || text.contains("{%");
        match Yaml::parse(text) {
            Ok(yaml) => {
                if is_a_kustomization && let Some(found) = Kustomization::of(path, &yaml) {
                    self.kustomizations.insert(path.parent().unwrap_or(path).to_owned(), found);
                }
                self.files.insert(path.to_owned(), yaml);
            }
            Err(error) if may_deploy_pods || is_a_kustomization => {
                let cause = if is_a_template {
                    "it is a template that another tool fills in".to_owned()
                } else {
                    error.to_string()
                };
                self.unreadable.insert(path.to_owned(), cause);
            }
            Err(_) => {}
        }
        Ok(())
    }

    fn load_what_the_walk_missed(&mut self) {
        let mut missed = HashSet::new();
        let mut pending: Vec<_> =
            self.kustomizations.values().flat_map(Kustomization::parts).cloned().collect();
        while let Some(path) = pending.pop() {
            let names = KUSTOMIZATION_NAMES.iter().map(|name| path.join(name));
            let Some(file) = names.chain([path.clone()]).find(|file| file.is_file()) else {
                continue;
            };
            if !self.files.contains_key(&file) && missed.insert(file.clone()) {
                // kustomize says what is wrong with a file that cannot be read.
                let _ = self.load(&file);
                self.unreadable.remove(&file);
                pending.extend(
                    self.kustomizations
                        .get(&path)
                        .into_iter()
                        .flat_map(Kustomization::parts)
                        .cloned(),
                );
            }
        }
        self.never_edited.extend(missed);
    }

    fn is_a_template(&self, path: &Path) -> bool {
        let is_for_helm =
            |one: &Path| ["templates", "charts", "crds"].iter().any(|name| one.ends_with(name));
        path.ancestors().any(|one| {
            is_for_helm(one) && one.parent().is_some_and(|chart| self.charts.contains(chart))
        })
    }

    pub fn is_in_a_chart(&self, path: &Path) -> bool {
        path.ancestors().any(|above| self.charts.contains(above))
    }

    pub fn is_named(&self, path: &Path) -> bool {
        self.named.iter().any(|named| path.starts_with(named))
    }

    pub fn is_encrypted(&self, file: &Path) -> bool {
        let documents = self.files.get(file).and_then(|yaml| yaml.documents.as_array());
        documents.into_iter().flatten().any(|document| document["sops"].is_object())
    }

    pub fn may_be_edited(&self, file: &Path) -> bool {
        self.files.contains_key(file)
            && !self.never_edited.contains(file)
            && !self.is_encrypted(file)
    }

    pub fn holds_manifests(&self, file: &Path) -> bool {
        let has_objects = |yaml: &Yaml| !manifests::objects(yaml).is_empty();
        let is_a_kustomization = self
            .kustomizations
            .get(file.parent().unwrap_or(file))
            .is_some_and(|one| one.file == file);
        (self.files.get(file).is_some_and(has_objects) || self.unreadable.contains_key(file))
            && !is_a_kustomization
            && !self.is_in_a_chart(file)
    }

    /// Returns the manifests and the kustomizations that a directory with no kustomization stands for.
    pub fn contents_of(&self, directory: &Path, is_recursive: bool) -> Vec<PathBuf> {
        let start = directory.to_owned();
        let is_below = |path: &&PathBuf| path.starts_with(directory);
        let parsed = self.files.range(start.clone()..).map(|(path, _)| path).take_while(is_below);
        let unreadable = self.unreadable.range(start..).map(|(path, _)| path).take_while(is_below);
        let part_of = |file: &PathBuf| {
            let between = file.ancestors().skip(1).take_while(|above| *above != directory);
            if !is_recursive && between.clone().next().is_some() {
                return None;
            }
            let outermost = between.filter(|above| self.kustomizations.contains_key(*above)).last();
            outermost.or(self.holds_manifests(file).then_some(file)).map(Path::to_owned)
        };
        BTreeSet::from_iter(parsed.chain(unreadable).filter_map(part_of)).into_iter().collect()
    }

    /// Resolves a path that `declared_in` gives from the top of the repository at `url`. With no URL,
    /// that is the file's own repository.
    pub fn path_in(
        &self,
        url: Option<&str>,
        path: &str,
        declared_in: &Path,
    ) -> Result<PathBuf, String> {
        let root = self.roots.iter().rfind(|root| match url {
            Some(url) => root.remotes.contains(&without_the_protocol(url)),
            None => declared_in.starts_with(&root.path),
        });
        let root = root.ok_or_else(|| {
            format!(
                "{} is none of this checkout's remotes",
                without_the_protocol(url.unwrap_or("its source"))
            )
        })?;
        let found = root.path.join(path.trim_start_matches('/')).canonicalize().ok();
        found
            .filter(|found| found.starts_with(&root.path))
            .ok_or_else(|| format!("the checkout has no {path}"))
    }

    /// Returns the way to a path from the working directory, unless that is far from it.
    pub fn way_to(&self, path: &Path) -> PathBuf {
        match pathdiff::diff_paths(path, &self.working_directory) {
            Some(way) if way == Path::new("") => ".".into(),
            way => way.filter(|way| !way.starts_with("../../..")).unwrap_or(path.to_owned()),
        }
    }

    pub fn name_of(&self, path: &Path) -> String {
        self.way_to(path).display().to_string()
    }
}

fn is_json(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "json")
}

/// Lists the files and the links to files that git would. It enters no linked directory, and no
/// other repository.
fn walk(start: &Path) -> Result<Vec<PathBuf>, FileError> {
    let mut walker = WalkBuilder::new(start);
    walker
        .hidden(false)
        .ignore(false)
        .require_git(start.ancestors().any(|one| one.join(".git").exists()));
    walker.filter_entry(|entry| entry.file_name() != ".git" && !entry.path().join(".git").exists());
    let mut files = Vec::new();
    for entry in walker.build() {
        let entry =
            entry.map_err(|error| FileError::io("walk", start)(std::io::Error::other(error)))?;
        let ending = entry.path().extension().unwrap_or_default().to_ascii_lowercase();
        let is_wanted = ["yaml", "yml", "json"].iter().any(|wanted| ending == *wanted)
            || entry.file_name() == "Kustomization";
        if is_wanted && entry.path().is_file() {
            files.push(entry.into_path());
        }
    }
    Ok(files)
}

fn remotes_of(root: &Path) -> Vec<String> {
    // In CI the checkout often belongs to another user, and listing its remotes runs nothing of it.
    let output = Command::new("git")
        .args(["-c", "safe.directory=*", "-C"])
        .arg(root)
        .args(["remote", "--verbose"])
        .output();
    let listed = output
        .map(|output| String::from_utf8_lossy(&output.stdout).into_owned())
        .unwrap_or_default();
    listed
        .lines()
        .filter_map(|line| line.split_whitespace().nth(1))
        .map(without_the_protocol)
        .collect()
}

/// Returns `host/path`, which is alike for every way to reach one repository, and holds no password.
fn without_the_protocol(url: &str) -> String {
    let (has_scheme, rest) = url.split_once("://").map_or((false, url), |(_, rest)| (true, rest));
    let rest = rest.rsplit_once('@').map_or(rest, |(_, after_the_user)| after_the_user);
    let (host, path) = rest.split_once(if has_scheme { '/' } else { ':' }).unwrap_or((rest, ""));
    let path = path.trim_matches('/').trim_end_matches(".git");
    format!("{}/{path}", host.split(':').next().unwrap_or_default()).to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_repository_has_several_urls() {
        for url in [
            "https://user:hunter2@Example.org/a/b.git/",
            "ssh://git@example.org:22/a/b",
            "git@example.org:a/b.git",
        ] {
            assert_eq!(without_the_protocol(url), "example.org/a/b");
        }
    }
}
