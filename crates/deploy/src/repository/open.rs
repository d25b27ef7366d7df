//! Turns what a repository deploys into sources.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use indexmap::IndexMap;
use model::files::FileError;
use model::identity::ContainerRef;
use serde_json::Value;

use super::checkout::Checkout;
use super::discovery::{Build, Discovery, Explorer, FoundRelease};
use super::objects::Objects;
use super::parallel;
use super::release::Release;
use super::usage::{Usage, is_a_deployer};
use super::write_back::{Repository, Unit};
use crate::render::{Chart, Charts, HelmTemplate, SharedScratch, read_chart};
use crate::sources::{
    ChartValues, FileKind, Home, ParsedFile, Renderer, SourceError, SourceFile, Yaml, manifests,
    pods_in,
};

/// These can be large, and hold neither a pod nor a rule for pods.
const KINDS_WITHOUT_PODS: [&str; 3] = ["CustomResourceDefinition", "ConfigMap", "Secret"];
const KINDS_OF_RULES: [&str; 2] = ["LimitRange", "ResourceQuota"];

pub struct RepositoryOptions {
    /// The chart that replaces each release's own.
    pub chart: Option<PathBuf>,
    /// The name of the release of a chart that nothing uses.
    pub release: Option<String>,
    /// It is told of each rendering.
    pub say: Rc<dyn Fn(&str)>,
}

/// Says whether a file holds one of Flux's or Argo CD's objects, and so is read as a repository is.
pub fn holds_releases(file: &ParsedFile) -> bool {
    let (ParsedFile::Manifests(yaml) | ParsedFile::Values(yaml)) = file else { return false };
    manifests::objects(yaml).iter().any(|path| is_a_deployer(yaml.get(path)))
}

/// Returns a source for each file, overlay and release that is deployed from `paths`, and one with no
/// pods for each that cannot be rendered.
pub fn open(paths: &[PathBuf], options: &RepositoryOptions) -> Result<Vec<SourceFile>, FileError> {
    let checkout = Checkout::read(paths)?;
    let objects = Objects::as_written(&checkout);
    let usage = Usage::of(&checkout, &objects);
    let scratch = SharedScratch::default();
    let given_chart = options.chart.as_deref().map(Chart::as_given);
    let explorer = Explorer {
        checkout: &checkout,
        usage: &usage,
        given_chart: given_chart.as_ref(),
        scratch: &scratch,
        say: &*options.say,
    };
    let Discovery { builds, mut releases, unrendered } = explorer.explore(objects);
    let unused = usage.unused_charts.iter().filter(|chart| checkout.is_named(chart));
    releases.extend(unused.filter_map(|chart| release_of_unused(chart, &checkout, options)));

    let mut opener = Opener { checkout: &checkout, opened: Vec::new(), unrendered };
    builds.iter().enumerate().for_each(|(index, build)| opener.add_build(index, build));
    opener.add_releases(releases, options);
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
        Rc::new(Repository { checkout, usage, builds, units, scratch, say: options.say.clone() });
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

fn release_of_unused(
    chart: &Path,
    checkout: &Checkout,
    options: &RepositoryOptions,
) -> Option<FoundRelease> {
    let description = checkout
        .files
        .get(&chart.join("Chart.yaml"))
        .map_or(&Value::Null, |yaml| &yaml.documents[0]);
    let name =
        options.release.as_deref().or(description["name"].as_str()).unwrap_or("release-name");
    let template = HelmTemplate {
        chart: Chart::Local(chart.to_owned()),
        release: name.to_owned(),
        namespace: None,
        overrides: Vec::new(),
    };
    let release = Release::new(template, checkout);
    let file = Some(chart.join("values.yaml"))
        .filter(|file| file.is_file())
        .unwrap_or(chart.join("Chart.yaml"));
    (description["type"] != "library").then(|| FoundRelease {
        release,
        declared_by: None,
        file,
        root: chart.to_owned(),
    })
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
        let file = build.file(self.checkout);
        let is_among =
            |kinds: &[&str], fields: &Value| kinds.iter().any(|kind| fields["kind"] == *kind);
        let is_shown = |position: &usize| {
            let object = &build.objects[*position];
            build.is_plain()
                || is_among(&KINDS_OF_RULES, &object.fields)
                || (object.is_wanted && !is_among(&KINDS_WITHOUT_PODS, &object.fields))
        };
        let shown: Vec<_> = (0..build.objects.len()).filter(is_shown).collect();
        let text = match self.checkout.files.get(file).filter(|_| build.is_plain()) {
            Some(yaml) => yaml.text.clone(),
            None => shown
                .iter()
                .map(|position| format!("---\n{}\n", build.objects[*position].fields))
                .collect(),
        };
        let mut yaml = match Yaml::parse(text) {
            Ok(yaml) => yaml,
            Err(cause) => return self.unrendered.push((file.to_owned(), cause.to_string())),
        };
        if let Some(namespace) = &build.tree.default_namespace {
            manifests::default_to_namespace(&mut yaml, namespace);
        }
        let paths = manifests::objects(&yaml);
        let has_pods = paths.iter().any(|path| !pods_in(&yaml, path).is_empty());
        let has_rules = paths.iter().any(|path| is_among(&KINDS_OF_RULES, yaml.get(path)));
        if !(has_pods || has_rules) || !build.objects.iter().any(|object| object.is_wanted) {
            return;
        }
        let source = match manifests::require_separators(&yaml) {
            Ok(()) if self.checkout.is_encrypted(file) => {
                Err(SourceError::InRepository("it is encrypted".to_owned()))
            }
            outcome => outcome.map(|()| (ParsedFile::Manifests(yaml), Vec::new())),
        };
        self.add(
            file,
            &build.root,
            source,
            Unit::Objects { build: index, positions: paths.into_iter().zip(shown).collect() },
        );
    }

    fn add_releases(&mut self, releases: Vec<FoundRelease>, options: &RepositoryOptions) {
        let charts = Rc::new(Charts::default());
        let jobs: Vec<_> = releases
            .iter()
            .map(|found| (&found.release, format!("{:#}", found.release.values())))
            .collect();
        let shared_charts = &*charts;
        let renderings = parallel::for_each(
            &jobs,
            |(release, values)| {
                release
                    .obstacle
                    .clone()
                    .map_or_else(|| release.template.run(shared_charts, values), Err)
            },
            |done| (options.say)(&format!("rendered {done} of {} releases", jobs.len())),
        );
        let all_values: Vec<_> = jobs.into_iter().map(|(_, values)| values).collect();
        for ((found, values), rendering) in releases.into_iter().zip(all_values).zip(renderings) {
            let template = found.release.template.clone();
            let rendering = match rendering {
                Ok(rendering) => rendering,
                Err(cause) => {
                    self.unrendered
                        .push((found.file, format!("the release {}: {cause}", template.release)));
                    continue;
                }
            };
            if let Some(deployer) = deployer_in(&rendering) {
                self.unrendered.push((
                    found.file.clone(),
                    format!("its chart's templates fill in {deployer}"),
                ));
            }
            let renderer = ReleaseRenderer {
                template,
                charts: charts.clone(),
                first: Some(rendering).into(),
                say: options.say.clone(),
            };
            let source = Yaml::parse(values)
                .map(|yaml| (ParsedFile::Values(yaml), vec![Box::new(renderer) as _]));
            self.add(
                &found.file.clone(),
                &found.root.clone(),
                source.map_err(SourceError::from),
                Unit::Release(Box::new(found)),
            );
        }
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

/// A release that a chart prints has no file of its own that could be edited.
fn deployer_in(rendering: &str) -> Option<ContainerRef> {
    let may_have_one =
        rendering.contains("toolkit.fluxcd.io/") || rendering.contains("argoproj.io/");
    let yaml = may_have_one.then(|| Yaml::parse(rendering.to_owned()).ok())??;
    manifests::objects(&yaml)
        .iter()
        .map(|path| yaml.get(path))
        .find(|one| is_a_deployer(one))
        .map(ContainerRef::of_object)
}

struct ReleaseRenderer {
    template: HelmTemplate,
    charts: Rc<Charts>,
    /// The rendering of the unedited values, which was made beside all the others.
    first: RefCell<Option<String>>,
    say: Rc<dyn Fn(&str)>,
}

impl Renderer for ReleaseRenderer {
    fn render(&self, values: &str) -> Result<String, String> {
        self.first.take().map(Ok).unwrap_or_else(|| {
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
