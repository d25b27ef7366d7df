//! Finds and renders all that a checkout deploys, even through the deployers that its charts print.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexSet;
use serde_json::Value;

use super::checkout::Checkout;
use super::discovery::{Discovery, Explorer, FoundRelease};
use super::objects::Objects;
use super::release::Release;
use super::renderings::Renderings;
use super::target::{PrintedDeployer, Target};
use super::usage::{Usage, declared_targets};
use crate::render::{Chart, HelmTemplate, SharedScratch, read_chart};

/// A deployer names the repository that it reads by one of these keys.
const SIGNS_OF_A_DEPLOYER: [&str; 2] = ["repoURL", "sourceRef"];
/// The limit ends a circle of charts that print each other's releases.
const DEEPEST_PRINTING: usize = 4;

pub struct RepositoryOptions {
    /// The chart that replaces each release's own.
    pub chart: Option<PathBuf>,
    /// The name of the release of a chart that nothing uses.
    pub release: Option<String>,
    /// It is told of each rendering.
    pub say: Say,
}

pub type Say = Arc<dyn Fn(&str) + Send + Sync>;

pub struct Inventory {
    pub usage: Usage,
    pub discovery: Discovery,
    pub renderings: Renderings,
}

impl Inventory {
    /// What a printed deployer uses is no root and may be shared, so the search starts again until the
    /// printed deployers stay the same.
    pub fn of(checkout: &Checkout, options: &RepositoryOptions, scratch: &SharedScratch) -> Self {
        let given_chart = options.chart.as_deref().map(Chart::as_given);
        let mut renderings = Renderings::default();
        let mut printed = Vec::new();
        let mut depth = 0;
        loop {
            let objects = Objects::as_written(checkout);
            let declared = declared_targets(checkout, &objects, &printed);
            let usage = Usage::of(checkout, &declared);
            let explorer = Explorer {
                checkout,
                usage: &usage,
                printed: &printed,
                given_chart: given_chart.as_ref(),
                scratch,
                say: &*options.say,
            };
            let mut discovery = explorer.explore(objects);
            let unused = usage.unused_charts.iter();
            let (named, others): (Vec<_>, Vec<_>) = unused
                .filter_map(|chart| release_of_unused(chart, checkout, options))
                .partition(|found| checkout.is_named(&found.root));
            discovery.releases.extend(named);
            let elsewhere = printers_elsewhere(declared, others, &discovery.releases);

            let wanted = discovery.releases.iter().map(|found| (found, true));
            let all = Vec::from_iter(wanted.chain(elsewhere.iter().map(|found| (found, false))));
            renderings.add(all.iter().map(|(found, _)| &found.release), &*options.say);
            let now_printed = printed_by(&all, &renderings);
            if now_printed == printed || depth == DEEPEST_PRINTING {
                let cause = "charts print its releases in a circle, or in too long a chain";
                let known = HashSet::<_>::from_iter(&printed);
                let unsettled = now_printed.into_iter().filter(|one| !known.contains(one));
                discovery.unrendered.extend(unsettled.map(|one| (one.file, cause.to_owned())));
                return Self { usage, discovery, renderings };
            }
            printed = now_printed;
            depth += 1;
        }
    }
}

/// Returns the releases that are not wanted, but may print a deployer that uses a file which is.
fn printers_elsewhere(
    declared: Vec<(&Path, Target)>,
    of_unused_charts: Vec<FoundRelease>,
    wanted: &[FoundRelease],
) -> Vec<FoundRelease> {
    let wanted = HashSet::<_>::from_iter(
        wanted.iter().map(|found| (found.file.as_path(), &found.release.template.release)),
    );
    let of_objects = declared.into_iter().filter_map(|(file, target)| match target {
        Target::Release(release) if !wanted.contains(&(file, &release.template.release)) => {
            Some(FoundRelease { release, declared_by: None, file: file.into(), root: file.into() })
        }
        _ => None,
    });
    of_objects
        .chain(of_unused_charts)
        .filter(|found| may_print_a_deployer(&found.release))
        .collect()
}

/// A remote chart can know of this checkout only through its values.
fn may_print_a_deployer(release: &Release) -> bool {
    let has_a_sign = |text: &String| SIGNS_OF_A_DEPLOYER.iter().any(|sign| text.contains(sign));
    let local = match &release.template.chart {
        Chart::Local(directory) => read_chart(directory).ok().flatten(),
        Chart::Remote { .. } => None,
    };
    has_a_sign(&release.text_of_values())
        || local.is_some_and(|chart| chart.templates.iter().any(has_a_sign))
}

/// Each release comes with whether it is wanted. A chart that prints its own Application is rendered
/// for that and for the one that started it, and what both print counts once.
fn printed_by(releases: &[(&FoundRelease, bool)], renderings: &Renderings) -> Vec<PrintedDeployer> {
    let mut printed = IndexSet::new();
    for &(FoundRelease { release, file, root, .. }, is_wanted) in releases {
        for fields in renderings.deployers_printed_by(release) {
            let (file, root) = (file.clone(), root.clone());
            printed.insert(PrintedDeployer { fields, file, root, is_wanted });
        }
    }
    printed.into_iter().collect()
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
