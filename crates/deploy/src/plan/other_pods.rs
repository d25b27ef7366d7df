//! Finds the pods of a source that no result covers. A check that ignored them could pass a pod with
//! no request.

use std::collections::{HashMap, HashSet};

use model::diagnostic::{Code, Diagnostic};
use model::image_name::last_name_of;
use model::sizing::Need;
use serde::Serialize;
use units::Bytes;

use super::entry::RequestEntry;
use super::images::runs_a_measured_image;
use super::placement::Placement;
use crate::sources::{DeclaredContainer, DeclaredPod, Position, SourceError, ValuePath};

#[derive(Debug, Serialize)]
pub struct OtherPod {
    pub name: String,
    pub file: String,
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
    pub fn as_failure(&self) -> Option<Diagnostic> {
        let Diagnostic { message, help, .. } = self.warning.as_ref()?;
        Some(
            Diagnostic::new(Code::Missing, message)
                .with_help(help)
                .about(&self.name)
                .in_file(&self.file)
                .at_line(self.line),
        )
    }

    pub fn as_warning(&self) -> Option<Diagnostic> {
        self.warning.clone().filter(|_| !self.is_chart_test)
    }
}

/// The measured containers, grouped by the last part of their image's name, such as `nginx`. Each
/// is listed under both the measured image and the image that the file names.
type EntriesByImage<'a> = HashMap<&'a str, Vec<&'a RequestEntry>>;

impl Placement<'_> {
    /// Returns the file's pods that no result is for. Pods whose requests cannot be known are left
    /// out.
    pub fn other_pods(&self) -> Vec<OtherPod> {
        let reached = self.entries.iter().flat_map(RequestEntry::reached);
        let measured: HashSet<&ValuePath> = reached.map(|id| &self.pods[id.pod].path).collect();
        let pods = self.source.pods().into_iter().flatten();
        let unmeasured = pods.filter(|pod| !measured.contains(&pod.path));
        let by_image = self.entries_by_image();
        let describe = |mut pod: DeclaredPod| {
            // A rule that cannot be read has failed the placement already.
            let _ = self
                .surroundings
                .rules
                .iter()
                .try_for_each(|rule| rule.apply_from_another_file(&mut pod));
            self.describe(&pod, &by_image)
        };
        unmeasured.map(describe).chain(self.unlisted_pod()).collect()
    }

    fn unlisted_pod(&self) -> Option<OtherPod> {
        let mut warning = self.source.unlisted_pod()?;
        Some(OtherPod {
            name: warning.subject.clone()?,
            file: self.file.name.clone(),
            line: warning.line.take()?,
            request_bytes: None,
            warning: Some(warning),
            is_chart_test: false,
        })
    }

    /// Refuses a source whose pods cannot all be read. `--all-pods` must not pass a file just because
    /// it cannot see into it.
    pub fn require_every_pod_shown(&self) -> Result<(), SourceError> {
        let pods = self.source.pods();
        if pods.is_empty() {
            return Err(SourceError::NoPodShown);
        }
        self.source.require_no_hidden_pods()?;
        pods.into_iter().try_for_each(|pod| pod.map(drop))
    }

    fn describe(&self, pod: &DeclaredPod, by_image: &EntriesByImage) -> OtherPod {
        let main = pod.containers.iter().find(|container| container.role.is_main());
        let request = pod.total_request();
        let request_bytes = request.filter(|request| *request > Bytes::ZERO);
        let warning = request_bytes.is_none().then(|| self.has_no_request(pod, by_image));
        let resources = main.map_or(&pod.path, |main| &main.resources);
        let Position { file, line } =
            self.position(resources, None, main.map_or(1, |main| main.line));
        OtherPod {
            name: pod.title(),
            file,
            line,
            request_bytes,
            warning,
            is_chart_test: pod.is_chart_test,
        }
    }

    /// Returns a doubt if `pod` runs a measured image, since it then probably does the measured work.
    fn has_no_request(&self, pod: &DeclaredPod, by_image: &EntriesByImage) -> Diagnostic {
        let mains = || pod.containers.iter().filter(|container| container.role.is_main());
        let twin = mains().find_map(|one| Some((one, self.twin_of(one, by_image)?)));
        let is_left_out = self.inputs.left_out.iter().any(|service| service.owns(pod));
        let main = twin.map(|(container, _)| container).or(mains().next());
        let key = self.source.key_for(pod, main.map_or("", |main| &main.name));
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
        container: &DeclaredContainer,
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
}
