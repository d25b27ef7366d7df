//! The names under which one service's request is looked for in a file.

use crate::sizing::Need;

/// A service has one destination of its own, and one more for each of its `also` keys.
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

    /// Its key in a values file or a Compose file.
    pub fn values_key(self) -> Option<&'a str> {
        self.also_key.or(self.need.service_policy.values_key.as_deref())
    }

    /// Its name in a Python file. A key such as `agent-1` can only be meant for YAML.
    pub fn constant(self) -> Option<&'a str> {
        match self.also_key {
            Some(key) if key.chars().all(|c| c.is_alphanumeric() || c == '_') => Some(key),
            Some(_) => None,
            None => self.need.service_policy.constant.as_deref(),
        }
    }

    /// The key that names its container in manifests, ahead of the names in the workload.
    pub fn container_key(self) -> Option<&'a str> {
        let is_given = self.also_key.is_some() || self.need.service_policy.is_key_given;
        self.values_key().filter(|key| is_given && !key.starts_with('.'))
    }

    /// The `container` that the workload gives. It says nothing of a further place.
    pub fn container(self) -> Option<&'a str> {
        if self.also_key.is_some() { None } else { self.need.service_policy.container.as_deref() }
    }

    /// The `object` that the workload gives. It says nothing of a further place.
    pub fn object(self) -> Option<&'a str> {
        if self.also_key.is_some() { None } else { self.need.service_policy.object.as_deref() }
    }

    /// Whether the file may lack this place. A workload's `also` serves several variants of a file.
    pub fn is_optional(self) -> bool {
        let given = &self.need.service_policy.also_given;
        self.also_key.is_some_and(|key| !given.iter().any(|other| other == key))
    }
}
