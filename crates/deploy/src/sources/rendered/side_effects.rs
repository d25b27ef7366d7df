//! Describes the unplanned changes that an edit causes in a rendering, and refuses those that the user
//! has not allowed.

use std::collections::HashSet;

use indexmap::IndexSet;
use model::diagnostic::{Code, Diagnostic};
use model::identity::ContainerRef;
use model::pod::EPHEMERAL_STORAGE;
use serde_json::Value;
use units::Quantity;

use crate::sources::error::SourceError;
use crate::sources::manifests;
use crate::sources::names::listed;
use crate::sources::pod::{DeclaredPod, text_of_scalar};
use crate::sources::source::PlannedEdit;
use crate::sources::yaml::{Segment, ValuePath, Yaml};

/// The keys under which a pod or a container says what it may use.
const KEYS_OF_RESOURCES: [&str; 3] = ["resources", "computeResources", "sizeLimit"];

pub struct SideEffects<'a> {
    before: &'a Yaml,
    objects: HashSet<ValuePath>,
    /// The paths of every container's `resources`.
    resources: HashSet<&'a ValuePath>,
    measured_pods: HashSet<&'a ValuePath>,
    /// The paths of the `resources` of each container in a measured pod, and of every map and list
    /// that encloses them.
    around_measured: HashSet<ValuePath>,
    found: Vec<SideEffect>,
}

struct SideEffect {
    object: ContainerRef,
    description: String,
    /// Whether this change alters a measured pod's resources, which `--allow-change` never covers.
    is_harmful: bool,
}

impl<'a> SideEffects<'a> {
    pub fn new(before: &'a Yaml, edit: &PlannedEdit<'a>) -> Self {
        let pods = edit.pods;
        let measured: HashSet<_> = edit.sized.iter().map(|(container, _)| container.pod).collect();
        let measured = || measured.iter().map(|position| &pods[*position]);
        let resources_of = |pod: &'a DeclaredPod| pod.containers.iter().map(|one| &one.resources);
        Self {
            before,
            objects: manifests::objects(before).into_iter().collect(),
            resources: pods.iter().flat_map(resources_of).collect(),
            measured_pods: measured().map(|pod| &pod.path).collect(),
            around_measured: measured()
                .flat_map(resources_of)
                .flat_map(ValuePath::and_above)
                .collect(),
            found: Vec::new(),
        }
    }

    /// Says whether a copy of a request at `path` would reach some container.
    pub fn may_size_a_container(&self, path: &ValuePath) -> bool {
        path.and_above().any(|above| {
            self.resources.contains(&above) || manifests::is_a_deployer(self.before.get(&above))
        })
    }

    pub fn add_change(&mut self, path: &ValuePath, old: &Value, new: &Value) {
        let owner = path.and_above().find(|above| self.objects.contains(above));
        let owner = owner.unwrap_or_else(|| path.clone());
        let object = ContainerRef::of_object(self.before.get(&owner));
        let within = path.shown_within(&owner);
        let mut description = format!("{object} {within}");
        if !object.is_kind("Secret") {
            description += &format!(" ({})", first_difference(old, new));
        }
        let is_in_measured_pod = path.and_above().any(|above| self.measured_pods.contains(&above));
        let holds_resources = KEYS_OF_RESOURCES.iter().any(|key| new.get(key).is_some());
        let is_harmful = self.around_measured.contains(path)
            || (is_in_measured_pod && (is_among_resources(path) || holds_resources));
        self.found.push(SideEffect { object, description, is_harmful });
    }

    pub fn add_removal(&mut self, path: &ValuePath) {
        let object = ContainerRef::of_object(self.before.get(path));
        let description = format!("{object} (it is gone)");
        let is_harmful = self.around_measured.contains(path);
        self.found.push(SideEffect { object, description, is_harmful });
    }

    pub fn add_object(&mut self, object: ContainerRef) {
        let description = format!("{object} (it is new)");
        self.found.push(SideEffect { object, description, is_harmful: false });
    }

    /// Refuses unless every change is in one of the `allowed` objects. Returns a warning
    /// about each allowed change.
    pub fn require_allowed(self, allowed: &[String]) -> Result<Vec<Diagnostic>, SourceError> {
        let (accepted, refused): (Vec<_>, Vec<_>) = self.found.into_iter().partition(|effect| {
            !effect.is_harmful && allowed.iter().any(|name| effect.object.is_named(name))
        });
        if refused.is_empty() {
            let warning = |effect: SideEffect| {
                let message = format!("the edit also changes {}", effect.description);
                Diagnostic::new(Code::AllowedChange, message)
            };
            return Ok(accepted.into_iter().map(warning).collect());
        }
        let remedy = if refused.iter().any(|effect| effect.is_harmful) {
            "--allow-change never covers a measured pod's other resources: set those in the file \
             first, or name another place with --key"
                .to_owned()
        } else {
            let flag = |effect: &SideEffect| {
                let title = effect.object.to_string();
                format!("--allow-change {}", shlex::try_quote(&title).unwrap_or_default())
            };
            let flags = Vec::from_iter(IndexSet::<String>::from_iter(refused.iter().map(flag)));
            format!("If that is meant, pass {} to apply", flags.join(" "))
        };
        let changes = listed(refused.into_iter().map(|effect| effect.description).collect());
        Err(SourceError::SideEffects { changes, remedy })
    }
}

/// Shows a change as `old -> new`. For a text of several lines, only the first line that differs is
/// shown.
fn first_difference(old: &Value, new: &Value) -> String {
    let [old, new] =
        [old, new].map(|value| if value.is_null() { String::new() } else { text_of_scalar(value) });
    let same_lines = old.lines().zip(new.lines()).take_while(|(old, new)| old == new).count();
    let [old, new] =
        [&old, &new].map(|text| text.lines().nth(same_lines).unwrap_or("nothing").trim());
    format!("{old:.80} -> {new:.80}")
}

fn is_among_resources(path: &ValuePath) -> bool {
    let is_such_a_key = |key: &String| KEYS_OF_RESOURCES.contains(&key.as_str());
    path.0.iter().any(|segment| matches!(segment, Segment::Key(key) if is_such_a_key(key)))
}

/// Says whether `new` is a checksum, by which a chart restarts a pod when its settings change. The
/// edit changes those settings, so the checksum may change too.
pub fn is_checksum(path: &ValuePath, new: &Value) -> bool {
    let is_digest = |text: &str| text.len() >= 32 && text.chars().all(|c| c.is_ascii_hexdigit());
    path.last_key().is_some_and(|key| key.to_lowercase().contains("checksum"))
        && (path.parent().last_key() == Some("annotations") || new.as_str().is_some_and(is_digest))
}

/// Says whether two values at `path` are one amount in two spellings, as `cpu: 1` and `cpu: "1"`
/// are, or 1Gi and 1024Mi.
pub fn is_same_size(a: &Value, b: &Value, path: &ValuePath) -> bool {
    let bytes = |value| text_of_scalar(value).parse::<Quantity>().ok();
    let is_storage = matches!(path.last_key(), Some(EPHEMERAL_STORAGE | "sizeLimit"));
    (is_among_resources(path) && text_of_scalar(a) == text_of_scalar(b))
        || (is_storage && bytes(a).is_some() && bytes(a) == bytes(b))
}
