//! Renders each release once, and finds the releases and trees that a chart's templates declare.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexSet;
use serde_json::Value;

use super::release::Release;
use crate::parallel;
use crate::render::{Charts, HelmTemplate};
use crate::sources::Yaml;
use crate::sources::manifests::{self, is_a_deployer};

#[derive(Default)]
pub struct Renderings {
    pub charts: Arc<Charts>,
    /// Each is under its template and the text of its values.
    known: HashMap<(HelmTemplate, String), Result<String, String>>,
}

impl Renderings {
    pub fn add<'a>(&mut self, releases: impl Iterator<Item = &'a Release>, say: &dyn Fn(&str)) {
        let keys = releases.filter(|release| release.obstacle.is_none()).map(key_of);
        let new = Vec::from_iter(IndexSet::<_>::from_iter(
            keys.filter(|key| !self.known.contains_key(key)),
        ));
        let charts = &*self.charts;
        let outcomes = parallel::for_each(
            &new,
            |(template, values)| template.run(charts, values),
            |done| say(&format!("rendered {done} of {} releases", new.len())),
        );
        self.known.extend(new.into_iter().zip(outcomes));
    }

    /// The release must have been added.
    pub fn of<'a>(&'a self, release: &'a Release) -> Result<&'a str, &'a str> {
        match &release.obstacle {
            Some(obstacle) => Err(obstacle),
            None => self.known[&key_of(release)].as_deref().map_err(String::as_str),
        }
    }

    pub fn deployers_printed_by(&self, release: &Release) -> Vec<Value> {
        let may_have_one =
            |text: &&str| text.contains("toolkit.fluxcd.io/") || text.contains("argoproj.io/");
        let text = self.of(release).ok().filter(may_have_one);
        let Some(mut yaml) = text.and_then(|text| Yaml::parse(text.to_owned()).ok()) else {
            return Vec::new();
        };
        if let Some(namespace) = &release.template.namespace {
            manifests::default_to_namespace(&mut yaml, namespace);
        }
        let objects = manifests::objects(&yaml).into_iter().map(|path| yaml.get(&path));
        objects.filter(|object| is_a_deployer(object)).cloned().collect()
    }
}

fn key_of(release: &Release) -> (HelmTemplate, String) {
    (release.template.clone(), release.text_of_values())
}
