//! The names under which a source is searched for one service's request.

use model::identity::{ContainerRef, may_be_the_same};
use model::sizing::Need;

use super::error::SourceError;
use super::pod::DeclaredPod;

/// A service has one destination of its own, and one more for each `also` key.
#[derive(Clone, Copy)]
pub struct Destination<'a> {
    pub need: &'a Need,
    pub also_key: Option<&'a str>,
}

impl<'a> Destination<'a> {
    pub fn all_of(need: &'a Need) -> impl Iterator<Item = Self> {
        let further = need.service_policy.also.iter().map(|key| Some(key.as_str()));
        [None].into_iter().chain(further).map(move |also_key| Self { need, also_key })
    }

    /// Returns the destination's key in a values file or a Compose file.
    pub fn values_key(self) -> Option<&'a str> {
        self.also_key.or(self.need.service_policy.values_key.as_deref())
    }

    /// Returns the name of the Python constant that holds this destination's request. An `also` key
    /// such as `agent-1` is no Python name, and can only be meant for YAML.
    pub fn constant(self) -> Option<&'a str> {
        let is_a_name = |key: &&str| key.chars().all(|c| c.is_alphanumeric() || c == '_');
        let given = || self.values_key().filter(|key| self.is_demanded() && is_a_name(key));
        match self.also_key {
            Some(key) => Some(key).filter(is_a_name),
            None => self.need.service_policy.constant.as_deref().or_else(given),
        }
    }

    /// Returns the `--key` or `also` key that names the destination's container in manifests. It
    /// takes precedence over the names in the workload.
    pub fn container_key(self) -> Option<&'a str> {
        let is_given = self.also_key.is_some() || self.need.is_key_given;
        if is_given { self.values_key().filter(|key| !key.starts_with('.')) } else { None }
    }

    /// Returns the workload's `container` setting, which applies to the service's own destination
    /// and not to an `also` key.
    pub fn container(self) -> Option<&'a str> {
        if self.also_key.is_some() { None } else { self.need.service_policy.container.as_deref() }
    }

    /// Returns the workload's `object` setting, which applies to the service's own destination and
    /// not to an `also` key.
    pub fn object(self) -> Option<ContainerRef> {
        let object = self.need.service_policy.object.as_deref();
        object.filter(|_| self.also_key.is_none()).map(ContainerRef::from_selector)
    }

    /// Returns the namespace that the container was observed in, unless a key sends it elsewhere.
    pub fn observed_namespace(self) -> Option<&'a String> {
        let is_named_by_key = self.also_key.is_some() || self.need.is_key_given;
        self.need.observed_itself().filter(|_| !is_named_by_key)?.origin.namespace.as_ref()
    }

    pub fn may_be_in(self, pod: &DeclaredPod) -> bool {
        may_be_the_same(&self.observed_namespace().cloned(), &pod.namespace)
    }

    /// Says whether a flag asked for this destination. A workload serves several files, but a flag is
    /// meant for this one.
    pub fn is_demanded(self) -> bool {
        match self.also_key {
            Some(key) => self.need.demanded_keys.iter().any(|given| given == key),
            None => self.need.is_key_given,
        }
    }

    /// Says whether the key names a container in rendered manifests, as `Kind/name/CONTAINER` does,
    /// and so is no key of a Helm values file.
    pub fn names_a_rendered_container(self) -> bool {
        self.container_key().is_some_and(|key| key.contains('/'))
    }

    /// Says whether the user chose the destination's key. The key `default` counts only if it came
    /// from a flag, since `layersize init` writes it into workloads unasked.
    pub fn has_a_chosen_key(self) -> bool {
        let is_given = self.also_key.is_some() || self.need.is_key_given;
        is_given || self.values_key() != Some("default")
    }

    /// Says whether a container that lacks the service's name may still be matched to this
    /// destination because it runs the measured image.
    pub fn may_be_found_by_image(self) -> bool {
        self.also_key.is_none()
            && self.container().is_none()
            && !self.need.is_unnamed
            && !self.names_a_rendered_container()
    }

    /// Spells the flag that sends this destination to `key`, so that it can be pasted into a shell.
    pub fn flag_for(self, key: &str) -> String {
        let flag = if self.also_key.is_some() { "--also" } else { "--key" };
        let quoted = |word| shlex::try_quote(word).unwrap_or_default();
        format!("{flag} {}={}", quoted(&self.need.service), quoted(key))
    }

    pub fn does_nothing(self) -> SourceError {
        SourceError::IdleFlag(self.flag_for(self.values_key().unwrap_or_default()))
    }

    /// Says whether `cause` only means that the file lacks this destination, and no flag demanded it.
    pub fn may_be_absent_for(self, cause: &SourceError) -> bool {
        let has_no_name = matches!(cause, SourceError::NoNames { .. });
        !self.is_demanded() && (cause.is_a_missing_place() || has_no_name)
    }
}
