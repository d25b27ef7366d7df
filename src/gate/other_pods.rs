//! Finds the pods of a file that no result covers. A check that ignored them could pass a pod with
//! no request.

use std::collections::{HashMap, HashSet};

use serde::Serialize;

use super::entry::RequestEntry;
use super::matching::{last_name_of, runs_image};
use super::placement::Placement;
use super::{Finding, GateError, Verdict};
use crate::sizing::{Warning, WarningKind};
use crate::targets::{
    ComposeService, EPHEMERAL_STORAGE, Target, TargetContainer, TargetPod, ValuePath, ValuesPlace,
    Yaml, spelling_in,
};
use crate::units::Bytes;

#[derive(Debug, Serialize)]
pub struct OtherPod {
    pub name: String,
    pub line: usize,
    /// The pod's effective request. A request of 0 buys nothing, and so counts as none.
    pub request_bytes: Option<Bytes>,
    /// The warning that the pod gets if it has no request.
    #[serde(skip)]
    warning: Option<Warning>,
    /// Whether only `helm test` runs the pod. Such a pod is not worth a warning on every run.
    #[serde(skip)]
    is_chart_test: bool,
}

impl OtherPod {
    /// Returns the failure that `--all-pods` reports if this pod has no request.
    pub fn as_failure(&self) -> Option<Finding> {
        Some(Finding {
            failure: Some(Verdict::Missing),
            line: self.line,
            message: self.warning.as_ref()?.to_string(),
            is_about_the_request: true,
        })
    }
}

/// The measured containers, grouped by the last part of their image's name, such as `nginx`. Each
/// is listed under both the measured image and the image that the file names.
type EntriesByImage<'a> = HashMap<&'a str, Vec<&'a RequestEntry>>;

/// A pod as the file shows it, or why its request cannot be known.
type ShownPod = Result<TargetPod, GateError>;

impl Placement<'_> {
    /// Returns the warnings that come from comparing the results with this file, and not from the
    /// results alone.
    pub fn warnings(&self) -> Vec<Warning> {
        self.warnings_about(&self.pods)
    }

    /// Does as [`Self::warnings`] does, for the pods with whatever sizes an edit would give them.
    pub(super) fn warnings_about(&self, pods: &[TargetPod]) -> Vec<Warning> {
        let mut warnings = Vec::new();
        for entry in &self.entries {
            warnings.extend(self.other_image(entry.container, &entry.largest));
            if entry.is_unread {
                warnings.push(Warning::about(&entry.name, WarningKind::UnreadConstant));
            }
        }
        warnings.extend(self.cluster_warnings(pods));
        let others = self.other_pods().into_iter().filter(|pod| !pod.is_chart_test);
        warnings.extend(others.filter_map(|pod| pod.warning));
        warnings
    }

    /// Returns the file's pods that no result is for. Pods whose requests cannot be known are left
    /// out.
    pub fn other_pods(&self) -> Vec<OtherPod> {
        let reached = self.entries.iter().flat_map(RequestEntry::reached);
        let measured: HashSet<&ValuePath> = reached.map(|id| &self.pods[id.pod].path).collect();
        let pods = self.shown_pods().into_iter().flatten();
        let unmeasured = pods.filter(|pod| !measured.contains(&pod.path));
        let by_image = self.entries_by_image();
        unmeasured
            .map(|pod| self.describe(&pod, &by_image))
            .chain(self.charts_own_default())
            .collect()
    }

    /// Returns the pod that Inspect's Helm chart, agent-env, adds where a file has no `default`
    /// service.
    fn charts_own_default(&self) -> Option<OtherPod> {
        let (yaml, has_default) = match (self.target, &self.rendering) {
            (Target::Compose(yaml), None) => (yaml, ComposeService::default_name(yaml).is_some()),
            (Target::Values(yaml), None) if !self.agent_env_pods(yaml).is_empty() => {
                (yaml, yaml.documents[0]["services"].get("default").is_some())
            }
            _ => return None,
        };
        if has_default {
            return None;
        }
        let path = ValuePath::document(0).key("services").key("default");
        Some(OtherPod {
            name: path.to_string(),
            line: yaml.line(&path),
            request_bytes: None,
            warning: Some(Warning::about(path.to_string(), WarningKind::ChartsOwnDefault)),
            is_chart_test: false,
        })
    }

    /// Refuses a file whose pods cannot all be read from it. `--all-pods` must not pass a file just
    /// because it cannot see into it.
    pub fn require_every_pod_shown(&self) -> Result<(), GateError> {
        let pods = self.shown_pods();
        if pods.is_empty() {
            return Err(GateError::NoPodShown);
        }
        if let Target::Compose(yaml) = self.target
            && self.rendering.is_none()
            && yaml.documents[0]["include"][0] != serde_json::Value::Null
        {
            return Err(GateError::Includes);
        }
        for pod in pods {
            pod?;
        }
        Ok(())
    }

    fn shown_pods(&self) -> Vec<ShownPod> {
        if self.rendering.is_some() {
            return self.pods.iter().cloned().map(Ok).collect();
        }
        match self.target {
            Target::Python(_) => Vec::new(),
            Target::Manifests(_) => self.finder.pods.iter().map(unless_a_patch).collect(),
            Target::Compose(yaml) => {
                ComposeService::all(yaml).iter().map(|service| Ok(service.pod()?)).collect()
            }
            Target::Values(yaml) => self.agent_env_pods(yaml),
        }
    }

    /// Returns the pods under `services`, if the file looks like values for agent-env, Inspect's
    /// Helm chart. Some further sign of that chart is required, since other charts keep Kubernetes
    /// Services under the same key.
    fn agent_env_pods(&self, yaml: &Yaml) -> Vec<ShownPod> {
        let path = ValuePath::document(0).key("services");
        let Some(services) = yaml.get(&path).as_object() else { return Vec::new() };
        let is_agent_env = services.contains_key("default")
            || services.values().any(|service| service["image"].is_string())
            || self.pods.iter().any(|pod| pod.path.parent() == path);
        if !is_agent_env {
            return Vec::new();
        }
        let names =
            services.iter().filter(|(_, service)| service.is_object()).map(|(name, _)| name);
        let spelling = spelling_in(&yaml.documents).unwrap_or(EPHEMERAL_STORAGE);
        names.map(|name| Ok(ValuesPlace::find(yaml, name, false)?.pod(yaml, spelling)?)).collect()
    }

    fn describe(&self, pod: &TargetPod, by_image: &EntriesByImage) -> OtherPod {
        let name = pod.object.as_ref().map_or(pod.path.to_string(), ToString::to_string);
        let main = pod.containers.iter().find(|container| !container.is_init);
        let request = pod.total_request();
        let request_bytes = request.filter(|request| *request > Bytes::ZERO);
        let mut warning = None;
        if request_bytes.is_none() {
            let twin = main.and_then(|container| self.twin_of(container, by_image));
            let kind = WarningKind::UnsizedPod { twin, key: self.key_for(pod, main) };
            warning = Some(Warning::about(&name, kind));
        }
        // A line number in rendered manifests would not point into the user's file.
        let line = if self.rendering.is_some() { None } else { main.map(|main| main.line) };
        OtherPod {
            name,
            line: line.unwrap_or(1),
            request_bytes,
            warning,
            is_chart_test: pod.is_chart_test,
        }
    }

    fn entries_by_image(&self) -> EntriesByImage<'_> {
        let mut by_image = EntriesByImage::new();
        for entry in &self.entries {
            let in_file = &entry.container.get(&self.pods).image;
            for image in in_file.iter().chain([&entry.largest.set_by().image]) {
                by_image.entry(last_name_of(image)).or_default().push(entry);
            }
        }
        by_image
    }

    /// Returns the name of a measured service that has the same image as `container`.
    fn twin_of(&self, container: &TargetContainer, by_image: &EntriesByImage) -> Option<String> {
        let has_its_image = |entry: &&RequestEntry| {
            let need = entry.largest.set_by();
            let image_in_file = &entry.container.get(&self.pods).image;
            runs_image(container, &need.image, &need.image_id)
                || (container.image.is_some() && container.image == *image_in_file)
        };
        let twin = by_image
            .get(last_name_of(container.image.as_ref()?))?
            .iter()
            .copied()
            .find(has_its_image)?;
        Some(twin.largest.set_by().service.clone())
    }

    /// Returns the key that `--also` takes for the pod's `main` container, or a placeholder for it.
    fn key_for(&self, pod: &TargetPod, main: Option<&TargetContainer>) -> String {
        let container = main.map_or("", |main| main.name.as_str());
        match (self.target, &pod.object) {
            (Target::Python(_), _) => "CONSTANT".to_owned(),
            (_, None) => pod.path.last_key().unwrap_or_default().to_owned(),
            // Inspect's Helm chart, agent-env, names a container after its key in the file.
            (Target::Values(yaml) | Target::Compose(yaml), Some(_))
                if yaml.documents[0]["services"].get(container).is_some() =>
            {
                container.to_owned()
            }
            (Target::Compose(_), Some(_)) => "KEY".to_owned(),
            (_, Some(object)) => format!("{}/{container}", object.full_title()),
        }
    }
}

fn unless_a_patch(pod: &TargetPod) -> ShownPod {
    match &pod.object {
        Some(object) if pod.is_patch => Err(GateError::Patch(object.to_string())),
        _ => Ok(pod.clone()),
    }
}
