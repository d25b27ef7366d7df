//! Reads Flux's Kustomizations and HelmReleases.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::Value;

use super::artifact::Artifact;
use super::objects::{data_of, items_of, text_at};
use super::release::{Layer, LayerHome, Release};
use super::target::{Context, Target, Tree};
use crate::render::{Chart, HelmTemplate};
use crate::sources::{ValuePath, text_of_scalar};

const SETTINGS: [(&str, &str); 5] = [
    ("targetNamespace", "namespace"),
    ("namePrefix", "namePrefix"),
    ("nameSuffix", "nameSuffix"),
    ("patches", "patches"),
    ("images", "images"),
];

pub fn targets_of_kustomization(object: &Value, context: Context) -> Vec<Result<Target, String>> {
    let mut targets = vec![tree_of(object, context).map(Target::Tree)];
    let reference = &object["spec"]["sourceRef"];
    if targets[0].is_err()
        && let Some(generator) = context.objects.referred_to(reference, object, context.file)
    {
        let artifact = Artifact::named(&reference["name"], generator);
        let paths = artifact
            .inputs()
            .flat_map(|input| path_in_the_source(input.source, &input.path, generator, context));
        targets.extend(paths.map(|path| Ok(Target::Unfollowed(path))));
    }
    targets
}

fn tree_of(kustomization: &Value, context: Context) -> Result<Tree, String> {
    let spec = &kustomization["spec"];
    let path = path_in_the_source(
        &spec["sourceRef"],
        text_at(&spec["path"]).unwrap_or("."),
        kustomization,
        context,
    )?;
    let mut tree = Tree::deployed_from(&path, context.checkout)?.with_settings(spec, &SETTINGS);
    if spec["postBuild"].is_object() {
        let references = items_of(&spec["postBuild"]["substituteFrom"]);
        let found = references.filter_map(|one| {
            data_of(context.objects.referred_to(one, kustomization, context.file)?)
        });
        let mut variables = BTreeMap::from_iter(found.flatten());
        let inline = spec["postBuild"]["substitute"].as_object().into_iter().flatten();
        variables.extend(inline.map(|(name, value)| (name.clone(), text_of_scalar(value))));
        tree.variables = Some(variables);
    }
    Ok(tree)
}

/// A GitRepository that no file holds is the one that Flux was installed with, and so this checkout.
fn path_in_the_source(
    reference: &Value,
    path: &str,
    user: &Value,
    context: Context,
) -> Result<PathBuf, String> {
    let source = context.objects.referred_to(reference, user, context.file);
    if let Some(generator) = source.filter(|_| reference["kind"] == "ExternalArtifact") {
        let origin = Artifact::named(&reference["name"], generator).origin_of(path);
        let origin = origin.ok_or_else(|| {
            format!("{} is not a plain copy of one directory of this checkout", title_of(reference))
        })?;
        return path_in_the_source(origin.source, &origin.path, generator, context);
    }
    if reference["kind"] != "GitRepository" {
        return Err(format!(
            "its files come from {}, and not from this checkout",
            title_of(reference)
        ));
    }
    context.checkout.path_in(
        source.and_then(|source| source["spec"]["url"].as_str()),
        path,
        context.file,
    )
}

pub fn release_of(object: &Value, context: Context) -> Result<Release, String> {
    let spec = &object["spec"];
    let target = text_at(&spec["targetNamespace"]);
    let own_name = text_at(&object["metadata"]["name"]).unwrap_or_default();
    let by_default =
        || target.map_or(own_name.to_owned(), |namespace| format!("{namespace}-{own_name}"));
    let template = HelmTemplate {
        chart: context.given_chart.cloned().map_or_else(|| chart_of(object, context), Ok)?,
        release: text_at(&spec["releaseName"]).map_or_else(by_default, String::from),
        namespace: target.or(text_at(&object["metadata"]["namespace"])).map(String::from),
        overrides: Vec::new(),
    };
    let mut release = Release::new(template, context.checkout);
    release.obstacle = add_values(&mut release, object, context).err();
    Ok(release)
}

fn chart_of(release: &Value, context: Context) -> Result<Chart, String> {
    let find = |reference: &Value, user| {
        context
            .objects
            .referred_to(reference, user, context.file)
            .ok_or_else(|| format!("no file holds its {}", title_of(reference)))
    };
    let reference = &release["spec"]["chartRef"];
    let (user, spec) = match reference["kind"].as_str() {
        None => (release, &release["spec"]["chart"]["spec"]),
        Some("HelmChart") => find(reference, release).map(|chart| (chart, &chart["spec"]))?,
        Some(_) => {
            let source = &find(reference, release)?["spec"];
            let url = text_at(&source["url"]).unwrap_or_default();
            let version = text_at(&source["ref"]["semver"]).or(text_at(&source["ref"]["tag"]));
            let digest = text_at(&source["ref"]["digest"]).filter(|_| version.is_none());
            let url = digest.map_or(url.to_owned(), |digest| format!("{url}@{digest}"));
            return Chart::in_repository(&url, "", version, source["insecure"] == true);
        }
    };
    let name = text_at(&spec["chart"]).ok_or("it names no chart: pass --chart")?;
    if spec["sourceRef"]["kind"] != "HelmRepository" {
        return path_in_the_source(&spec["sourceRef"], name, user, context).map(Chart::Local);
    }
    let source = &find(&spec["sourceRef"], user)?["spec"];
    let version = Some(&spec["version"]).filter(|version| !version.is_null()).map(text_of_scalar);
    Chart::in_repository(
        text_at(&source["url"]).unwrap_or_default(),
        name,
        version.as_deref(),
        source["insecure"] == true,
    )
}

fn add_values(release: &mut Release, object: &Value, context: Context) -> Result<(), String> {
    let spec = &object["spec"];
    let chart = &spec["chart"]["spec"];
    let defaults = release.layers.first().map(|layer| layer.home.clone());
    let count_before = release.layers.len();
    for file in items_of(&chart["valuesFiles"]).filter_map(Value::as_str) {
        let path = path_in_the_source(&chart["sourceRef"], file, object, context)?;
        release.layers.push(Layer::of_file(&path, context.checkout)?);
    }
    // Flux puts these files in the place of the chart's values.yaml, which Helm always reads.
    let listed = &release.layers[count_before..];
    if let Some(defaults) = defaults
        && !listed.is_empty()
        && !listed.iter().any(|layer| layer.home == defaults)
    {
        return Err("its valuesFiles leave out the chart's values.yaml".to_owned());
    }
    for reference in items_of(&spec["valuesFrom"]) {
        let title = title_of(reference);
        let source = context.objects.referred_to(reference, object, context.file);
        let data = source
            .map(|source| {
                data_of(source).ok_or_else(|| format!("its values in {title} are encrypted"))
            })
            .transpose()?;
        let key = text_at(&reference["valuesKey"]).unwrap_or("values.yaml");
        match (data.and_then(|mut data| data.remove(key)), text_at(&reference["targetPath"])) {
            (None, _) if reference["optional"] == true => {}
            (None, _) => return Err(format!("no file holds its values in {title}")),
            (Some(value), Some(path)) => {
                release.template.overrides.push(format!("--set={path}={value}"))
            }
            (Some(text), None) => release.layers.push(Layer::of_text(
                &text,
                LayerHome::ConfigMap { name: title, text: text.clone() },
            )?),
        }
    }
    let path = ValuePath::default().key("spec").key("values");
    release.layers.push(Layer { values: spec["values"].clone(), home: LayerHome::Inline(path) });
    if spec["postRenderers"].to_string().contains("resources") {
        return Err("its postRenderers change resources".to_owned());
    }
    Ok(())
}

fn title_of(reference: &Value) -> String {
    ["kind", "name"].map(|key| reference[key].as_str().unwrap_or_default()).join("/")
}
