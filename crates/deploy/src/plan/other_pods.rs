//! Finds the pods of a file that no result covers. A check that ignored them could pass a pod with
//! no request.

use std::collections::{HashMap, HashSet};

use model::diagnostic::{Code, Diagnostic};
use model::image_name::last_name_of;
use model::sizing::Need;
use serde::Serialize;
use units::Bytes;

use super::GateError;
use super::entry::RequestEntry;
use super::images::runs_a_measured_image;
use super::placement::Placement;
use crate::sources::{
    ComposeService, EPHEMERAL_STORAGE, Target, TargetContainer, TargetPod, ValuePath, ValuesPlace,
    Yaml, spelling_in,
};

#[derive(Debug, Serialize)]
pub struct OtherPod {
    pub name: String,
    pub line: usize,
    /// The pod's effective request. A request of 0 buys nothing, and so counts as none.
    pub request_bytes: Option<Bytes>,
    /// What is said of the pod if it has no request.
    #[serde(skip)]
    warning: Option<Diagnostic>,
    /// Whether only `helm test` runs the pod. Such a pod is not worth a warning on every run.
    #[serde(skip)]
    is_chart_test: bool,
}

impl OtherPod {
    /// Returns the failure that `--all-pods` reports if this pod has no request.
    pub(super) fn as_failure(&self) -> Option<Diagnostic> {
        let Diagnostic { message, help, .. } = self.warning.as_ref()?;
        Some(
            Diagnostic::new(Code::Missing, message)
                .with_help(help)
                .about(&self.name)
                .at_line(self.line),
        )
    }

    pub(super) fn as_warning(&self) -> Option<Diagnostic> {
        self.warning.clone().filter(|_| !self.is_chart_test)
    }
}

/// The measured containers, grouped by the last part of their image's name, such as `nginx`. Each
/// is listed under both the measured image and the image that the file names.
type EntriesByImage<'a> = HashMap<&'a str, Vec<&'a RequestEntry>>;

/// A pod as the file shows it, or why its request cannot be known.
type ShownPod = Result<TargetPod, GateError>;

impl Placement<'_> {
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
            (Target::Values(yaml), None) if self.finder.is_for_agent_env => {
                (yaml, yaml.documents[0]["services"].get("default").is_some())
            }
            _ => return None,
        };
        if has_default {
            return None;
        }
        let path = ValuePath::document(0).key("services").key("default");
        let message =
            "the file has no such service, so the agent-env chart adds its own, with no request";
        let help = "Name a service `default`, or in Compose mark one with `x-default: true`.";
        let warning = Diagnostic::new(Code::UnsizedPod, message).with_help(help);
        Some(OtherPod {
            name: path.to_string(),
            line: yaml.line(&path),
            request_bytes: None,
            warning: Some(warning.about(path.to_string()).only_a_warning_if(true)),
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

    pub(super) fn shown_pods(&self) -> Vec<ShownPod> {
        if self.rendering.is_some() {
            return self.pods.iter().cloned().map(Ok).collect();
        }
        match self.target {
            Target::Manifests(_) => self.finder.pods.iter().cloned().map(Ok).collect(),
            Target::Compose(yaml) => {
                ComposeService::all(yaml).iter().map(|service| Ok(service.pod()?)).collect()
            }
            Target::Values(yaml) if self.finder.is_for_agent_env => agent_env_pods(yaml),
            Target::Python(_) | Target::Values(_) => Vec::new(),
        }
    }

    fn describe(&self, pod: &TargetPod, by_image: &EntriesByImage) -> OtherPod {
        let main = pod.containers.iter().find(|container| !container.is_init);
        let request = pod.total_request();
        let request_bytes = request.filter(|request| *request > Bytes::ZERO);
        let warning = request_bytes.is_none().then(|| self.has_no_request(pod, by_image));
        // A line number in rendered manifests would not point into the user's file.
        let line = if self.rendering.is_some() { None } else { main.map(|main| main.line) };
        OtherPod {
            name: pod.title(),
            line: line.unwrap_or(1),
            request_bytes,
            warning,
            is_chart_test: pod.is_chart_test,
        }
    }

    /// Returns a doubt if `pod` runs a measured image, since it then probably does the measured work.
    fn has_no_request(&self, pod: &TargetPod, by_image: &EntriesByImage) -> Diagnostic {
        let mains = || pod.containers.iter().filter(|container| !container.is_init);
        let twin = mains().find_map(|one| Some((one, self.twin_of(one, by_image)?)));
        let is_left_out = self.inputs.left_out.iter().any(|service| service.owns(pod));
        let key = self.key_for(pod, twin.map(|(container, _)| container).or(mains().next()));
        let quoted = |word| shlex::try_quote(word).unwrap_or_default();
        let diagnostic = match twin {
            Some((_, need)) if !is_left_out => {
                let service = &need.service;
                let message = format!("runs the image of {service}, and has no request");
                let help = format!(
                    "Measure it; or, if it does the same work, pass --also {}={}",
                    quoted(service),
                    quoted(&key)
                );
                need.affected_by(Diagnostic::new(Code::UnsizedPod, message).with_help(help))
            }
            _ => {
                let message = "has no request and no result, so it is first in line for eviction";
                let help = format!(
                    "Measure it; or, if it does a measured service's work, pass --also SERVICE={}",
                    quoted(&key)
                );
                Diagnostic::new(Code::UnsizedPod, message).with_help(help).only_a_warning_if(true)
            }
        };
        diagnostic.about(pod.title())
    }

    fn entries_by_image(&self) -> EntriesByImage<'_> {
        let mut by_image = EntriesByImage::new();
        for entry in &self.entries {
            let in_file = &entry.container.get(&self.pods).image;
            let measured = entry.largest.all().iter().map(|need| &need.image);
            for image in in_file.iter().chain(measured) {
                by_image.entry(last_name_of(image)).or_default().push(entry);
            }
        }
        by_image
    }

    /// Returns a measured service that has the same image as `container`.
    fn twin_of<'e>(
        &self,
        container: &TargetContainer,
        by_image: &EntriesByImage<'e>,
    ) -> Option<&'e Need> {
        let has_its_image = |entry: &&RequestEntry| {
            let image_in_file = &entry.container.get(&self.pods).image;
            runs_a_measured_image(container, &entry.largest)
                || (container.image.is_some() && container.image == *image_in_file)
        };
        let twin = by_image
            .get(last_name_of(container.image.as_ref()?))?
            .iter()
            .copied()
            .find(has_its_image)?;
        Some(twin.largest.set_by())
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

fn agent_env_pods(yaml: &Yaml) -> Vec<ShownPod> {
    let services = yaml.documents[0]["services"].as_object().into_iter().flatten();
    let names = services.filter(|(_, service)| service.is_object()).map(|(name, _)| name);
    let spelling = spelling_in(&yaml.documents).unwrap_or(EPHEMERAL_STORAGE);
    names.map(|name| Ok(ValuesPlace::find(yaml, name, false)?.pod(yaml, spelling)?)).collect()
}
