//! Reads Argo CD's Applications.

use std::path::{Path, PathBuf};

use globset::Glob;
use serde_json::Value;

use super::objects::{items_of, text_at};
use super::release::{Layer, LayerHome, Release};
use super::target::{Context, Target, Tree};
use crate::render::{Chart, HelmTemplate};
use crate::sources::{ValuePath, text_of_scalar};

const SETTINGS: [(&str, &str); 5] = [
    ("namespace", "namespace"),
    ("namePrefix", "namePrefix"),
    ("nameSuffix", "nameSuffix"),
    ("patches", "patches"),
    ("replicas", "replicas"),
];

/// Returns what each of the Application's sources deploys.
pub fn targets_of(application: &Value, context: Context) -> Vec<Result<Target, String>> {
    let spec = ValuePath::default().key("spec");
    let count = items_of(&application["spec"]["sources"]).count();
    let mut paths: Vec<_> = (0..count).map(|index| spec.key("sources").index(index)).collect();
    if paths.is_empty() {
        paths.push(spec.key("source"));
    }
    let only_lends_files = |source: &Value| {
        source["ref"].is_string() && source["path"].is_null() && source["chart"].is_null()
    };
    paths.retain(|path| !only_lends_files(path.get(application)));
    paths
        .into_iter()
        .map(|path| Source { application, fields: path.get(application), path, context }.target())
        .collect()
}

/// One of an Application's sources.
struct Source<'a> {
    application: &'a Value,
    fields: &'a Value,
    path: ValuePath,
    context: Context<'a>,
}

impl Source<'_> {
    fn target(&self) -> Result<Target, String> {
        let Self { fields, context, .. } = self;
        if !fields["plugin"].is_null() {
            return Err("a plugin makes its manifests".to_owned());
        }
        if let Some(chart) = context.given_chart {
            return Ok(Target::Release(self.release(chart.clone())));
        }
        let url = text_at(&fields["repoURL"]).ok_or("it names no repository: pass --chart")?;
        if text_at(&fields["chart"]).is_some() || url.starts_with("oci://") {
            // Argo CD spells a registry with no scheme.
            let url = if url.contains("://") { url.to_owned() } else { format!("oci://{url}") };
            let version =
                Some(&fields["targetRevision"]).filter(|one| !one.is_null()).map(text_of_scalar);
            let name = text_at(&fields["chart"]).unwrap_or_default();
            let chart = Chart::in_repository(&url, name, version.as_deref(), false)?;
            return Ok(Target::Release(self.release(chart)));
        }
        let path = path_in(fields, text_at(&fields["path"]).unwrap_or("."), *context)?;
        let overrides = self.refuse_overrides_in(&path);
        if context.checkout.charts.contains(&path) {
            let mut release = self.release(Chart::Local(path));
            release.obstacle = overrides.err().or(release.obstacle);
            return Ok(Target::Release(release));
        }
        overrides?;
        let pattern = |key: &str| {
            let text = text_at(&fields["directory"][key]);
            text.map(Glob::new).transpose().map_err(|error| error.to_string())
        };
        Ok(Target::Tree(Tree {
            is_recursive: fields["directory"]["recurse"] == true,
            include: pattern("include")?,
            exclude: pattern("exclude")?,
            default_namespace: self.destination(),
            ..Tree::deployed_from(&path, context.checkout)?
                .with_settings(&fields["kustomize"], &SETTINGS)
        }))
    }

    /// Argo CD lays these files over the source's own settings.
    fn refuse_overrides_in(&self, directory: &Path) -> Result<(), String> {
        let application = text_at(&self.application["metadata"]["name"]).unwrap_or_default();
        let names =
            [".argocd-source.yaml".to_owned(), format!(".argocd-source-{application}.yaml")];
        match names.iter().find(|name| directory.join(name).exists()) {
            Some(name) => Err(format!("{name} overrides its settings, and is not read")),
            None => Ok(()),
        }
    }

    fn destination(&self) -> Option<String> {
        text_at(&self.application["spec"]["destination"]["namespace"]).map(String::from)
    }

    fn release(&self, chart: Chart) -> Release {
        let helm = &self.fields["helm"];
        let name = text_at(&helm["releaseName"]).or(text_at(&self.application["metadata"]["name"]));
        let flag = |parameter: &Value| {
            let flag = if parameter["forceString"] == true { "--set-string" } else { "--set" };
            let value = text_of_scalar(&parameter["value"]);
            // Argo CD lets a comma part values only in a list.
            let value = if value.starts_with('{') {
                value
            } else {
                value.replace("\\,", ",").replace(',', "\\,")
            };
            format!("{flag}={}={value}", text_of_scalar(&parameter["name"]))
        };
        let template = HelmTemplate {
            chart,
            release: name.unwrap_or_default().to_owned(),
            namespace: text_at(&helm["namespace"]).map(String::from).or(self.destination()),
            overrides: items_of(&helm["parameters"]).map(flag).collect(),
        };
        let mut release = Release::new(template, self.context.checkout);
        release.obstacle = self.add_values(&mut release).err();
        release
    }

    fn add_values(&self, release: &mut Release) -> Result<(), String> {
        let helm = &self.fields["helm"];
        for name in items_of(&helm["valueFiles"]).filter_map(Value::as_str) {
            match self.values_file(name, &release.template.chart) {
                Ok(file)
                    if release.paths().any(|known| *known == file) && release.layers.len() == 1 => {
                }
                Ok(file) => release.layers.push(Layer::of_file(&file, self.context.checkout)?),
                Err(_)
                    if helm["ignoreMissingValueFiles"] == true
                        && matches!(release.template.chart, Chart::Local(_)) => {}
                Err(cause) => return Err(cause),
            }
        }
        // Argo CD ignores the string beside a `valuesObject`, so none may be added to one.
        release.layers.push(
            match helm["values"].as_str().filter(|_| helm["valuesObject"].is_null()) {
                Some(text) => Layer::of_text(
                    text,
                    LayerHome::Text {
                        path: self.path.key("helm").key("values"),
                        text: text.to_owned(),
                    },
                )?,
                None => Layer {
                    values: helm["valuesObject"].clone(),
                    home: LayerHome::Inline(self.path.key("helm").key("valuesObject")),
                },
            },
        );
        match items_of(&helm["fileParameters"]).next() {
            Some(_) => Err("it has fileParameters, which are not read".to_owned()),
            None => Ok(()),
        }
    }

    fn values_file(&self, name: &str, chart: &Chart) -> Result<PathBuf, String> {
        if let Some((reference, path)) =
            name.strip_prefix('$').and_then(|rest| rest.split_once('/'))
        {
            let lender = items_of(&self.application["spec"]["sources"])
                .find(|source| source["ref"] == reference);
            return path_in(
                lender.ok_or_else(|| format!("it has no source `{reference}`"))?,
                path,
                self.context,
            );
        }
        match (chart, text_at(&self.fields["path"])) {
            (Chart::Local(_), _) if name.starts_with('/') => {
                path_in(self.fields, name, self.context)
            }
            (Chart::Local(_), Some(directory)) => {
                path_in(self.fields, &format!("{directory}/{name}"), self.context)
            }
            _ => Err(format!("its values file {name} is inside a remote chart")),
        }
    }
}

fn path_in(source: &Value, path: &str, context: Context) -> Result<PathBuf, String> {
    context.checkout.path_in(text_at(&source["repoURL"]), path, context.file)
}
