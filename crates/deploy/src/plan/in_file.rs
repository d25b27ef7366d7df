//! Finds where a measured container's request stands in a file, from the file's text alone and
//! without rendering it.

use std::cell::OnceCell;

use model::diagnostic::{Code, Diagnostic};
use model::sizing::Need;

use super::GateError;
use super::destination::Destination;
use super::matching::{ContainerId, IndexedPods};
use crate::sources::{
    CAMEL_CASE, ComposeService, EPHEMERAL_STORAGE, FALLBACK_CPU, FALLBACK_MEMORY, Slot, Target,
    TargetContainer, TargetError, TargetPod, ValuePath, ValuesPlace, Write, Yaml,
    are_agent_env_values, fallback_writes, is_custom, manifests, pod_of_constant, resolve_key,
    spelling_in,
};

/// Where in a file one request is written, and the pod that the file shows around it.
#[derive(Clone, Debug)]
pub struct RequestPlace {
    pub name: String,
    pub slot: Slot,
    pub pod: TargetPod,
    /// The index in `pod.containers` of the container that gets the request.
    pub index: usize,
    /// The precautions that an edit of this request takes when there is no `--render` to verify it.
    pub unproved: UnprovedEdit,
    /// The error to give without `--create`, if the maps above this place are missing from the
    /// file.
    pub absence: Option<GateError>,
}

#[derive(Clone, Debug, Default)]
pub struct UnprovedEdit {
    /// The reason, if any, why the edit is too risky to make unless `--render` verifies it.
    pub refusal: Option<GateError>,
    /// The warnings that the user gets if the edit is made.
    pub warnings: Vec<Diagnostic>,
    /// The values to write beside the request, so that the pod keeps the chart's default memory and
    /// CPU.
    pub further_writes: Vec<Write>,
}

impl UnprovedEdit {
    fn keep_the_fallback(&mut self, name: &str, resources: &ValuePath) {
        let message = format!(
            "set no resources, so the agent-env chart gave it {FALLBACK_MEMORY} of memory and \
             {FALLBACK_CPU} of CPU. A request would switch those off, so they are written out beside it"
        );
        self.warnings.push(Diagnostic::new(Code::FallbackKept, message).about(name));
        self.further_writes = fallback_writes(resources);
    }
}

pub struct Finder<'a> {
    target: &'a Target,
    /// The pods in the file, if it holds manifests.
    pub pods: IndexedPods,
    /// Whether the file is a Compose file or agent-env values, which show their pods with no chart.
    pub is_for_agent_env: bool,
    /// Whether `--render` was given, so that rendered manifests will show what the file cannot.
    is_rendered: bool,
    /// How other maps in the file spell the resource: `ephemeral-storage` if any does, and otherwise
    /// `ephemeralStorage` if any does.
    spelling_of_file: OnceCell<Option<&'static str>>,
}

impl<'a> Finder<'a> {
    pub fn new(target: &'a Target, is_rendered: bool) -> Result<Self, GateError> {
        let pods = match target {
            Target::Manifests(yaml) => manifests::pods(yaml)?,
            _ => Vec::new(),
        };
        let is_for_agent_env = match target {
            Target::Values(yaml) => !is_rendered && are_agent_env_values(yaml),
            other => matches!(other, Target::Compose(_)),
        };
        Ok(Self {
            target,
            is_for_agent_env,
            pods: IndexedPods::new(pods),
            is_rendered,
            spelling_of_file: OnceCell::new(),
        })
    }

    /// Returns the name of the workload setting that says where a request is in this kind of file.
    pub fn key(&self) -> &'static str {
        if matches!(self.target, Target::Python(_)) { "constant" } else { "values_key" }
    }

    pub fn no_names(&self) -> GateError {
        let is_python = matches!(self.target, Target::Python(_));
        let remedy = match self.target {
            Target::Values(_) if !self.is_rendered => {
                "pass --key SERVICE=KEY, or --chart to have it found"
            }
            _ if is_python => "measure with `run --constant`",
            _ => "pass --key SERVICE=KEY",
        };
        GateError::NoNames { key: self.key(), remedy }
    }

    /// Finds where the destination's request is written in the file. Returns `None` if the
    /// destination has no name for this kind of file, such as no `constant` for Python.
    pub fn find(&self, destination: Destination) -> Result<Option<RequestPlace>, GateError> {
        match (self.target, destination.constant(), destination.values_key()) {
            (Target::Python(_), name, key)
                if destination.is_demanded() && !self.is_rendered && name != key =>
            {
                Ok(None)
            }
            (Target::Python(file), Some(name), _) => {
                let unit = destination.need.service_policy.constant_unit;
                let pod = pod_of_constant(file, name, unit)?;
                let slot = Slot::Constant { name: name.to_owned(), unit };
                Ok(Some(RequestPlace::new(name.to_owned(), slot, pod, 0)))
            }
            (Target::Values(_), ..)
                if self.is_rendered && destination.names_a_rendered_container() =>
            {
                Ok(None)
            }
            (Target::Values(yaml), _, Some(key)) => self.in_values(yaml, key).map(Some),
            (Target::Compose(yaml), _, Some(key)) => {
                let found = ComposeService::find(yaml, key)?;
                require_no_rival(yaml, &found, destination)?;
                in_compose(&found).map(Some)
            }
            (Target::Compose(yaml), _, None) => {
                let namesake = ComposeService::find(yaml, &destination.need.service).ok();
                namesake.as_ref().map(in_compose).transpose()
            }
            (Target::Manifests(yaml), ..) => self.in_manifests(yaml, destination).map(Some),
            _ => Ok(None),
        }
    }

    fn in_values(&self, yaml: &Yaml, key: &str) -> Result<RequestPlace, GateError> {
        let found = ValuesPlace::find(yaml, key, self.is_rendered)?;
        if !self.is_rendered {
            found.require_read_by_a_container(yaml)?;
            found.require_sign_of_resources(yaml)?;
        }
        let of_file = *self.spelling_of_file.get_or_init(|| spelling_in(&yaml.documents));
        let spelling = found.own_spelling.or(of_file).unwrap_or(EPHEMERAL_STORAGE);
        let mut unproved = UnprovedEdit {
            refusal: found.require_no_preset(yaml).err().map(GateError::from),
            ..UnprovedEdit::default()
        };
        if found.own_spelling.is_none() && spelling == CAMEL_CASE {
            let message = format!(
                "gets `{CAMEL_CASE}`, since other keys of this file spell it so, but Kubernetes \
                 reads only `{EPHEMERAL_STORAGE}`"
            );
            unproved
                .warnings
                .push(Diagnostic::new(Code::GuessedSpelling, message).about(&found.name));
        }
        let is_of_a_sandbox =
            found.resources.parent().parent() == ValuePath::document(0).key("services");
        if self.is_for_agent_env && is_of_a_sandbox && found.is_empty(yaml) {
            unproved.keep_the_fallback(&found.name, &found.resources);
        }
        let absence = ValuesPlace::find(yaml, key, false).err().map(GateError::from);
        Ok(RequestPlace { unproved, absence, ..RequestPlace::in_values(yaml, found, spelling)? })
    }

    /// Describes the `resources` map at `slot` in a Helm values file. The caller has already seen,
    /// by rendering, that the chart reads that map.
    pub fn found_in_values(&self, yaml: &Yaml, slot: &Slot) -> Result<RequestPlace, GateError> {
        let Slot::Resources { path, spelling } = slot else {
            unreachable!("the slots of a YAML file are maps")
        };
        RequestPlace::in_values(yaml, ValuesPlace::at(yaml, path.clone()), spelling)
    }

    fn in_manifests(
        &self,
        yaml: &Yaml,
        destination: Destination,
    ) -> Result<RequestPlace, GateError> {
        let at_key = self.at_values_key(yaml, destination);
        // A key can reach any map of a lone custom resource, and not only its containers.
        let is_lone_custom = yaml.document_count() == 1 && is_custom(&yaml.documents[0]);
        let path_key = destination.values_key().filter(|key| key.starts_with('.'));
        if is_lone_custom
            && at_key.is_none()
            && let Some(key) = path_key
        {
            let place = self.in_values(yaml, key);
            let is_given = destination.need.service_policy.is_key_given;
            let is_present = place.as_ref().is_ok_and(|place| place.absence.is_none());
            if is_present || is_given || self.pods.named(destination).is_empty() {
                return place;
            }
        }
        let id = match at_key {
            Some(id) => id,
            None if path_key.is_some() && destination.is_demanded() => {
                return Err(destination.does_nothing());
            }
            None => self.pods.only_named(destination)?,
        };
        let pod = &self.pods[id.pod];
        let path = id.get(&self.pods).resources.clone();
        let slot = Slot::Resources { path, spelling: EPHEMERAL_STORAGE };
        Ok(RequestPlace::new(id.title(&self.pods), slot, pod.clone(), id.index))
    }

    /// Finds the container that a values key such as `.spec.containers[0]` points at. This works
    /// only in a file of one object.
    fn at_values_key(&self, yaml: &Yaml, destination: Destination) -> Option<ContainerId> {
        if yaml.document_count() != 1 {
            return None;
        }
        let path = resolve_key(destination.values_key()?, &yaml.documents).ok()?;
        ContainerId::all(&self.pods).find(|id| {
            let resources = &id.get(&self.pods).resources;
            path == *resources || path == resources.parent()
        })
    }
}

impl RequestPlace {
    fn new(name: String, slot: Slot, pod: TargetPod, index: usize) -> Self {
        Self { name, slot, pod, index, unproved: UnprovedEdit::default(), absence: None }
    }

    fn in_values(
        yaml: &Yaml,
        found: ValuesPlace,
        spelling: &'static str,
    ) -> Result<Self, GateError> {
        let pod = found.pod(yaml, spelling)?;
        let is_own = |container: &TargetContainer| container.resources == found.resources;
        let index = pod.containers.iter().position(is_own).unwrap_or(0);
        Ok(Self::new(found.name, Slot::Resources { path: found.resources, spelling }, pod, index))
    }

    pub fn line(&self) -> usize {
        self.pod.containers[self.index].line
    }
}

/// Refuses an ambiguous `default` key: the Inspect framework renames one Compose service to
/// `default`, while another service has the measured one's name. A key that the user chose stands.
fn require_no_rival(
    yaml: &Yaml,
    found: &ComposeService,
    destination: Destination,
) -> Result<(), GateError> {
    let Need { service, service_policy, .. } = destination.need;
    let is_the_users_choice = service_policy.is_key_given || destination.also_key.is_some();
    let is_renamed = destination.values_key() == Some("default") && found.name != "default";
    let has_rival = found.name != service && yaml.documents[0]["services"].get(service).is_some();
    if is_renamed && has_rival && !is_the_users_choice {
        let renamed = found.name.to_owned();
        return Err(GateError::DefaultIsAnother { service: service.clone(), renamed });
    }
    Ok(())
}

fn in_compose(service: &ComposeService) -> Result<RequestPlace, GateError> {
    let name = service.path.to_string();
    let slot = Slot::Resources { path: service.resources(), spelling: EPHEMERAL_STORAGE };
    let mut place = RequestPlace::new(name.clone(), slot, service.pod()?, 0);
    if service.takes_the_fallback() {
        if !service.fields["extends"].is_null() {
            place.unproved.refusal = Some(TargetError::Extends(service.path.clone()).into());
        }
        place.unproved.keep_the_fallback(&name, &service.resources());
    }
    Ok(place)
}
