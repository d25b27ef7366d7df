//! Turns what a repository deploys into sources.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use indexmap::IndexMap;
use model::files::FileError;
use serde_json::Value;

use super::checkout::Checkout;
use super::discovery::{Build, Discovery, FoundRelease, Object};
use super::inventory::{Inventory, RepositoryOptions, Say};
use super::renderings::Renderings;
use super::write_back::{Repository, Unit};
use crate::render::{Charts, HelmTemplate, SharedScratch, read_chart};
use crate::sources::{
    ChartValues, FileKind, Home, ParsedFile, Renderer, SourceError, SourceFile, ValuePath, Yaml,
    manifests, pods_in,
};

/// These can be large, and hold neither a pod nor a rule for pods.
const KINDS_WITHOUT_PODS: [&str; 3] = ["CustomResourceDefinition", "ConfigMap", "Secret"];
const KINDS_OF_RULES: [&str; 2] = ["LimitRange", "ResourceQuota"];
/// Says whether a file holds one of Flux's or Argo CD's objects, and so is read as a repository is.
pub fn holds_releases(file: &ParsedFile) -> bool {
    let (ParsedFile::Manifests(yaml) | ParsedFile::Values(yaml)) = file else { return false };
    manifests::objects(yaml).iter().any(|path| manifests::is_a_deployer(yaml.get(path)))
}

/// Returns a source for each file, overlay and release that is deployed from `paths`, and one with no
/// pods for each that cannot be rendered.
pub fn open(paths: &[PathBuf], options: &RepositoryOptions) -> Result<Vec<SourceFile>, FileError> {
    let checkout = Checkout::read(paths)?;
    let scratch = SharedScratch::default();
    let Inventory { usage, discovery, renderings } = Inventory::of(&checkout, options, &scratch);
    let Discovery { builds, releases, unrendered } = discovery;

    let mut opener = Opener { checkout: &checkout, opened: Vec::new(), unrendered };
    let of_files = builds.iter().enumerate().filter(|(_, build)| !build.is_printed);
    of_files.for_each(|(index, build)| opener.add_build(index, build));
    releases.into_iter().for_each(|found| opener.add_release(found, &renderings, options));
    opener.add_compose_files();
    let Opener { opened, unrendered, .. } = opener;

    let mut causes = IndexMap::<_, Vec<_>>::new();
    for (path, cause) in unrendered {
        let known = causes.entry(checkout.name_of(&path)).or_default();
        known.extend((!known.contains(&cause)).then_some(cause));
    }
    let (files, units): (Vec<_>, Vec<_>) = opened
        .into_iter()
        .map(|(file, unit, root)| ((file, checkout.name_of(&root)), unit))
        .unzip();
    let repository =
        Arc::new(Repository { checkout, usage, builds, units, scratch, say: options.say.clone() });
    let housed = files.into_iter().enumerate().map(|(index, (file, deployed_from))| {
        let is_release_name_guessed =
            matches!(&repository.units[index], Unit::Release(found) if found.declared_by.is_none());
        SourceFile {
            home: Some(Home {
                repository: repository.clone(),
                index,
                deployed_from,
                is_release_name_guessed,
            }),
            ..file
        }
    });
    let unrendered = causes.into_iter().map(|(name, all)| {
        SourceFile::unrendered(&name, SourceError::InRepository(all.join("; ")))
    });
    let mut all: Vec<_> = housed.chain(unrendered).collect();
    all.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(all)
}

struct Opener<'a> {
    checkout: &'a Checkout,
    /// Each source, with what it was made from and the root that led to it.
    opened: Vec<(SourceFile, Unit, PathBuf)>,
    unrendered: Vec<(PathBuf, String)>,
}

impl Opener<'_> {
    fn add(
        &mut self,
        file: &Path,
        root: &Path,
        source: Result<(ParsedFile, Vec<Box<dyn Renderer>>), SourceError>,
        unit: Unit,
    ) {
        match source.and_then(|(parsed, renderers)| {
            SourceFile::new(&self.checkout.name_of(file), parsed, renderers)
        }) {
            Ok(source) => self.opened.push((
                SourceFile { path: file.to_owned(), ..source },
                unit,
                root.to_owned(),
            )),
            Err(SourceError::NothingRendered) => {}
            Err(cause) => self.unrendered.push((file.to_owned(), cause.to_string())),
        }
    }

    fn add_build(&mut self, index: usize, build: &Build) {
        if !build.objects.iter().any(|object| object.is_wanted) {
            return;
        }
        let file = build.file(self.checkout);
        let (text, shown) = text_of(build, self.checkout);
        let yaml = match Yaml::parse(text) {
            Ok(yaml) => yaml,
            Err(cause) => return self.unrendered.push((file.to_owned(), cause.to_string())),
        };
        let paths = manifests::objects(&yaml);
        let is_judged = |path: &ValuePath| {
            !pods_in(&yaml, path).is_empty() || is_among(&KINDS_OF_RULES, yaml.get(path))
        };
        if !paths.iter().any(is_judged) {
            return;
        }
        let source = match self.checkout.files.get(file).map(manifests::require_separators) {
            Some(Err(cause)) => Err(cause),
            _ if self.checkout.is_encrypted(file) => {
                Err(SourceError::InRepository("it is encrypted".to_owned()))
            }
            _ => Ok((ParsedFile::Manifests(yaml), Vec::new())),
        };
        let positions = paths.into_iter().zip(shown).collect();
        self.add(file, &build.root, source, Unit::Objects { build: index, positions });
    }

    fn add_release(
        &mut self,
        found: FoundRelease,
        renderings: &Renderings,
        options: &RepositoryOptions,
    ) {
        let template = found.release.template.clone();
        let rendering = match renderings.of(&found.release) {
            Ok(rendering) => rendering.to_owned(),
            Err(cause) => {
                let cause = format!("the release {}: {cause}", template.release);
                return self.unrendered.push((found.file, cause));
            }
        };
        let renderer = ReleaseRenderer {
            template,
            charts: renderings.charts.clone(),
            first: Some(rendering).into(),
            say: options.say.clone(),
        };
        let source = Yaml::parse(found.release.text_of_values())
            .map(|yaml| (ParsedFile::Values(yaml), vec![Box::new(renderer) as _]));
        self.add(
            &found.file.clone(),
            &found.root.clone(),
            source.map_err(SourceError::from),
            Unit::Release(Box::new(found)),
        );
    }

    fn add_compose_files(&mut self) {
        let checkout = self.checkout;
        for (file, yaml) in checkout
            .files
            .iter()
            .filter(|(file, _)| checkout.is_named(file) && !checkout.is_in_a_chart(file))
        {
            if yaml.documents[0]["services"].is_object()
                && checkout.may_be_edited(file)
                && FileKind::of_yaml(yaml, Some(file)) == Ok(FileKind::Compose)
            {
                let parsed =
                    ParsedFile::parse(yaml.text.clone(), Some(FileKind::Compose), Some(file));
                self.add(
                    file,
                    file,
                    parsed.map(|parsed| (parsed, Vec::new())),
                    Unit::File(file.clone()),
                );
            }
        }
    }
}

fn is_among(kinds: &[&str], fields: &Value) -> bool {
    kinds.iter().any(|kind| fields["kind"] == *kind)
}

/// Returns the manifests as they are deployed, and the position in the build of each of their objects.
fn text_of(build: &Build, checkout: &Checkout) -> (String, Vec<usize>) {
    let positions = 0..build.objects.len();
    if build.is_plain() && build.tree.default_namespace.is_none() {
        return (checkout.files[&build.tree.path].text.clone(), positions.collect());
    }
    let is_shown = |position: &usize| {
        let Object { fields, is_wanted, .. } = &build.objects[*position];
        is_among(&KINDS_OF_RULES, fields) || (*is_wanted && !is_among(&KINDS_WITHOUT_PODS, fields))
    };
    let shown: Vec<_> = positions.filter(is_shown).collect();
    let document = |position: &usize| format!("---\n{}\n", build.objects[*position].fields);
    (shown.iter().map(document).collect(), shown)
}

struct ReleaseRenderer {
    template: HelmTemplate,
    charts: Arc<Charts>,
    /// The rendering of the unedited values, which was made beside all the others.
    first: Mutex<Option<String>>,
    say: Say,
}

impl Renderer for ReleaseRenderer {
    fn render(&self, values: &str) -> Result<String, String> {
        let first = self.first.lock().unwrap_or_else(PoisonError::into_inner).take();
        first.map(Ok).unwrap_or_else(|| {
            (self.say)(&format!("trying an edit of the release {}", self.template.release));
            self.template.run(&self.charts, values)
        })
    }

    fn chart_values(&self) -> Result<ChartValues, String> {
        let chart = read_chart(&self.charts.path_of(&self.template.chart)?)
            .map_err(|error| error.to_string())?;
        let mut values = ChartValues::default();
        chart.iter().for_each(|chart| values.add(chart));
        Ok(values)
    }

    fn command(&self) -> String {
        format!("helm template {} {}", self.template.release, self.template.chart)
    }

    fn is_chosen_by_the_user(&self) -> bool {
        true
    }

    fn namespace(&self) -> Option<&str> {
        self.template.namespace.as_deref()
    }
}
