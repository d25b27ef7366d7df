//! The one way to name a workload, its pods, or a container in them.

use std::fmt;

use serde_json::Value;

/// Names a container or, with no `container`, the pods of a workload. A field that is `None` is not
/// known, and so agrees with anything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ContainerRef {
    pub name: String,
    pub kind: Option<String>,
    pub namespace: Option<String>,
    /// Which of the object's pods is meant, if it describes several.
    pub part: Option<String>,
    pub container: Option<String>,
}

impl ContainerRef {
    pub fn named(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }

    pub fn new(namespace: &str, kind: &str, name: &str) -> Self {
        Self { kind: Some(kind.into()), namespace: Some(namespace.into()), ..Self::named(name) }
    }

    /// Names a Kubernetes object, given all its fields.
    pub fn of_object(fields: &Value) -> Self {
        let metadata = &fields["metadata"];
        let name = metadata["name"].as_str().or(metadata["generateName"].as_str());
        Self {
            kind: fields["kind"].as_str().map(String::from),
            namespace: metadata["namespace"].as_str().map(String::from),
            ..Self::named(name.unwrap_or_default())
        }
    }

    /// Reads `[[NAMESPACE/]KIND/]NAME[:PART]`.
    pub fn from_selector(selector: &str) -> Self {
        let mut pieces = selector.rsplit('/');
        let last = pieces.next().unwrap_or_default();
        let (name, part) = match last.split_once(':') {
            Some((name, part)) => (name, Some(part.to_owned())),
            None => (last, None),
        };
        let kind = pieces.next().map(String::from);
        Self { kind, namespace: pieces.next().map(String::from), part, ..Self::named(name) }
    }

    pub fn is_kind(&self, kind: &str) -> bool {
        self.kind.as_deref() == Some(kind)
    }

    /// Says whether `other` may be what this names.
    pub fn selects(&self, other: &Self) -> bool {
        let has_the_name = match &self.part {
            None => self.name == other.name,
            // A name may hold a colon of its own, as that of a ClusterRole often does.
            Some(_) => self.name_with_part() == other.name_with_part(),
        };
        let kinds = self.kind.as_ref().zip(other.kind.as_ref());
        has_the_name
            && kinds.is_none_or(|(ours, theirs)| ours.eq_ignore_ascii_case(theirs))
            && may_be_the_same(&self.namespace, &other.namespace)
            && may_be_the_same(&self.container, &other.container)
    }

    pub fn is_named(&self, selector: &str) -> bool {
        Self::from_selector(selector).selects(self)
    }

    /// Returns `Kind/name`, with the namespace in front if it is known.
    pub fn full_title(&self) -> String {
        match &self.namespace {
            Some(namespace) => format!("{namespace}/{self}"),
            None => self.to_string(),
        }
    }

    fn name_with_part(&self) -> String {
        match &self.part {
            Some(part) => format!("{}:{part}", self.name),
            None => self.name.clone(),
        }
    }
}

pub fn may_be_the_same(a: &Option<String>, b: &Option<String>) -> bool {
    a.is_none() || b.is_none() || a == b
}

impl fmt::Display for ContainerRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.kind.iter().try_for_each(|kind| write!(f, "{kind}/"))?;
        f.write_str(&self.name_with_part())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_both_sides_state_can_differ() {
        let web = ContainerRef::new("shop", "Deployment", "web");
        for selector in ["web", "deployment/web", "shop/Deployment/web"] {
            assert!(web.is_named(selector), "{selector}");
        }
        for selector in ["db", "Job/web", "blog/Deployment/web", "web:part"] {
            assert!(!web.is_named(selector), "{selector}");
        }
        assert!(ContainerRef::named("web").is_named("blog/Deployment/web"));
        assert!(ContainerRef::named("system:view").is_named("ClusterRole/system:view"));
    }
}
